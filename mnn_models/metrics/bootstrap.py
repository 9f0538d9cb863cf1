"""Percentile intervals from resampling people, each with all of their rows."""

from collections.abc import Iterator
from typing import Any

import numpy as np

BATCH_VALUES = 2**22  # resamples x rows held at once
LEVEL = 0.95

Interval = dict[str, float | None]  # value, lower, upper


def resample_counts(person: np.ndarray, resamples: int, seed: int) -> Iterator[np.ndarray]:
    """Batches (R, n) of how often each row is drawn. The very first line is the data itself, all ones."""
    yield np.ones((1, len(person)))
    random = np.random.default_rng(seed)
    people, owner = np.unique(person, return_inverse=True)
    size = max(1, BATCH_VALUES // len(person))
    for done in range(0, resamples, size):
        counts = np.empty((min(size, resamples - done), len(person)))
        for line in counts:
            line[:] = np.bincount(random.integers(len(people), size=len(people)), minlength=len(people))[
                owner
            ]
        yield counts


def interval(draws: np.ndarray) -> Interval:
    """From a statistic on the data, draws[0], and on each resample.

    Resamples that all agree, as when there is no event, say nothing about uncertainty and give no limits.
    """
    known = draws[1:][np.isfinite(draws[1:])]
    lower = upper = None
    if np.isfinite(draws[0]) and len(known) and np.ptp(known) > 1e-12:
        lower, upper = np.quantile(known, [(1 - LEVEL) / 2, (1 + LEVEL) / 2]).tolist()
    return {"value": plain(draws[0]), "lower": lower, "upper": upper}


def plain(values: np.ndarray | float) -> Any:
    """As JSON holds it: lists of floats, with None where a value is undefined."""
    return np.where(np.isfinite(values), values, np.array(None)).tolist()
