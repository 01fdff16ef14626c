"""Reports on run folders: one HTML page, and its figures and tables as files for a paper."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from qarcade.report.write import write_report

__all__ = ["write_report"]


def __getattr__(name: str) -> Any:
    # Imported on first use: training draws its curve from this package, and needs neither SciPy nor Jinja.
    if name not in __all__:
        raise AttributeError(f"module 'qarcade.report' has no attribute {name!r}")
    return getattr(import_module("qarcade.report.write"), name)
