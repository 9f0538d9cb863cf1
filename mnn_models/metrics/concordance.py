"""Concordance for one cause up to a horizon, weighted for censoring and late entry, in O(n log n).

A case has the cause by the horizon. Its controls are the rows seen to outlast it, and the rows that had a
competing cause no later. Concordance is the chance that the case has the higher predicted risk; equal risks
count half. With one cause and no ties this is Uno's C; with several, that of Wolbers and others.
"""

from typing import NamedTuple

import numpy as np

from mnn_models.metrics.follow_up import Estimates


class Pairs(NamedTuple):
    """For each row, the weight of the pairs that it belongs to, as case or as control."""

    concordant: np.ndarray  # (n,)
    total: np.ndarray  # (n,)

    def resampled(self, counts: np.ndarray) -> np.ndarray:
        """(R,) concordance when rows are drawn `counts` (R, n) times, to first order.

        Counting the pairs afresh for each resample would take minutes on a registry. A row moves its pairs
        from either end, hence the factor 2. The censoring weights stay fixed.
        """
        with np.errstate(invalid="ignore"):
            moved = counts @ self.concordant / (counts @ self.total)
            return np.clip(2 * moved - self.concordant.sum() / self.total.sum(), 0, 1)


class Comparison:
    """The cases and controls of one cause (counted from 1), given predicted `risk` (n,) by the horizon."""

    def __init__(self, estimates: Estimates, risk: np.ndarray, cause: int, horizon: float) -> None:
        self.follow_up = follow_up = estimates.follow_up
        self.weight = estimates.weights[0]
        in_time = follow_up.event_times <= horizon
        own = follow_up.event[follow_up.event_rows] == cause
        self.cases, self.rivals = follow_up.event_rows[in_time & own], follow_up.event_rows[in_time & ~own]
        self.case_mass, self.rival_mass = estimates.mass[0, in_time & own], estimates.mass[0, in_time & ~own]
        # The weight of a pair with a control that outlasts the case, for each unit of that control's weight.
        self.case_pull = self.case_mass * estimates.unit[0, in_time & own]
        self.case_time, self.rival_time = follow_up.time[self.cases], follow_up.time[self.rivals]
        self.first_control = follow_up.first_survivor(self.case_time)
        # Only the order against a case matters, and fewer ranks mean fewer passes.
        levels = np.unique(risk[self.cases])
        below = np.searchsorted(levels, risk)
        self.rank = 2 * below + (np.r_[levels, np.nan][below] == risk)

    def concordance(self) -> float:
        """NaN without a pair to compare."""
        concordant, total = self._as_case().sum(axis=1)
        return concordant / total if total > 0 else np.nan

    def pairs(self) -> Pairs:
        rank, entry = self.rank, self.follow_up.entry
        last = np.searchsorted(self.first_control, np.arange(len(rank)), side="right")
        first = 0 if entry is None else np.searchsorted(self.case_time, entry, side="right") * (entry > 0)
        sums = self.weight * weight_below(rank[self.cases], self.case_pull, first, last, rank)
        later = np.searchsorted(self.case_time, self.rival_time)
        sums[:, self.rivals] += self.rival_mass * weight_below(
            rank[self.cases], self.case_mass, later, len(self.cases), rank[self.rivals]
        )
        sums[0] = sums[1] - sums[0]  # a control is concordant with the cases above it
        sums[:, self.cases] += self._as_case()
        return Pairs(*sums)

    def _as_case(self) -> np.ndarray:
        """(2, cases) the concordant and the total weight of each case's pairs."""
        rank, own, late = self.rank, self.rank[self.cases], self.follow_up.late_rows
        outlasting = weight_below(rank, self.weight, self.first_control, len(rank), own)
        entered = np.searchsorted(self.follow_up.late_entries, self.case_time)
        outlasting -= weight_below(rank[late], self.weight[late], entered, len(late), own)
        no_later = np.searchsorted(self.rival_time, self.case_time, side="right")
        competing = weight_below(rank[self.rivals], self.rival_mass, 0, no_later, own)
        return self.case_pull * outlasting + self.case_mass * competing


def weight_below(
    ranks: np.ndarray,
    weights: np.ndarray,
    first: np.ndarray | int,
    last: np.ndarray | int,
    limits: np.ndarray,
) -> np.ndarray:
    """(2, q) for each query, the weight in [first, last) ranked below its limit, and all the weight there.

    A rank equal to the limit counts half. This descends a wavelet matrix: each pass moves the points with a 0
    in one bit of their rank to the front, and every query follows the points that match its limit so far.
    """

    def between(values: np.ndarray) -> np.ndarray:
        running = np.r_[0, np.cumsum(values)]
        return running[last] - running[first]

    below, total = np.zeros(len(limits)), between(weights)
    for bit in reversed(range(int(max(ranks.max(initial=0), limits.max(initial=0))).bit_length())):
        low, limit_high = ranks & (1 << bit) == 0, limits & (1 << bit) > 0
        below += limit_high * between(weights * low)
        lows = np.r_[0, np.cumsum(low)]
        first, last = (np.where(limit_high, lows[-1] + end - lows[end], lows[end]) for end in (first, last))
        order = np.r_[np.flatnonzero(low), np.flatnonzero(~low)]
        ranks, weights = ranks[order], weights[order]
    return np.stack(np.broadcast_arrays(below + between(weights) / 2, total))
