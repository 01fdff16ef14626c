"""Counts as people write them, and quantities as people read them."""

import re
from decimal import Decimal
from typing import Annotated

from pydantic import BeforeValidator

MAX_COUNT = 10**12
_COUNT = re.compile(r"([-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d{1,2})?) ?([km]?)", re.IGNORECASE)
_MULTIPLIERS = {"": 1, "k": 10**3, "m": 10**6}


def parse_count(value: object) -> int:
    """Read 2M, 200k, 2e6 or 2_000_000 as a whole number."""
    if found := _COUNT.fullmatch(str(value).strip().replace("_", "")):
        number = Decimal(found[1]) * _MULTIPLIERS[found[2].lower()]
        if not 0 <= number <= MAX_COUNT:
            raise ValueError(f"should be from 0 to {MAX_COUNT:.0e}")
        if number == int(number):
            return int(number)
    raise ValueError("should be a whole number, such as 2M, 200k, 2e6 or 2_000_000")


Count = Annotated[int, BeforeValidator(parse_count)]


def format_count(count: float) -> str:
    if count >= 999_500:
        return f"{count / 1e6:,.0f}M" if count >= 1e8 else f"{count / 1e6:.3g}M"
    return f"{count / 1e3:.3g}k" if count >= 10_000 else f"{count:,.0f}"


def format_bytes(size: float) -> str:
    return f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{size / 1e6:.0f} MB"


def format_duration(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    if minutes >= 60:
        return f"{minutes // 60} h {minutes % 60:02} min"
    return f"{minutes} min {rest:02} s" if minutes else f"{rest} s"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
