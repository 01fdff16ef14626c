"""A report's figures and tables as files for a paper."""

import csv
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from io import StringIO
from pathlib import Path

from qarcade.atomic import write_atomically
from qarcade.report.figure import Axis, Figure
from qarcade.report.render.latex import document, latex
from qarcade.report.render.static import save_figure
from qarcade.report.sections.content import Block
from qarcade.report.table import Row, Table
from qarcade.stats import Interval

PANELS_PER_PAGE = 15
CURVES, DOCUMENT = "curves.csv", "report.tex"


def export(
    blocks: list[Block], folder: Path, figure_format: str, axis: Axis, axis_name: str, each: Callable[[float], None]
) -> None:
    """`each` hears the share that is done."""
    folder.mkdir(parents=True, exist_ok=True)
    files: dict[str, Block] = {}
    taken = {Path(CURVES).stem, Path(DOCUMENT).stem}
    for block in (page for whole in blocks for page in _pages(whole)):
        stem = name = re.sub(r"[^a-z0-9]+", "-", block.title.lower())[:80].strip("-")
        if name in taken:
            name = f"{stem}-{len(taken)}"
        taken.add(name)
        files[f"{name}.{'tex' if isinstance(block, Table) else figure_format}"] = block
    texts = {folder / DOCUMENT: document(files)}
    if rows := [row for block in blocks if isinstance(block, Figure) for row in _curve_rows(block)]:
        texts[folder / CURVES] = as_csv(Table("Curves", rows, {}))
    for done, (name, block) in enumerate(files.items()):
        each(done / len(files))
        if isinstance(block, Table):
            written = {".csv": as_csv(block), ".tex": latex(block), ".md": markdown(block)}
            texts |= {(folder / name).with_suffix(suffix): text for suffix, text in written.items()}
        else:
            save_figure(block, folder / name, axis, axis_name, for_print=True)
    for path, text in texts.items():
        write_atomically(path, text.encode(errors="replace"))


def _pages(block: Block) -> Iterator[Block]:
    if isinstance(block, Table):
        yield block
        return
    per_page = PANELS_PER_PAGE if not block.panels[0].estimates else 10
    for page, start in enumerate(range(0, len(block.panels), per_page), start=1):
        title = block.title if page == 1 else f"{block.title}, part {page}"
        yield replace(block, title=title, panels=block.panels[start : start + per_page])


def _curve_rows(figure: Figure) -> Iterator[Row]:
    """One for each point that is drawn."""
    for panel in figure.panels:
        for series in panel.series:
            low, high = series.points.band or (None, None)
            columns = {
                "steps": None if panel.against else series.along("steps"),
                "seconds": series.along("time"),
                "multiply_adds": series.along("compute"),
                "against_value": series.points.steps if panel.against else None,
                "value": series.points.values,
                "low": low,
                "high": high,
            }
            names = {"figure": figure.title, "panel": panel.title, "game": panel.game, "curve": series.label}
            names |= {"quantity": panel.axis_label, "against": panel.against or "steps"}
            for index in range(len(series.points.values)):
                yield names | {key: None if values is None else float(values[index]) for key, values in columns.items()}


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
