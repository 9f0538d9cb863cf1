"""The Brier score of cumulative incidence, weighted for censoring and late entry."""

import numpy as np

from mnn_models.metrics.follow_up import Estimates


def brier_scores(estimates: Estimates, incidence: np.ndarray, times: np.ndarray) -> np.ndarray:
    """(R, J, H) mean of (1[cause j by t] - predicted)^2, for predicted `incidence` (n, J, H)."""
    follow_up = estimates.follow_up
    scores = np.empty((len(estimates.weights), follow_up.causes, len(times)))
    for column, time in enumerate(times):
        error = incidence[..., column].copy(order="K")
        failed = follow_up.event_rows[: np.searchsorted(follow_up.event_times, time, side="right")]
        error[failed, follow_up.event[failed] - 1] -= 1
        scores[..., column] = estimates.mean(np.square(error, out=error), time)
    return scores


def integrated(scores: np.ndarray, times: np.ndarray) -> np.ndarray:
    """The mean over time of scores (..., H), by the trapezium rule."""
    return np.trapezoid(scores, times) / (times[-1] - times[0])
