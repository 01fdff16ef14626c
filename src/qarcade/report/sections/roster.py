"""The account of every run: which count, which do not and why, and under what settings."""

from collections import Counter
from typing import Any

from qarcade.config.counts import counted, format_count
from qarcade.report import words
from qarcade.report.judge.arms import Group
from qarcade.report.read.collect import Collection
from qarcade.report.read.logbook import Logbook
from qarcade.report.table import Row, Table


def run_table(groups: list[Group]) -> Table | None:
    rows = [
        {
            "Game": arm.game,
            "Arm": ", ".join(filter(None, (arm.label, group.label))),
            "Seed": logbook.config.seed,
            "State": logbook.state,
            "Steps": logbook.steps,
            "Protocol": group.protocol or "training games",
            "Score": arm.scored.get(logbook),
            "Seconds": round(logbook.seconds, 1),
            "Hardware": logbook.hardware,
        }
        for group in groups
        for arm in group.arms
        for logbook in arm.logbooks
    ]
    formats: dict[str, Any] = {
        "Seed": str,
        "Steps": format_count,
        "Score": words.number,
        "Seconds": "{:,.0f}".format,
    }
    notes = list(dict.fromkeys(f"{arm.game}: {arm.baselines}." for group in groups for arm in group.arms))
    return Table("Runs", rows, formats, notes, folded=len(rows) > 10) if rows else None


def settings_table(groups: list[Group]) -> Table | None:
    logbooks = [logbook for group in groups for logbook in group.logbooks]
    if not logbooks:
        return None
    rows = []
    for key in logbooks[0].conditions:
        values = dict.fromkeys(run.network_name if key == "net" else run.condition(key) for run in logbooks)
        if list(values) != [None]:
            rows.append({"Setting": key, "Values": ", ".join(map(words.setting, values))})
    versions = sorted({f"{name} {version}" for run in logbooks for name, version in run.versions})
    return Table("Settings", rows, {}, [f"Software: {', '.join(versions)}."], folded=True)


def trouble_table(collection: Collection, copies: list[Logbook]) -> Table | None:
    """The runs that are not simply finished and counted."""
    rows: list[Row] = []
    for logbook in collection.logbooks:
        config, steps = logbook.config, format_count(logbook.steps)
        if logbook in copies:
            state, detail = "copy", "Another run has the same seed and settings, so this one is left out."
        elif logbook.state == "failed":
            state, detail = "failed", f"After {steps} steps: {logbook.error}"
        elif logbook.state == "unfinished":
            state, detail = "unfinished", f"At {steps} steps: stopped, or still going."
        else:
            continue
        facts = config.game, logbook.network_name, config.recipe, config.seed
        rows.append(_trouble_row(collection.shorten(logbook.run), facts, state, detail))
    for unread in collection.unread:
        run = unread.listed
        known = (run.game, run.net, run.recipe, run.seed) if run else (None,) * 4
        rows.append(_trouble_row(collection.shorten(unread.path), known, unread.state, unread.reason))
    if not rows:
        return None
    rows.sort(key=lambda row: row["State"] not in ("failed", "damaged"))
    states = Counter(row["State"] for row in rows)
    total = counted(len(collection.logbooks) + len(collection.unread), "run")
    note = f"Of {total}: {words.listing(f'{count} {state}' for state, count in states.items())}."
    return Table("Runs that need attention", rows, {"Seed": str}, [note], len(rows) > 6).without_empty_columns()


def _trouble_row(folder: str, facts: tuple[object, ...], state: str, detail: str) -> Row:
    known = dict(zip(("Game", "Network", "Recipe", "Seed"), facts, strict=True))
    return {"State": state, **known, "Folder": folder, "Detail": detail[:400] or None}
