"""Numbers and lists, as they read in a sentence or a table."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from rayjobs.reports import page
from rayjobs.reports.disclosure import SMALLEST_COUNT

WITHHELD = "withheld"
NO_VALUE = "\N{EN DASH}"

Format = Callable[[float], str]


def count(value: int | None) -> str:
    return WITHHELD if value is None else f"{value:,}"


def counted(value: int | None, singular: str, plural: str = "") -> str:
    noun = singular if value == 1 else plural or f"{singular}s"
    return f"fewer than {SMALLEST_COUNT} {noun}" if value is None else f"{value:,} {noun}"


def percent(share: float) -> str:
    return f"{share:.2%}" if 0 < abs(share) < 0.01 else f"{share:.1%}"


def decimals(places: int) -> Format:
    return lambda value: f"{value:z.{places}f}"


def significant(value: float) -> str:
    """Three digits, but never an exponent for a large number such as a year or a time in days."""
    return f"{value:.0f}" if abs(value) >= 100 else f"{value:z.3g}"


def number(value: float | None, spell: Format) -> str:
    return NO_VALUE if value is None else spell(value)


def has_interval(estimate: Mapping[str, Any] | None) -> bool:
    return estimate is not None and None not in (estimate["lower"], estimate["upper"])


def interval(estimate: Mapping[str, Any], spell: Format) -> str:
    return f"{spell(estimate['lower'])} to {spell(estimate['upper'])}"


def estimate(found: Mapping[str, Any] | None, spell: Format) -> str:
    """A table cell for {value, lower, upper}."""
    if found is None or not has_interval(found):
        return number(None if found is None else found["value"], spell)
    bounds = page.tag("span", f"({interval(found, spell)})", class_="interval")
    return page.join([number(found["value"], spell), " ", bounds])


def cause_in_words(cause: str) -> str:
    return f"cause {cause}" if cause.isdigit() else cause


def listed(names: Iterable[str]) -> str:
    *first, last = names
    return f"{', '.join(first)} and {last}" if first else last
