"""Reading a folder of an earlier format as one of today's. Its files stay as they are."""

from collections import Counter
from typing import Any

from qarcade.config.protocols import PROTOCOLS
from qarcade.config.run_config import RunConfig

Line = dict[str, Any]


def migrated_config(config: dict[str, Any]) -> dict[str, Any]:
    settings, network = config.get("settings"), config.get("network")
    if config["format_version"] > 1 or not isinstance(settings, dict) or not isinstance(network, dict):
        return config
    if settings.get("eval_every") == 10**9:  # a study's way to ask for a final evaluation alone
        settings["eval_every"] = 0
    settings |= {"scale_rewards": False, "head_init": settings.get("init", "he")}
    if "factory" in network:
        settings["init"] = "own"
    first = {"step": 0, "steps": None if config.get("minutes") else settings.get("steps"), "format_version": 1}
    return config | {"history": [first | {key: config.get(key) for key in ("hardware", "versions")}]}


def migrated_log(name: str, lines: list[Line], config: RunConfig) -> list[Line]:
    """A resumed folder has lines of both formats."""
    if name == "episodes":
        _place_games([line for line in lines if "emulator" not in line], config.settings.envs or 1)
    for line in lines:
        if name == "evals" and not config.atari and "one_action" not in line:
            line["protocol"] = PROTOCOLS[line["protocol"]].in_an_environment().name
        if name == "diagnostics" and not config.settings.clip_rewards and "one_action" not in line:
            line["diverged"] = False  # it was judged as if rewards were at most 1
    return lines


def _place_games(games: list[Line], envs: int) -> None:
    """Emulators took their steps in turn. Where most began a game at once without ending one, the run was resumed."""
    ends, fresh_starts = dict.fromkeys(range(envs), 0), Counter[int]()
    for game in games:
        game["emulator"], start = (game["step"] - 1) % envs, game["step"] - game.get("length", 0) * envs
        if start > ends[game["emulator"]]:
            fresh_starts[start - game["emulator"]] += 1
        ends[game["emulator"]] = game["step"]
    resumes = [step for step, count in fresh_starts.items() if count > max(1, envs // 4)]
    for game in games:
        game["since"] = max((step for step in resumes if step < game["step"]), default=0)
