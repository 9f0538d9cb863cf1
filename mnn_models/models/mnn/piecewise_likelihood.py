"""The full likelihood where each hazard is a sum of exp(psi_k) times a step or a hat, as by default.

Then all causes can go at once, an event needs only the two functions round it, and the gradient is the
forward pass's own terms. The general form gives the same values, more slowly.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from mnn_models.curves.event_times import Outcomes
from mnn_models.curves.forms import Separable, Shape, bounded_exp
from mnn_models.models.mnn.base import FLOAT64, tabulate
from mnn_models.nn.training import Objective


def is_piecewise(shape: Shape) -> bool:
    return shape.basis == "constant" or (shape.basis, shape.placement) == ("linear", "inner")


def piecewise_likelihood(shapes: Sequence[Shape], outcomes: Outcomes, weights: np.ndarray) -> Objective:
    """With weights (n, J or 1)."""
    rows, most = len(outcomes.time), max(shape.size for shape in shapes)
    forms = [shape.separable(FLOAT64) for shape in shapes]
    weights = np.broadcast_to(weights, (rows, len(shapes)))
    places, values = np.zeros((rows, 2), np.int32), np.ones((rows, 2), np.float32)
    event_weight = np.zeros(rows, np.float32)
    for cause, form in enumerate(forms):
        own = np.flatnonzero(outcomes.event == cause + 1)
        if len(own):
            found = tabulate(partial(_largest_two, form), outcomes.time[own])
            values[own], places[own] = found[:, :2], found[:, 2:] + cause * most
            event_weight[own] = weights[own, cause]
    late = bool(outcomes.entry.any())

    def exposures(time: Tensor, entry: Tensor, weight: Tensor) -> Tensor:
        table = torch.zeros(len(time), len(forms), most)
        for cause, form in enumerate(forms):
            own = form.exposure(time, entry if late else None)
            table[:, cause, : own.shape[1]] = own * weight[:, cause, None]
        return table.flatten(1)

    exposure = tabulate(exposures, outcomes.time, outcomes.entry, weights)
    return Objective(_Loss.apply, [exposure, places, values, event_weight])


def _largest_two(form: Separable, times: Tensor) -> Tensor:
    """(n, 4) the values of the two functions that may be above zero at each time, then their numbers."""
    values, places = torch.nn.functional.pad(form.basis.values(times), (0, 1), value=-1.0).topk(2)
    return torch.cat([values.clamp(min=0), places.clamp(max=form.basis.size - 1)], dim=1)


class _Loss(torch.autograd.Function):
    """(M, B) from psi (M, J, K, B), weighted exposures (B, J * K), and each event's functions and weight."""

    @staticmethod
    def forward(
        context: Any, psi: Tensor, exposure: Tensor, places: Tensor, values: Tensor, weight: Tensor
    ) -> Tensor:
        terms = bounded_exp(psi.flatten(1, 2), psi.dtype)
        index = places.T.long().expand(len(psi), -1, -1)
        at_event = terms.gather(1, index) * values.T
        hazard = at_event.sum(1).clamp_(min=1e-20)
        expected = terms.mul_(exposure.T.contiguous())
        loss = expected.sum(1) - weight * hazard.log()
        gradient = expected.scatter_add_(1, index, at_event * (-weight / hazard)[:, None])
        context.save_for_backward(gradient.view(psi.shape))
        return loss

    @staticmethod
    def backward(context: Any, of_loss: Tensor) -> tuple[Tensor, None, None, None, None]:
        return context.saved_tensors[0].mul_(of_loss[:, None, None]), None, None, None, None
