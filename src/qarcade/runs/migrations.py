"""Bringing the config.json of an earlier format up to date. The files stay as they are."""

from typing import Any


def migrated(config: dict[str, Any]) -> dict[str, Any]:
    settings = config.get("settings")
    if config["format_version"] > 1 or not isinstance(settings, dict):
        return config
    if settings.get("eval_every") == 10**9:  # a study's way to ask for a final evaluation alone
        settings |= {"eval_every": 0, "final_eval": True}
    return config
