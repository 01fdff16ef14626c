"""What the drawing of a network and the picture of its input share."""

from io import BytesIO
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.text import Text

from qarcade.atomic import write_atomically
from qarcade.errors import QarcadeError

SUFFIXES = (".png", ".pdf", ".svg")
INK = "#1f2937"
GREY = "#6b7280"


def check_picture_path(path: Path) -> None:
    if path.suffix.lower() not in SUFFIXES:
        raise QarcadeError(f"Cannot tell the format of {path}. End its name with .png, .pdf or .svg.")


def save_picture(figure: Figure, path: Path) -> None:
    for text in figure.findobj(Text):
        text.set(parse_math=False, usetex=False)  # dollar signs in a name would start a formula
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        figure.savefig(
            content := BytesIO(), format=path.suffix[1:].lower(), dpi=160, bbox_inches="tight", pad_inches=0.2
        )
        write_atomically(path, content.getvalue())
    except OSError as error:
        raise QarcadeError(f"Cannot write {path}: {error.strerror}. Choose another place.") from None
