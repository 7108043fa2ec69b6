"""What an export asks of a feature, and its tables as Markdown, LaTeX and CSV files."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

from drivebench_pipeline.files import csv_text
from drivebench_pipeline.reporting.display import PrintedTable, Record, latex, markdown
from drivebench_pipeline.storage.output_folder import File

TABLE_FORMATS = ("markdown", "latex", "csv")
FilesByFormat = dict[str, Iterable[File]]


@dataclass(frozen=True)
class ExportRequest:
    """What the user chose to export. No name means all."""

    formats: Collection[str]
    sources: Sequence[str]
    models: Sequence[str]
    warn: Callable[[str], None]

    def wants(self, *formats: str) -> bool:
        """Whether any of these formats is to be written."""
        return not self.formats or any(name in self.formats for name in formats)


@dataclass(frozen=True)
class TableFolder:
    """The tables of one folder of an export, by the names of their files."""

    name: str
    printed: Mapping[str, PrintedTable]
    """Written as Markdown and LaTeX."""
    stored: Mapping[str, Sequence[Record]]
    """Rows as in the lake, written as CSV."""
    list_separator: str | None = "; "


def table_files(folders: Sequence[TableFolder]) -> FilesByFormat:
    """These folders' files in each of `TABLE_FORMATS`. Without a folder there is no format."""
    printed = [(folder.name, name, table) for folder in folders for name, table in folder.printed.items()]
    files: FilesByFormat = {
        "markdown": [((folder, f"{name}.md"), markdown(table)) for folder, name, table in printed],
        "latex": [((folder, f"{name}.tex"), latex(table)) for folder, name, table in printed],
        "csv": [file for folder in folders for file in csv_files(folder)],
    }
    return files if folders else {}


def csv_files(folder: TableFolder) -> Iterable[File]:
    """A file for each stored table that has rows. Without a `list_separator`, a list keeps its brackets."""

    def cell(value: object) -> object:
        separator = folder.list_separator
        return separator.join(value) if separator and isinstance(value, list) else value

    for name, rows in folder.stored.items():
        if rows:
            lines = ([cell(value) for value in row.values()] for row in rows)
            yield (folder.name, f"{name}.csv"), csv_text(list(rows[0]), lines)
