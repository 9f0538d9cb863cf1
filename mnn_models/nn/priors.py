"""What is expected of each weight before any data: its usual scale, and what may move that scale.

The log of a scale is a sum of learned effects: one for each input, path, hidden unit and cause, for change
over time, and for their pairs. Inputs are standardised and outputs are logs, so no number here has a unit.
"""

from math import log
from typing import NamedTuple

import numpy as np

from mnn_models.nn.network import Outputs

# Usual scales of weights.
LEVEL, LEVEL_OVER_TIME, SLOPE, SPLINE, READOUT, BIAS = 1.0, 0.2, 0.2, 0.1, 0.05, 0.5
SHARED_BEND, OWN_BEND = 0.5, 0.3
SLOWEST_CHANGE = 0.3  # as a share of the part of an effect that is constant over time

# Standard deviations of the effects on a log scale.
BY_PATH = BY_HIDDEN_INPUT = 1.5
BY_CAUSE = 0.6
BY_CHANGE = 0.7
BY_CAUSE_AND_CHANGE = 0.4
BY_FREQUENCY = 0.3
SLIGHT = 0.5  # other effects have this, or 1

# From this many levels, each has a scale of its own, so that many ordinary ones do not pull in an odd one.
MANY_LEVELS = 5
LEVEL_MODES = 2  # of a coded level's effect: a constant, and the slowest change over time
NO_INPUTS = np.zeros(0)


class WeightPrior(NamedTuple):
    """Of one weight matrix: log scale = base + output_design @ effects @ input_design.

    Effects are standard normal beforehand, so a design's entries say how far each may move a scale.
    """

    base: np.ndarray  # (outputs, inputs)
    output_design: np.ndarray  # (outputs, A)
    input_design: np.ndarray  # (B, inputs)
    odd_inputs: np.ndarray = NO_INPUTS  # (inputs,) 1 for those that may widen their own scale, in each group


def direct_priors(
    owners: np.ndarray, spline_columns: np.ndarray, outputs: Outputs, terms: int
) -> dict[str, WeightPrior]:
    """Of the path that passes no hidden layer. Its inputs are the D columns, then their spline terms."""
    is_term = np.arange(len(owners) + terms * len(spline_columns)) >= len(owners)
    log_order = np.log(np.r_[np.ones(len(owners)), np.tile(np.arange(1, terms + 1), len(spline_columns))])
    owned = _indicators(np.r_[owners, owners[spline_columns].repeat(terms)])
    priors = {}
    if count := is_term.sum():
        design = np.vstack([np.ones(len(is_term)), SLIGHT * log_order, SLIGHT * owned])[:, is_term]
        for name, rows, scale in (
            ("shared_bend", 1, SHARED_BEND),
            ("own_bend", len(outputs.start), OWN_BEND),
        ):
            priors[name] = WeightPrior(np.full((rows, count), log(scale)), np.ones((rows, 1)), design)

    mode_base, mode_design = _mode_prior(outputs)
    offset = np.where(mode_base == 0, LEVEL, LEVEL_OVER_TIME) * (1 if outputs.offsets else 1e-9)
    base = mode_base[:, None] + np.log(np.where(is_term, SPLINE, SLOPE))
    design = np.vstack([BY_PATH * ~is_term, BY_PATH * is_term, SLIGHT * log_order, owned, owned * is_term])
    is_level = np.r_[np.bincount(owners)[owners] >= MANY_LEVELS, np.zeros(count)]
    return priors | {
        "offset": _fixed(np.log(offset)[:, None]),
        "direct": WeightPrior(
            base, mode_design, design[design.any(axis=1)], is_level if is_level.any() else NO_INPUTS
        ),
    }


def level_prior(levels: tuple[int, ...], outputs: Outputs) -> WeightPrior:
    """Of the effects of the coded levels, in the `level_modes` of each group."""
    kept = level_modes(outputs)
    mode_base, mode_design = _mode_prior(outputs)
    base = mode_base[kept, None] + np.full(sum(levels), log(SLOPE))
    columns = _indicators(np.arange(len(levels)).repeat(levels))
    return WeightPrior(base, mode_design[kept], BY_PATH * columns, np.ones(sum(levels)))


def level_modes(outputs: Outputs) -> np.ndarray:
    """Which of the J * K modes a coded level has. More would make thousands of levels slow to train."""
    groups, size = outputs.start.shape
    return np.flatnonzero(np.tile(np.arange(size), groups) < LEVEL_MODES)


def hidden_priors(owners: np.ndarray, outputs: Outputs, layers: int, pairs: int) -> dict[str, WeightPrior]:
    priors, sources, width = {}, _indicators(owners), 2 * pairs
    units = np.c_[np.ones(width), SLIGHT * np.eye(width)]
    for layer in range(layers):
        count = sources.shape[1]
        design = np.vstack([np.full(count, SLIGHT), BY_HIDDEN_INPUT * sources])
        priors[f"weight{layer}"] = WeightPrior(np.full((width, count), -0.5 * log(count)), units, design)
        priors[f"bias{layer}"] = _fixed(np.full((width, 1), log(BIAS)))
        sources = np.eye(pairs)
    mode_base, mode_design = _mode_prior(outputs)
    design = np.vstack([np.full(pairs, BY_PATH), np.eye(pairs)])
    return priors | {
        "readout": WeightPrior(mode_base[:, None] + np.full(pairs, log(READOUT)), mode_design, design)
    }


def _mode_prior(outputs: Outputs) -> tuple[np.ndarray, np.ndarray]:
    """Base (J * K,) and design (J * K, A) of the modes. An effect starts out as a random walk over time."""
    groups, size = outputs.start.shape
    frequency = np.tile(np.arange(size), groups)
    changes, log_frequency = frequency > 0, np.log(np.maximum(frequency, 1))
    cause = _indicators(np.arange(groups).repeat(size))
    design = [
        np.ones(groups * size),
        BY_CAUSE * cause,
        BY_CHANGE * changes,
        BY_CAUSE_AND_CHANGE * cause * changes,
        BY_FREQUENCY * log_frequency,
    ]
    return changes * log(SLOWEST_CHANGE) - log_frequency, np.vstack(design).T


def _fixed(base: np.ndarray) -> WeightPrior:
    return WeightPrior(base, np.zeros((base.shape[0], 0)), np.zeros((0, base.shape[1])))


def _indicators(labels: np.ndarray) -> np.ndarray:
    """(distinct labels, len(labels))"""
    return (np.unique(labels)[:, None] == labels).astype(np.float64)
