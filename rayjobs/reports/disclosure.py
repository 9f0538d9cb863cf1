"""Small counts can point to a person, so they leave the program as None, as does whatever rests on them."""

import re
from collections.abc import Mapping, Sequence

import numpy as np

SMALLEST_COUNT = 5
RULE = (
    f"Counts under {SMALLEST_COUNT} are suppressed (zero is shown), as are estimates that rest on them. "
    "Where a total would give a suppressed count away, the next smallest is withheld too."
)


def is_small(*counts: float) -> bool:
    """Whether any of these counts is from 1 to 4."""
    return any(0 < count < SMALLEST_COUNT for count in counts)


def shown(count: int) -> int | None:
    return None if is_small(count) else int(count)


def shown_parts(counts: Sequence[int] | np.ndarray) -> list[int | None]:
    """Counts whose total is public. Enough are withheld that subtraction recovers no small one."""
    if is_small(sum(counts)):  # even the zeros would say where those few are
        return [None] * len(counts)
    hidden: list[int] = []
    for place in sorted(np.flatnonzero(counts).tolist(), key=lambda place: counts[place]):
        revealing = len(hidden) == 1 or is_small(sum(counts[other] for other in hidden))
        if not (revealing or is_small(counts[place])):
            break
        hidden.append(place)
    return [None if place in hidden else int(count) for place, count in enumerate(counts)]


def shown_named(counts: Mapping[str, int]) -> dict[str, int | None]:
    """`shown_parts`, for counts that have names."""
    return dict(zip(counts, shown_parts(list(counts.values())), strict=True))


def shown_in(warning: str) -> str:
    """A warning of the form "Column age: 3 rows ...", without the count if that is small."""
    return re.sub(rf"(?<=: )[1-{SMALLEST_COUNT - 1}](?= )", f"fewer than {SMALLEST_COUNT}", warning)


def shown_cells(counts: np.ndarray) -> list:
    """A grid of counts that is published without its totals, as nested lists."""
    return np.ma.masked_inside(counts, 1, SMALLEST_COUNT - 1).tolist()
