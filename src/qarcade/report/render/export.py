"""A report's figures and tables as files for a paper."""

import csv
import re
from io import StringIO
from pathlib import Path

from qarcade.atomic import write_atomically
from qarcade.report.render.static import save_figure
from qarcade.report.sections.content import Block
from qarcade.report.table import Table
from qarcade.stats import Interval

_LATEX = {character: f"\\{character}" for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    # At the start of a row, these would be read as options of the line break before them.
    "[": "{[}",
    "*": "{*}",
}


def export(blocks: list[Block], folder: Path, figure_format: str) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    taken: set[str] = set()
    for block in blocks:
        stem = name = re.sub(r"[^a-z0-9]+", "-", block.title.lower())[:80].strip("-")
        if name in taken:
            name = f"{stem}-{len(taken)}"
        taken.add(name)
        if isinstance(block, Table):
            for suffix, text in {"csv": as_csv(block), "tex": latex(block), "md": markdown(block)}.items():
                write_atomically(folder / f"{name}.{suffix}", text.encode(errors="replace"))
        else:
            save_figure(block, folder / f"{name}.{figure_format}")


def as_csv(table: Table) -> str:
    """Numbers are unformatted: times are seconds, shares lie in 0 to 1, and an interval is two columns."""
    intervals = {column for row in table.rows for column in row if isinstance(row[column], Interval)}
    names = {column: column.lower().replace(" ", "_").replace("-", "_") for column in table.columns}
    with StringIO() as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(h for c in names for h in (("low_95", "high_95") if c in intervals else (names[c],)))
        for row in table.rows:
            cells = [(row[c] or (None, None)) if c in intervals else (row[c],) for c in names]
            writer.writerow(_csv_cell(value) for cell in cells for value in cell)
        return file.getvalue()


def _csv_cell(value: object) -> object:
    if isinstance(value, float):
        return f"{value:.8g}"
    if not isinstance(value, str):
        return value
    text = " ".join(value.split())
    # A spreadsheet would run such text as a formula.
    is_formula = text.startswith(("=", "+", "-", "@")) and not re.fullmatch(r"-[\d.]+", text)
    return f"'{text}" if is_formula else text


def latex(table: Table) -> str:
    def line(cells: list[str]) -> str:
        return " & ".join(_latex_text(cell) for cell in cells) + r" \\"

    alignment = "".join("r" if column in table.formats else "l" for column in table.columns)
    lines = [
        *(f"% {_latex_text(text)}" for text in (table.title, *table.notes)),
        rf"\begin{{tabular}}{{{alignment}}}",
        r"\hline",
        line(table.columns),
        r"\hline",
        *(line([table.text(row, column) for column in table.columns]) for row in table.rows),
        r"\hline",
        r"\end{tabular}",
    ]
    return "\n".join(lines) + "\n"


def _latex_text(text: str) -> str:
    return "".join(_LATEX.get(character, character) for character in " ".join(text.split()))


def markdown(table: Table) -> str:
    def line(cells: list[str]) -> str:
        return f"| {' | '.join(map(_markdown_text, cells))} |"

    lines = [
        line(table.columns),
        "|" + "".join("--:|" if column in table.formats else "---|" for column in table.columns),
        *(line([table.text(row, column) for column in table.columns]) for row in table.rows),
    ]
    return "\n\n".join(["\n".join(lines), *map(_markdown_text, table.notes)]) + "\n"


def _markdown_text(text: str) -> str:
    return re.sub(r"[\\`*_~|<>\[\]&$#]", r"\\\g<0>", " ".join(text.split()))
