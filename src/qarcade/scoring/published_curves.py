"""Published learning curves, and whether a score may be compared with them."""

import json
import tomllib
from dataclasses import dataclass
from functools import cache

from qarcade.config.lines import normal_key
from qarcade.errors import QarcadeError, unknown_name
from qarcade.scoring.published import DATA


@dataclass(frozen=True, kw_only=True)
class Conditions:
    """How the games behind a score were played. None is a rule that is not known."""

    training: bool
    sticky_actions: float
    noop_max: int | None = None
    epsilon: float | None = None
    full_action_space: bool = False
    max_frames: int = 108_000
    softmax: bool = False

    def words(self) -> list[str]:
        return [
            "training games" if self.training else "evaluation games",
            f"sticky actions {self.sticky_actions:g}" if self.sticky_actions else "no sticky actions",
            "unknown starts" if self.noop_max is None else f"up to {self.noop_max} no-ops".replace("up to 0", "no"),
            ("unknown epsilon" if self.epsilon is None else f"epsilon {self.epsilon:g}")
            + " with a softmax" * self.softmax,
            "all 18 actions" if self.full_action_space else "minimal actions",
            f"a cap of {self.max_frames:,} frames",
        ]

    def unlike(self, other: "Conditions") -> list[tuple[str, str]]:
        return [(own, theirs) for own, theirs in zip(self.words(), other.words(), strict=True) if own != theirs]


@dataclass(frozen=True)
class CurveSource:
    name: str
    label: str
    credit: str
    conditions: Conditions

    def curve(self, game: str) -> list[list[float]] | None:
        """Steps, and at each the mean, the lowest and the highest of the runs."""
        found = _curves().get(f"{self.name}/{game}")
        return [[1000 * step for step in found[0]], *found[1:]] if found else None


@cache
def curve_sources() -> dict[str, CurveSource]:
    tables = tomllib.loads((DATA / "curve_sources.toml").read_text(encoding="utf-8"))
    return {
        name: CurveSource(name, row.pop("label"), row.pop("credit"), Conditions(**row)) for name, row in tables.items()
    }


def find_curve_source(name: str) -> CurveSource:
    if normal_key(name) not in curve_sources():
        raise QarcadeError(unknown_name("published curve", name, curve_sources()))
    return curve_sources()[normal_key(name)]


@cache
def _curves() -> dict[str, list[list[float]]]:
    return dict(json.loads((DATA / "curves.json").read_bytes()))
