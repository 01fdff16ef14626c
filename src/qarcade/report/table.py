"""Tables as data. The page, LaTeX and Markdown show their cells as text, and CSV keeps the numbers."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

Row = dict[str, Any]


@dataclass(frozen=True)
class Table:
    title: str
    rows: list[Row]
    formats: dict[str, Callable[[Any], str]]
    """How to show each numeric column. The others hold text."""
    notes: list[str] = field(default_factory=list)
    folded: bool = False
    """The page shows it on a click."""

    @property
    def columns(self) -> list[str]:
        return list(self.rows[0])

    def text(self, row: Row, column: str) -> str:
        return "" if row[column] is None else self.formats.get(column, str)(row[column])

    def without_empty_columns(self) -> "Table":
        kept = [column for column in self.columns if any(row[column] is not None for row in self.rows)]
        rows = [{column: row[column] for column in kept} for row in self.rows]
        return Table(self.title, rows, self.formats, self.notes, self.folded)
