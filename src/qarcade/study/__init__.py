"""Studies: networks x games x seeds, and more. `file` reads one, `plan` checks it, an engine places its jobs."""

from qarcade.study.api import StudyResult, run_study
from qarcade.study.file import study_names

__all__ = ["StudyResult", "run_study", "study_names"]
