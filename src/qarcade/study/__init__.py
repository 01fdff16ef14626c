"""Studies: networks x games x seeds, and more. `file` reads one, `plan` checks it, a backend places its jobs."""

from qarcade.study.file import study_names
from qarcade.study.supervise import StudyResult, run_study

__all__ = ["StudyResult", "run_study", "study_names"]
