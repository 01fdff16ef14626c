"""Run and study folders with made-up logs, for testing reports without training."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from qarcade.config.run_config import RunConfig
from qarcade.config.settings import Settings
from qarcade.runs import Run, Summary


def write_run(
    folder: Path,
    *,
    score: float = 20.0,
    game: str = "breakout",
    net: str = "nature",
    network: dict[str, Any] | None = None,
    recipe: str = "fast",
    seed: int = 0,
    done: float = 1.0,
    error: str | None = None,
    games: int = 120,
    windows: int = 12,
    evaluations: int = 2,
    diverged: bool = False,
    atari: bool = True,
    **settings: Any,
) -> Run:
    """A run that got through the share `done` of its steps, and whose last evaluation averages `score`."""
    config = RunConfig(
        format_version=1,
        game=game,
        atari=atari,
        recipe=recipe,
        seed=seed,
        settings=Settings(**{"steps": 1_000_000, "envs": 16} | settings),
        network={"name": net} | (network or {"layers": []}),
        observation_shape=(4, 84, 84),
        actions=["NOOP", "FIRE", "RIGHT", "LEFT"],
        parameters=1_686_180,
        macs=9_345_024,
        device="cpu",
        hardware={"processor": "Test CPU", "cores": 2},
        versions={"torch": "2.11"},
    )
    folder.mkdir(parents=True)
    (folder / "config.json").write_text(config.model_dump_json())
    random = np.random.default_rng([seed, *net.encode()])
    steps = int(config.settings.steps * done)
    speed = 2000 + 200 * len(net) + 10 * seed

    def log(name: str, count: int, fields: Any) -> None:
        """`fields` maps the share of the run that has passed to the rest of a line."""
        shares = [(index + 1) / count for index in range(count)]
        clock = [{"step": int(steps * share), "seconds": round(steps * share / speed, 2)} for share in shares]
        lines = [json.dumps(time | fields(share)) + "\n" for time, share in zip(clock, shares, strict=True)]
        (folder / f"{name}.jsonl").write_text("".join(lines))

    def noisy(value: float) -> float:
        return value * random.uniform(0.8, 1.2)

    def level(share: float) -> float:
        return score * (3 * share**2 - 2 * share**3)

    def ended(share: float) -> dict[str, int]:
        emulator = round(share * games) % config.settings.envs
        step = int(steps * share) // config.settings.envs * config.settings.envs - emulator
        return {"step": step, "score": round(noisy(0.8 * level(share))), "length": 600}

    log("episodes", games, ended)
    log(
        "evals",
        evaluations,
        lambda share: {
            "protocol": config.settings.eval_protocol,
            "scores": [level(share) - 1, level(share) + 1],
            "capped": 0,
        },
    )
    log(
        "metrics",
        windows,
        lambda share: {
            "loss": noisy(0.02 * share) if share > 0.1 else None,
            "mean_q": noisy(2 * share) if share > 0.1 else None,
            "max_q": noisy(2.2 * share),
            "grad_norm": noisy(0.5 + share) if share > 0.1 else None,
        },
    )
    log(
        "diagnostics",
        windows // 5,
        lambda share: {
            "dormant": {"conv1": noisy(0.05), "conv2": noisy(0.2 * share), "fc": noisy(0.6 * share)},
            "feature_rank": round(noisy(400 - 200 * share)),
            "features": 512,
            "overestimation": noisy(0.3) if share > 0.5 else None,
            "policy_churn": noisy(0.4) if share > 0.5 else None,
            "max_abs_q": 500.0 if diverged else noisy(4 * share),
            "diverged": diverged,
        },
    )
    if steps:
        summary = Summary(
            status="finished" if done == 1 and not error else "interrupted",
            steps=steps,
            updates=steps // 4,
            target_syncs=steps // 10_000,
            seconds=steps / speed,
            steps_per_second=speed,
            error=error,
        )
        (folder / "summary.json").write_text(summary.model_dump_json())
    return Run(folder)


def write_seeds(folder: Path, scores: list[float], **options: Any) -> None:
    """One run for each score, with seeds from 0."""
    for seed, score in enumerate(scores):
        write_run(folder / f"seed{seed}", score=score, seed=seed, **options)


def write_study(folder: Path, factors: list[str], *absent: dict[str, Any], name: str = "study") -> None:
    """List the runs below `folder`, and those in `absent`, which have no folder."""
    runs = []
    for path in sorted(folder.rglob("config.json")):
        config = json.loads(path.read_text())
        place = {"folder": str(path.parent.relative_to(folder)), "net": config["network"]["name"]}
        runs.append(place | {key: config[key] for key in ("game", "recipe", "seed")} | {"error": None})
    defaults = {"game": "breakout", "net": "nature", "recipe": "fast", "seed": 0, "error": None}
    runs += [defaults | {"folder": f"absent{index}"} | run for index, run in enumerate(absent)]
    study = {"name": name, "description": "Made-up runs.", "factors": factors, "runs": runs}
    folder.mkdir(exist_ok=True)
    (folder / "study.json").write_text(json.dumps(study))
