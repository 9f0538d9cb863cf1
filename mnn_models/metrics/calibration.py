"""Predicted against observed (Aalen-Johansen) incidence, in groups of similar predicted risk."""

import numpy as np

from mnn_models.metrics.follow_up import FollowUp

MOST_GROUPS = 10
EVENTS_A_GROUP = 15


class RiskGroups:
    """Up to ten groups of about equal size, by predicted `risk` (n,) of one cause, counted from 1."""

    def __init__(self, follow_up: FollowUp, risk: np.ndarray, cause: int, horizon: float) -> None:
        self.risk, self.cause, self.horizon = risk, cause, horizon
        count = int(np.clip(follow_up.events(horizon)[cause - 1] // EVENTS_A_GROUP, 2, MOST_GROUPS))
        group = np.searchsorted(np.quantile(risk, np.arange(1, count) / count), risk)  # ties stay together
        self.members = [np.flatnonzero(group == label) for label in np.flatnonzero(np.bincount(group))]
        self.follow_ups = [follow_up.take(rows) for rows in self.members]

    def events(self) -> list[int]:
        return [int(follow_up.events(self.horizon)[self.cause - 1]) for follow_up in self.follow_ups]

    def measure(self, weights: np.ndarray) -> np.ndarray:
        """(R, groups, 2) mean predicted and observed incidence under row weights (R, n).

        The observed is NaN for a group whose follow-up ends in censoring before the horizon.
        """
        result = np.empty((len(weights), len(self.members), 2))
        for group, (rows, follow_up) in enumerate(zip(self.members, self.follow_ups, strict=True)):
            estimates = follow_up.estimate(weights.take(rows, axis=1))
            result[:, group, 0] = estimates.mean_prediction(self.risk[rows, None], self.horizon)[:, 0]
            observed = estimates.incidence(np.array([self.horizon]))[:, self.cause - 1, 0]
            followed = follow_up.at_risk(self.horizon) > 0 or follow_up.event[-1] > 0
            result[:, group, 1] = observed if followed else np.nan
        return result
