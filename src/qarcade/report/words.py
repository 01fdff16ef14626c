"""Numbers and lists as a report's sentences and tables show them."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from qarcade.config.counts import format_count
from qarcade.config.protocols import protocol_words

if TYPE_CHECKING:
    from qarcade.stats import Interval


def number(value: float) -> str:
    if abs(value) >= 1000:
        return f"{value:,.0f}"
    return f"{value:.1f}" if abs(value) >= 1 else f"{value:.2f}"


def span(interval: "Interval") -> str:
    return f"{number(interval.low)} to {number(interval.high)}"


def share(value: float) -> str:
    return f"{value:.0%}"


def setting(value: object) -> str:
    if value is None or isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int):
        # Two different values must not read the same, so only round ones are shortened.
        return format_count(value) if float(f"{value:.3g}") == value else f"{value:,}"
    return f"{value:.10g}" if isinstance(value, float) else str(value)


def listing(items: Iterable[str], limit: int = 8) -> str:
    names = list(items)
    if len(names) > limit:
        names = [*names[: limit - 1], f"{len(names) - limit + 1} more"]
    return f"{', '.join(names[:-1])} and {names[-1]}" if len(names) > 1 else "".join(names)


def scoring(protocol: str | None) -> str:
    return protocol_words(protocol) if protocol else "training games"
