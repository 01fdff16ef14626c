"""Reports on run folders: one HTML page, and its figures and tables as files for a paper."""

from qarcade.report.write import write_report

__all__ = ["write_report"]
