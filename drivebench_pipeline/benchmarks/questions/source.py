"""Read a table of questions as a source."""

import os
import re
from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Any

from drivebench_pipeline.benchmarks.questions import QuestionsEntry
from drivebench_pipeline.domain.fingerprints import fingerprint
from drivebench_pipeline.domain.questions import LETTERS, AnswerFormat, Question
from drivebench_pipeline.domain.records import PLAIN_PICTURE, SLOTS, ImageRef, Record, Sample
from drivebench_pipeline.domain.tables import Json, Problem, QuestionKey
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.files import BadLine, as_on_disk, stamp
from drivebench_pipeline.files.tables import (
    TABLE_SUFFIXES,
    Header,
    cell_text,
    number,
    object_in_cell,
    plain,
    table_rows,
    their_names,
)
from drivebench_pipeline.sources.base import Scene, Source, inner_path

RANGE_WORD = " to "
"""Parts the ends of the range that a numeric question accepts, in the last of its `accepted_answers`."""
_COLUMNS = {
    "question": (),
    "answer": ("correct_answer",),
    "id": ("question_id", "qid", "index"),
    "scene": ("scene_id",),
    "options": ("choices",),
    **dict.fromkeys(("answer_format", "tolerance", "relative_tolerance"), ()),
    **{letter: (f"option_{letter}", f"choice_{letter}") for letter in f"{LETTERS}I"},
}
_REQUIRED = ("question", "answer")
_PICTURE_COLUMN = re.compile(r"(image|img|picture|photo)s?(paths?|files?|filenames?)?\d*|filename")
_NO_NAME = re.compile(r"(unnamed\d*)?|indexlevel\d+")
"""Of a data frame's index, or of a spreadsheet's spare column."""
_BETWEEN_PATHS = re.compile(r"[;|\n]|(?<=\.\w{3}),|(?<=\.\w{4}),")
_NUMBER = re.compile(r"[-+]?(\d+([.,]\d+)?|\.\d+)(e[-+]?\d{1,2})?", re.IGNORECASE)
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")
_YES_NO = {"yes": "Yes", "true": "Yes", "no": "No", "false": "No"}
_LONGEST_PATH = 1000
_MOST_GROUPS = 50


class FileSource(Source):
    """One file of questions about pictures, which is read whole."""

    def __init__(self, file: Path, images: Path) -> None:
        self.file, self._images = file, images

    @abstractmethod
    def read_file(self, problems: list[Problem]) -> Iterator[tuple[Record, Question]]:
        """Each usable question with its sample. What is wrong with the others goes into `problems`."""

    @cached_property
    def scenes(self) -> dict[str, Scene]:
        """Everything in the file. Problems are stored by scene, so the first has them all."""
        scenes: dict[str, Scene] = {}
        problems: list[Problem] = []
        samples = set()
        for record, question in sorted(self.read_file(problems), key=lambda pair: pair[1].question_key):
            scene = scenes.setdefault(record.scene_id, Scene(record.scene_id))
            if record.sample_key not in samples:
                samples.add(record.sample_key)
                scene.samples.append(Sample(record=record))
            scene.questions.append(question)
        if not scenes:
            why = next((f"First: {p.message}" for p in problems if p.severity == "error"), "Add one.")
            raise InputError(self.file, "holds no usable question", why)
        next(iter(scenes.values())).problems.extend(problems)
        return scenes

    @property
    def questions(self) -> Iterator[Question]:
        return (question for scene in self.scenes.values() for question in scene.questions)

    def left_out(self, place: str, fault: object) -> Problem:
        """The error for one question that cannot be used."""
        item = f"{self.file.name}, {place}"
        return Problem(item=item, severity="error", message=f"{item} is left out, as it {fault}")

    def signature(self) -> object:
        return stamp(self.file), str(self._images)

    def scan(self) -> dict[str, str]:
        return {scene_id: fingerprint(scene) for scene_id, scene in self.scenes.items()}

    def read(self, scene_ids: Sequence[str]) -> Iterator[Scene]:
        return (self.scenes[scene_id] for scene_id in scene_ids)

    def image_path(self, image: ImageRef) -> Path:
        """Pictures are sent to hosted models, so not even a link may lead out of their folder."""
        path = as_on_disk(self._images / image.path)
        if Path(os.path.realpath(path)).is_relative_to(self._real_images):
            return path
        return Path(os.devnull, "refused, since it is a link that leads out of the folder", image.path)

    @cached_property
    def _real_images(self) -> Path:
        return self._images.resolve()


class TableSource(FileSource):
    """A table with one question a row. Questions of a scene that show the same pictures are one sample."""

    version = 1

    def __init__(self, entry: QuestionsEntry, file: Path, images: Path) -> None:
        super().__init__(file, images)
        self._entry = entry
        self._groups: dict[str, dict[QuestionKey, str]] = {}

    @property
    def groups(self) -> Mapping[str, Mapping[QuestionKey, str]]:
        """For each of the table's other columns, the value of each question that has one."""
        return self._groups if self.scenes else {}

    def scan(self) -> dict[str, str]:
        def groups_of(scene: Scene) -> object:
            return {
                n: [found.get(q.question_key) for q in scene.questions] for n, found in self.groups.items()
            }

        return {scene_id: fingerprint(scene, groups_of(scene)) for scene_id, scene in self.scenes.items()}

    def read_file(self, problems: list[Problem]) -> Iterator[tuple[Record, Question]]:
        rows = list(table_rows(self.file, _COLUMNS, _REQUIRED))
        names = [*dict.fromkeys(name for _, row in rows if isinstance(row, dict) for name in row)]
        if names and (header := Header(self.file, _COLUMNS, _REQUIRED)).absent(names):
            raise header.missing([names])
        _refuse_embedded_pictures(self.file, names)
        columns = their_names(names, _COLUMNS)
        pictures = sorted(
            (n for n in names if _PICTURE_COLUMN.fullmatch(plain(n))), key=lambda n: (len(n), n)
        )
        others = [
            n for n in names if n not in (*columns.values(), *pictures) and not _NO_NAME.fullmatch(plain(n))
        ]
        places: dict[QuestionKey, str] = {}
        groups: dict[str, dict[QuestionKey, str]] = {name.strip(): {} for name in others}
        n_exact = 0
        for place, row in rows:
            try:
                if isinstance(row, BadLine):
                    raise ValueError(f"{row.fault}. {row.remedy}")
                paths = [self._inside(path) for name in pictures for path in _paths(row.get(name))]
                record, question = self._rows({ours: row.get(n) for ours, n in columns.items()}, paths)
                if (first := places.setdefault(question.question_key, place)) != place:
                    raise ValueError(f"repeats the question or the id of {first}. Give each its own `id`.")
            except ValueError as error:
                problems.append(self.left_out(place, error))
                continue
            labels = {name.strip(): text for name in others if (text := cell_text(row.get(name)))}
            for name, text in labels.items():
                groups[name][question.question_key] = text
            is_fraction = question.answer_format == "number" and "." in question.correct_answer
            n_exact += is_fraction and len(question.accepted_answers) == 1
            category = next((text for name, text in labels.items() if plain(name) == "category"), None)
            yield record, question.model_copy(update={"category": category})
        sizes = {name: len({*found.values()}) for name, found in groups.items()}
        self._groups = {name: found for name, found in groups.items() if 0 < sizes[name] <= _MOST_GROUPS}
        notes = [
            f"The column `{n}` has over {_MOST_GROUPS} values, so accuracy is not broken down by it."
            for n in sizes
            if sizes[n] > _MOST_GROUPS
        ]
        if not pictures:
            notes.append("It has no column `image`, so its questions are asked without pictures.")
        if n_exact:
            notes.append(
                f"Some correct answers have decimals ({n_exact} in all), and a model must match them "
                "exactly. Set a `tolerance` to accept near misses."
            )
        problems += [Problem(item=self.file.name, severity="warning", message=note) for note in notes]

    def _rows(self, cells: Json, paths: list[str]) -> tuple[Record, Question]:
        """Ids that the table lacks are made from content, so that they outlast sorting and new rows."""
        text, answer, scene = (typed(cells.get(name)) for name in ("question", "answer", "scene"))
        options = _options(cells)
        question_id = cell_text(cells.get("id")) or f"q{fingerprint(text, options, paths)[:10]}"
        sample_id = f"{PurePosixPath(paths[0]).stem[-60:]}-{fingerprint(paths)[:8]}" if paths else question_id
        key = scene or sample_id, sample_id, question_id
        question = stated_question(key, text, answer, options, cell_text(cells.get("answer_format")).lower())
        if question.answer_format == "number":
            question = question.model_copy(update={"accepted_answers": self._accepted(question, cells)})
        images = [
            ImageRef(slot=SLOTS[-1], camera=f"{PLAIN_PICTURE}{n}", path=p) for n, p in enumerate(paths, 1)
        ]
        record = Record(
            scene_id=key[0],
            sample_id=sample_id,
            dataset="questions",
            images=images,
            raw_files=[self.file.name],
        )
        return record, question

    def _accepted(self, question: Question, cells: Json) -> list[str]:
        """The key, and then the range around it. A row's own tolerances replace both of the entry's."""
        own = [cell_text(cells.get(name)) for name in ("tolerance", "relative_tolerance")]
        absolute, share = self._entry.tolerance, self._entry.relative_tolerance
        if any(own):
            absolute, share = (number(text or 0) for text in own)
            if "%" in own[0] or not (0 <= absolute < float("inf") and 0 <= share <= 1):
                raise ValueError("needs a number such as 0.5 in `tolerance`, or 5% in `relative_tolerance`.")
        key = Decimal(question.correct_answer)
        margin = max(Decimal(str(absolute)), abs(key) * Decimal(f"{share:.10g}"))
        ends = [RANGE_WORD.join(map(spelt, (key - margin, key + margin)))] if margin else []
        return [question.correct_answer, *ends]

    def _inside(self, written: str) -> str:
        """A picture's path from the folder of pictures."""
        if len(written) > _LONGEST_PATH or "://" in written or written.startswith("data:"):
            raise ValueError(
                "has a picture that is not the path of a file. Save it as a file, and give its path."
            )
        for folder in (self._images, self._real_images):
            if path := inner_path(os.path.relpath(folder / written.replace("\\", "/"), folder)):
                return path
        raise ValueError(
            f"names the picture {written!r}, which is outside the folder of pictures. That is the table's "
            "folder, unless the entry names another as `images`."
        )


def holds_questions(path: Path) -> bool:
    """Whether a path is a table with the columns `question` and `answer`."""
    if not path.is_file() or path.suffix.lower() not in TABLE_SUFFIXES:
        return False
    rows = (row for _, row in table_rows(path, _COLUMNS, _REQUIRED) if isinstance(row, dict))
    return not Header(path, _COLUMNS, _REQUIRED).absent(next(rows, {}))


def stated_question(
    key: QuestionKey, text: str, answer: str, options: Sequence[str], answer_format: str = ""
) -> Question:
    """Build a question, or raise `ValueError`. Unless its format is given, the answer tells it."""
    if not (text and answer):
        raise ValueError(f"has no {'answer' if text else 'question'}.")
    yes_or_no = _YES_NO.get(answer.lower().removesuffix("."))
    fitting: dict[AnswerFormat, object] = {
        "mcq": options,
        "binary": yes_or_no and not options,
        "number": _NUMBER.fullmatch(answer) and not options,
        "text": not options,
    }
    chosen = next((name for name, fits in fitting.items() if fits and answer_format in ("", name)), None)
    if chosen is None:
        raise ValueError(f"does not fit the `answer_format` {answer_format!r}. Use {', '.join(fitting)}.")
    if chosen == "mcq":
        answer = _letter_of(answer, options)
    elif chosen == "binary":
        answer = str(yes_or_no)
    elif chosen == "number":
        if _THOUSANDS.fullmatch(answer):
            raise ValueError(
                f"has the answer {answer}, which could be two numbers. Write it without a comma."
            )
        answer = spelt(Decimal(answer.replace(",", ".")))
    return Question(
        scene_id=key[0],
        sample_id=key[1],
        question_id=key[2],
        qa_type="general",
        rung=None,
        category=None,
        answer_format=chosen,
        question=text,
        options=[f"{letter}) {option}" for letter, option in zip(LETTERS, options, strict=False)] or None,
        correct_answer=answer,
        accepted_answers=[answer],
        reasoning="",
        author="release",
    )


def typed(cell: object) -> str:
    """A cell's text, without the no-break spaces and NULs that pasting and fixed-width exports leave."""
    return cell_text(cell).replace("\xa0", " ").replace("\0", "").strip()


def spelt(value: Decimal) -> str:
    """Spell a number one way, whatever zeros a spreadsheet added."""
    return f"{value.normalize() + 0:f}"


def _letter_of(answer: str, options: Sequence[str]) -> str:
    """The option that an answer names, by its letter, its words or both."""
    if not 2 <= len(options) <= len(LETTERS):
        raise ValueError(f"needs 2 to {len(LETTERS)} options, and has {len(options)}.")
    found = [
        letter
        for letter, option in zip(LETTERS, options, strict=False)
        if answer.strip("().: ").upper() == letter
        or _comparable(option) in map(_comparable, (answer, _without_label(answer, letter) or answer))
    ]
    if len(found) != 1:
        which = f"could be {' or '.join(found)}" if found else "is none of its options"
        raise ValueError(
            f"has the answer {answer!r}, which {which}. Write its letter and words, as in `B) …`."
        )
    return found[0]


def _comparable(text: str) -> str:
    if _NUMBER.fullmatch(text):
        return spelt(Decimal(text.replace(",", ".")))
    return " ".join(text.casefold().split()).removesuffix(".")


def _without_label(text: str, letter: str) -> str | None:
    """What follows `B)`, `(B)`, `B.` or `B:`; None if the text does not start so."""
    labelled = re.fullmatch(rf"\(?{letter}(?:\)|[.:]\s)\s*(.+)", text, re.IGNORECASE | re.DOTALL)
    return labelled[1] if labelled else None


def _options(cells: Json) -> list[str]:
    """From the one column, or else from those with letters. Labels such as `A)` are taken off."""
    listed = _unpacked(cells.get("options"))
    if isinstance(listed, dict):
        listed = [listed[letter] for letter in sorted(listed)]
    elif not isinstance(listed, list):
        text = cell_text(listed)
        listed = text.split(next((mark for mark in "\n|" if mark in text), ";"))
    texts = [typed(option) for option in listed]
    texts = texts if any(texts) else [typed(cells.get(letter)) for letter in f"{LETTERS}I"]
    while texts and not texts[-1]:
        texts.pop()
    if not all(texts):
        raise ValueError("has an empty option before its last. Fill it in, or move the others up.")
    bare = [_without_label(text, chr(ord("A") + place)) for place, text in enumerate(texts)]
    return [text for text in bare if text] if all(bare) else texts


def _paths(cell: object) -> list[str]:
    listed = _unpacked(cell)
    parts = listed if isinstance(listed, list) else _BETWEEN_PATHS.split(cell_text(listed))
    return [path for path in map(cell_text, parts) if path]


def _unpacked(cell: object) -> Any:
    """A list or an object, also from a cell's text. NumPy prints a list without its commas."""
    if not isinstance(cell, str) or not cell.strip().startswith(("[", "{")):
        return cell
    if re.fullmatch(r"\[(\s*('[^']*'|\"[^\"]*\"))+\]", cell.strip()):
        return [quoted[1:-1] for quoted in re.findall(r"'[^']*'|\"[^\"]*\"", cell)]
    return object_in_cell(cell.strip())


def _refuse_embedded_pictures(file: Path, names: Sequence[str]) -> None:
    """The reader of tables skips Parquet columns of bytes, and the questions would be asked blind."""
    if file.suffix.lower() == ".parquet" and names:
        import pyarrow.parquet as pq

        if skipped := [name for name in pq.read_schema(file).names if name not in names]:
            remedy = "Save the pictures as files, and give their paths in the column `image`."
            raise InputError(file, f"holds bytes in its column {skipped[0]!r}", remedy)
