"""A short video of each network's agent. This is the only part of a report that needs PyTorch."""

from base64 import b64encode
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

from qarcade.errors import QarcadeError
from qarcade.report.judge.arms import Arm, Group, grouped
from qarcade.report.read.logbook import Logbook

MAX_CLIPS = 8
CLIP_SECONDS = 8.0


@dataclass
class Clips:
    videos: dict[str, str] = field(default_factory=dict)
    """MP4 files in base 64, by caption."""
    notes: list[str] = field(default_factory=list)

    def __bool__(self) -> bool:
        return bool(self.videos or self.notes)


def make_clips(groups: list[Group], nets: Sequence[str], each: Callable[[float], None]) -> Clips:
    """`each` hears the share that is done."""
    clips = Clips()
    subjects = clip_subjects(groups)
    for caption, logbook in subjects.items():
        if len(clips.videos) == MAX_CLIPS:
            clips.notes.append(f"A report holds at most {MAX_CLIPS} clips. `qarcade watch` shows any run.")
            break
        each(len(clips.videos) / min(len(subjects), MAX_CLIPS))
        try:
            clips.videos[caption] = b64encode(_film(logbook, nets)).decode()
        except QarcadeError as error:
            clips.notes.append(f"No clip of {caption}: {str(error).replace(str(logbook.run), 'the run')}")
    return clips


def clip_subjects(groups: list[Group]) -> dict[str, Logbook]:
    """The median seed of each arm by caption. Every network comes once before any comes twice."""
    arms = [(group, arm) for group in groups for arm in group.arms if arm.scores]
    networks = grouped(arms, lambda pair: pair[1].network_label).values()
    turns = [(turn, group, arm) for same in networks for turn, (group, arm) in enumerate(same)]
    subjects = {}
    for _, group, arm in sorted(turns, key=lambda entry: entry[0]):
        logbook = _median_seed(arm)
        if logbook.config.atari:
            name = ", ".join(filter(None, (arm.label, group.label)))
            subjects[f"{name} on {arm.game}, seed {logbook.config.seed}"] = logbook
    return subjects


def _median_seed(arm: Arm) -> Logbook:
    return sorted(arm.scored, key=arm.scored.__getitem__)[(len(arm.scored) - 1) // 2]


def _film(logbook: Logbook, nets: Sequence[str]) -> bytes:
    from qarcade import watching

    with TemporaryDirectory() as folder:
        video = Path(folder) / "clip.mp4"
        watching.record(logbook.run, video, net=_matching_net(logbook, nets), saliency="estimate", seconds=CLIP_SECONDS)
        return video.read_bytes()


def _matching_net(logbook: Logbook, nets: Sequence[str]) -> str | None:
    """The one of `nets` that the run needs. With none that fits, the error says why the last did not."""
    from qarcade.networks import reopen_network

    *others, last = None, *nets
    for net in others:
        try:
            reopen_network(logbook.config.network, net)
        except QarcadeError:
            continue
        return net
    return last
