"""Tables that fit a page with no package, and a document of all the tables and figures."""

from collections.abc import Iterator

from qarcade.report.figure import Figure
from qarcade.report.table import Table

LINE_CHARACTERS = 78  # in the small type of a standard article, at any of its sizes
GAP_CHARACTERS = 2
WRAPPED = 26  # longer text gets a paragraph column
ROWS_PER_PAGE = 32

_LATEX = {character: f"\\{character}" for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "ε": r"$\epsilon$",
    # At the start of a row, these would be read as options of the line break before them.
    "[": "{[}",
    "*": "{*}",
}


def latex(table: Table) -> str:
    """A column of one value becomes a line below. What is still too wide or long is split into several tabulars."""
    cells = {column: [table.text(row, column) for row in table.rows] for column in table.columns}
    same: dict[str, str] = {}
    if sum(_width(*each) + GAP_CHARACTERS for each in cells.items()) > LINE_CHARACTERS and len(table.rows) > 1:
        same = {column: texts[0] for column, texts in cells.items() if len(set(texts)) == 1}
    varying = {column: texts for column, texts in cells.items() if column not in same} or cells
    parts = []
    for columns in _bands(varying):
        widths = {column: _width(column, cells[column]) for column in columns}
        wraps = [column for column in columns if max(map(len, cells[column])) > WRAPPED]
        lines = max(-(-len(text) // WRAPPED) for column in columns for text in [" ", *cells[column]])
        alignment = "".join(
            f"p{{{widths[column] * 0.48:.1f}em}}" if column in wraps else "r" if column in table.formats else "l"
            for column in columns
        )
        headings = [_heading(column, widths[column], column in table.formats) for column in columns]
        for start in range(0, len(table.rows), per_page := max(1, ROWS_PER_PAGE // lines)):
            rows = zip(*(cells[column][start : start + per_page] for column in columns), strict=True)
            body = [" & ".join(map(_text, row)) + r" \\" for row in rows]
            top = [rf"\begin{{tabular}}{{{alignment}}}", r"\hline", " & ".join(headings) + r" \\", r"\hline"]
            parts.append("\n".join([*top, *body, r"\hline", r"\end{tabular}"]))
    if same and varying is not cells:
        parts.append(_text(f"In every row: {'; '.join(f'{column} {text}' for column, text in same.items())}."))
    comments = [f"% {_text(text)}" for text in (table.title, *table.notes)]
    return "\n".join([*comments, r"{\small\setlength{\tabcolsep}{4pt}", "\n\\par\\medskip\n".join(parts), r"\par}", ""])


def _width(column: str, texts: list[str]) -> int:
    """In characters. A heading may take several lines."""
    return max(*map(len, column.split() or [""]), min(WRAPPED, max(map(len, texts))))


def _heading(column: str, width: int, right: bool) -> str:
    if len(column) <= width:
        return _text(column)
    return rf"\shortstack[{'r' if right else 'l'}]{{" + r"\\".join(map(_text, column.split())) + "}"


def _bands(cells: dict[str, list[str]]) -> Iterator[list[str]]:
    """Columns that fit side by side. Each band begins with the first few, which tell the rows apart."""
    columns, widths = list(cells), {column: _width(column, texts) + GAP_CHARACTERS for column, texts in cells.items()}
    keys: list[str] = []
    for column in columns[:-1]:
        widest_after = max(widths[later] for later in columns[len(keys) + 1 :])
        told_apart = len(set(zip(*(cells[key] for key in keys), strict=True))) == len(cells[column])
        if told_apart or sum(widths[key] for key in (*keys, column)) + widest_after > LINE_CHARACTERS:
            break
        keys.append(column)
    band = list(keys)
    for column in columns[len(keys) :]:
        if len(band) > len(keys) and sum(widths[each] for each in (*band, column)) > LINE_CHARACTERS:
            yield band
            band = list(keys)
        band.append(column)
    yield band


def document(files: dict[str, Figure | Table]) -> str:
    """By the name of each block's file."""
    lines = [r"\documentclass{article}", r"\usepackage{graphicx}", r"\setlength{\parindent}{0pt}", r"\begin{document}"]
    for name, block in files.items():
        lines.append(rf"\subsection*{{{_text(block.title)}}}")
        if isinstance(block, Table):
            lines += [rf"\input{{{name}}}", rf"\smallskip{{\footnotesize {_text(' '.join(block.notes))}\par}}"]
        else:
            size = r"width=\linewidth,height=0.8\textheight,keepaspectratio"
            lines += [rf"\includegraphics[{size}]{{{name}}}\par", rf"{{\footnotesize {_text(block.caption)}\par}}"]
    return "\n".join([*lines, r"\end{document}", ""])


def _text(text: str) -> str:
    return "".join(_LATEX.get(character, character) for character in " ".join(text.split()))
