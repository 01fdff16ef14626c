"""The user's own words, in place of a figure's or a table's."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from qarcade.report.figure import AXES, Figure, Panel
from qarcade.report.table import Table

_NAME_COLUMNS = ("Game", "Setting")


def relabelled(block: Figure | Table, labels: Mapping[str, str]) -> Figure | Table:
    """Only whole labels are replaced. Networks and arms get theirs earlier, as sentences name them too."""

    def new(label: str) -> str:
        return labels.get(label, label)

    def panel_of(panel: Panel) -> Panel:
        return replace(
            panel,
            title=new(panel.title),
            axis_label=new(panel.axis_label),
            against=new(panel.against),
            series=[replace(each, label=new(each.label)) if each.style == "dotted" else each for each in panel.series],
            levels={new(label): level for label, level in panel.levels.items()},
        )

    if not labels:
        return block
    if isinstance(block, Figure):
        return replace(block, panels=list(map(panel_of, block.panels)))
    rows = [{new(key): new(cell) if key in _NAME_COLUMNS else cell for key, cell in row.items()} for row in block.rows]
    return replace(block, rows=rows, formats={new(key): show for key, show in block.formats.items()})


def labels_in(block: Figure | Table) -> Iterator[str]:
    if isinstance(block, Table):
        yield from block.columns
        yield from (row[key] for row in block.rows for key in _NAME_COLUMNS if row.get(key))
        return
    yield from AXES.values()
    for panel in block.panels:
        yield from filter(None, (panel.title, panel.axis_label, panel.against, *panel.levels))
        yield from (each.label for each in panel.series if each.style == "dotted")
