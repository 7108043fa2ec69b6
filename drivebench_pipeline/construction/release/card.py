"""A release's card: what it holds, who wrote it, its licence, and how far it can be trusted."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

import yaml

from drivebench_pipeline.config.sources import KINDS, LOG_KINDS
from drivebench_pipeline.construction.balancing.checks import POSITION_ONLY
from drivebench_pipeline.construction.balancing.tables import BenchmarkCheck
from drivebench_pipeline.construction.graphs.validity import violations
from drivebench_pipeline.construction.release.checks import ChecksByPart, leaks
from drivebench_pipeline.construction.release.contents import Release, ReleasedSample
from drivebench_pipeline.domain.graphs import RELEASE, SIMULATOR
from drivebench_pipeline.reporting.display import PrintedTable, markdown, markdown_text, percent
from drivebench_pipeline.sources.base import SHARE_ALIKE, Terms
from drivebench_pipeline.sources.catalog import catalog
from drivebench_pipeline.storage.output_folder import File

_SHARE_ALIKE = (
    "This release inherits **CC BY-NC-SA 4.0** (https://creativecommons.org/licenses/by-nc-sa/4.0/): "
    "non-commercial use only, with credit, and anything derived from it under the same licence. It is made "
    "from:"
)
_OWN_LOGS = "It is made from logs whose terms are stated by whoever built it:"
_NONE_INHERITED = (
    "No licence is inherited here, so the publisher has to state one. The public datasets would bring CC "
    "BY-NC-SA 4.0."
)
_TITLE = "Causal driving benchmark"
_VERDICTS = {True: "passed", False: "FAILED", None: "too few to tell"}
_AUTHORS = {
    SIMULATOR: "The simulator's labels are causal facts about a driver model fitted to each log, not about "
    "the person who drove.",
    RELEASE: "Rows whose author is “release” are imported, and kept as published. A language model drafted "
    "CausalDriveBench's.",
}
_BY_MODEL = "Rows by a model are model-written and model-labelled: annotations, not measurements."
_SHORTCUTS = {
    "text_trees": "The marked wording, by a random forest",
    "text_classifier_in_words": "The wording in words, by a linear classifier",
    "text_trees_in_words": "The wording in words, by a random forest",
    POSITION_ONLY: "Each mark's camera, place and size",
}
_TWO_WORDINGS = (
    "A marked Yes/No question has a twin in the same words with the opposite key, so a model that ignores "
    "the pictures gets half of them and no pair. That does not hold for the wording in words, where a "
    "description hints at the answer: compare a model that was asked in words with the figures for that "
    "wording. A figure is absent where there were too few questions to learn from."
)
_USE = (
    "## Use\n\nNo image is included: paths start at the parent of a `raw_data` folder that holds your own "
    "copy of each dataset. Positions are in metres from the ego at T=0, x forward and y left, unless a "
    "trajectory states another `frame`.\n\n```yaml\nsources:\n  bench: {kind: causaldrivebench, path: "
    "THIS_FOLDER, images: PARENT_OF_RAW_DATA}\n```"
)


def card(release: Release, findings: ChecksByPart, parquet: Sequence[File] = ()) -> str:
    """Write a release's card as Markdown. With `parquet` files, it starts with the Hub's metadata."""
    items = release.items
    licence, credit = _licence_of(release)
    sheets = [_contents(release), _questions(items), *_blind_figures(findings)]
    sheets += [_authorship(items), _future(items), _checks(findings)]
    parts = [f"# {_TITLE}", *_headlines(items, findings), *(markdown(sheet).rstrip() for sheet in sheets)]
    text = "\n\n".join([*parts, _USE, "## Licence and credit", *credit]) + "\n"
    return f"---\n{_metadata(items, licence, parquet)}---\n\n{text}" if parquet else text


def _licence_of(release: Release) -> tuple[str, list[str]]:
    """The Hub's name for the release's licence, and the card's paragraphs on licence and credit."""
    found = _inherited_terms(release)
    stated = sorted(filter(None, found), key=_credit_order)
    shared = [f"- {terms.credit}" for terms in stated if terms.licence == SHARE_ALIKE and terms.credit]
    is_share_alike = any(terms.licence == SHARE_ALIKE for terms in stated)
    paragraphs = [_SHARE_ALIKE, "\n".join(shared)] if is_share_alike else []
    own = [terms for terms in stated if terms.licence != SHARE_ALIKE]
    if own:
        paragraphs += [_OWN_LOGS, "\n".join(map(_own_credit, own))]
    if own and len({terms.licence for terms in stated}) > 1:
        paragraphs.append("The parts have different licences. Check that they may be published together.")
    paragraphs = paragraphs or [_NONE_INHERITED]
    if None in found:
        paragraphs.append("Some drives are from a dataset whose terms are unknown. Check them.")
    return SHARE_ALIKE if is_share_alike and not own else "other", paragraphs


def _inherited_terms(release: Release) -> set[Terms | None]:
    """The terms of the drives and of imported annotations. None stands for terms that are unknown."""
    found = set()
    for item in release.items:
        entry = catalog(release.project).entry(item.partition.source)
        if not item.record.synthetic:
            dataset = LOG_KINDS.get(item.record.dataset)
            found.add((dataset.terms if dataset else None) if item.imported else entry.stated_terms())
        if any(row and row.author == RELEASE for row in [item.graph, *item.questions]):
            found.add(entry.stated_terms())
    return found


def _own_credit(terms: Terms) -> str:
    credit = terms.credit or "not stated"
    licence = terms.licence or "not stated, so the publisher has to state one"
    return f"- Credit: {markdown_text(credit.rstrip('.'))}. Licence: {markdown_text(licence.rstrip('.'))}."


def _credit_order(terms: Terms) -> tuple[int, str]:
    known = [kind.terms for kind in KINDS.values()]
    return known.index(terms) if terms in known else len(known), str(terms)


def _metadata(items: Sequence[ReleasedSample], licence: str, parquet: Sequence[File]) -> str:
    files = defaultdict(list)
    for (table, name), _ in sorted(parquet):
        files[table].append({"split": name.partition("-")[0], "path": f"{table}/{name}"})
    synthetic = ["synthetic"] if any(item.record.synthetic for item in items) else []
    metadata = {
        "pretty_name": _TITLE,
        "license": licence,
        "language": ["en"],
        "task_categories": ["visual-question-answering"],
        "tags": ["autonomous-driving", "causal-reasoning", *synthetic],
        "configs": [
            {"config_name": table, "data_files": found, **({"default": True} if table == "qa" else {})}
            for table, found in files.items()
        ],
    }
    return yaml.safe_dump(metadata, sort_keys=False)


def _headlines(items: Sequence[ReleasedSample], findings: ChecksByPart) -> Iterator[str]:
    _, n_scenes, n_samples, n_questions, n_paths = _sizes(items)
    yield (
        f"{n_questions} questions and {n_paths} counterfactual trajectories about {n_samples} moments in "
        f"{n_scenes} driving scenes, packaged by drivebench."
    )
    if n_synthetic := sum(item.record.synthetic for item in items):
        yield (
            f"**{n_synthetic:,} of the {n_samples} samples are synthetic:** generated drives, on no real "
            "road."
        )
    if leaks(findings):
        yield (
            "**This release leaks its answers.** It failed the checks below, and was exported with "
            "`--allow-leaks`."
        )


def _sizes(items: Sequence[ReleasedSample]) -> list[str]:
    counts = (
        len({item.recording for item in items}),
        len({item.record.scene_id for item in items}),
        len(items),
        sum(len(item.questions) for item in items),
        sum(len(item.trajectories) for item in items),
    )
    return [f"{count:,}" for count in counts]


def _contents(release: Release) -> PrintedTable:
    groups = defaultdict(list)
    for item in release.items:
        record = item.record
        drives = f"synthetic, as {record.dataset}" if record.synthetic else record.dataset
        groups[drives, item.split].append(item)
    shares = ", ".join(f"{name} {share:.0%}" for name, share in release.shares.items())
    notes = [
        f"Splits share no log. A hash of each log's name places it ({shares}), so with few logs the shares "
        "are rough and a split may be absent. They are not the datasets' own splits, on which a model may "
        "have trained.",
        *release.omissions,
    ]
    header = "Drives", "Split", "Logs", "Scenes", "Samples", "Questions", "Trajectories"
    return PrintedTable("Contents", header, [[*key, *_sizes(groups[key])] for key in sorted(groups)], notes)


def _questions(items: Sequence[ReleasedSample]) -> PrintedTable:
    questions = [question for item in items for question in item.questions]
    keys = defaultdict[tuple[str, ...], Counter[str]](Counter)
    for q in questions:
        keys["–" if q.rung is None else str(q.rung), q.qa_type, q.category or "–"][q.correct_answer] += 1
    rows = [
        [*group, f"{found.total():,}", ", ".join(f"{key} {n:,}" for key, n in sorted(found.items()))]
        for group, found in sorted(keys.items())
    ]
    notes = ["Rungs: 0 discovery, 1 association, 2 intervention, 3 counterfactual."]
    if n_several := sum(len(question.accepted_answers) > 1 for question in questions):
        notes.append(
            f"{n_several:,} questions accept more than one answer. CausalDriveBench's scorer knows one."
        )
    return PrintedTable("Questions", ("Rung", "Type", "Category", "Questions", "Keys"), rows, notes)


def _blind_figures(findings: ChecksByPart) -> Iterator[PrintedTable]:
    """The table of what marked questions give away, if there are any."""
    rows = [
        [part, _SHORTCUTS[check.name], percent(check.value), percent(check.chance), f"{check.n:,}"]
        for part, checks in findings.items()
        if any(check.name == POSITION_ONLY for check in checks)
        for check in checks
        if check.name in _SHORTCUTS
    ]
    if rows:
        header = "Part", "Answered from", "Accuracy (%)", "Chance (%)", "Questions"
        yield PrintedTable("What can be answered without looking", header, rows, [_TWO_WORDINGS])


def _authorship(items: Sequence[ReleasedSample]) -> PrintedTable:
    graphs = [item.graph for item in items if item.graph]
    paths = [path for item in items for path in item.trajectories]
    columns = {
        "Graphs": Counter(graph.author for graph in graphs),
        "Verified graphs": Counter(graph.author for graph in graphs if graph.verified_by),
        "Questions": Counter(question.author for item in items for question in item.questions),
        "Trajectories": Counter(path.author for path in paths),
        "Checked trajectories": Counter(path.author for path in paths if path.checks_passed),
    }
    authors = sorted({author for counts in columns.values() for author in counts})
    n_verified = columns["Verified graphs"].total()
    notes = [
        *dict.fromkeys(_AUTHORS.get(author, _BY_MODEL) for author in authors),
        f"{n_verified:,} of {len(graphs):,} graphs name, in verified_by, who accepted them. The others are "
        "not verified, and no question is recorded as verified.",
    ]
    untried = Counter(result.name for path in paths for result in path.checks if result.passed is None)
    if columns["Checked trajectories"]:
        skipped = "".join(
            f" The check {name} could not be run on {n:,}." for name, n in sorted(untried.items())
        )
        notes.append(f"A checked trajectory failed no physical check.{skipped}")
    if n_invalid := sum(bool(violations(graph)) for graph in graphs):
        notes.append(f"{n_invalid:,} imported graphs break the schema's rules.")
    rows = [[author, *(f"{counts[author]:,}" for counts in columns.values())] for author in authors]
    return PrintedTable("Authorship and verification", ("Author", *columns), rows, notes)


def _future(items: Sequence[ReleasedSample]) -> PrintedTable:
    asked = [(item, question) for item in items for question in item.questions]
    n_commands = sum(bool(item.record.nav_command) for item, _ in asked)
    n_preambles = sum(bool(q.preamble) for _, q in asked)
    rows = {
        ("Navigation command", "Which way the ego goes: it is derived from the logged future"): n_commands,
        ("Premise", "What happens after T=0"): sum("premise" in (q.reveals_future or []) for _, q in asked),
        ("Preamble", "The ego's intent and action, and at times the answer"): n_preambles,
        ("Wording of imported questions", "Not recorded"): sum(q.reveals_future is None for _, q in asked),
    }
    note = (
        "Frames and histories end at T=0. Futures, graphs, reasoning and trajectories are truth: show a "
        "model none."
    )
    listed = [[*row, f"{n:,}"] for row, n in rows.items() if n] or [["None", "Nothing", "0"]]
    return PrintedTable(
        "What the inputs reveal of the future", ("Input", "Reveals", "Questions"), listed, [note]
    )


def _verdict(check: BenchmarkCheck) -> str:
    if check.blocking:
        return _VERDICTS[check.passed]
    is_above_chance = check.passed is False and check.chance is not None
    return f"{'above chance' if is_above_chance else _VERDICTS[check.passed]} (advisory)"


def _checks(findings: ChecksByPart) -> PrintedTable:
    rows = [
        [part, check.name, _verdict(check), check.detail.replace("`", "")]
        for part, checks in findings.items()
        for check in checks
    ]
    note = (
        "Every key is among its question's choices, every built graph keeps the schema, and no text holds a "
        "local path."
    )
    return PrintedTable("Checks", ("Part", "Check", "Result", "Finding"), rows, [note])
