"""Regularisation learned from the data, by variational Bayes with a hierarchical prior.

Each weight is scale * (mean + spread * noise), against a prior of scale * noise. The log of a scale is a sum of
learned effects: one for each input, path, hidden unit and cause, for change over time, and for their pairs.
Minimising the loss plus the divergence from the prior shrinks whatever the data do not support, so an idle
input fades, an effect becomes linear, or a hazard ratio constant, with no rows held out.
"""

from dataclasses import dataclass, replace
from math import log, prod

import numpy as np
import torch
from torch import Tensor

from mnn_models.network import Network, Outputs, cosine_modes
from mnn_models.network_settings import NetworkSettings
from mnn_models.splines import spline_tables

K = dict(lin=0.2, smooth=0.1, read=0.05, vary=0.3, decay=1.0, s0=0.1, lr_s=2.0, lr_h=1.0, path=1.5, owner=1.0, bend=1.0, unit=1.0,
  cause=0.6, cvary=0.7, cv=0.4, cdec=0.3, freq=0.0, w0=1.0, w1=1.0, inp=1.5, hunit=0.5, init=1.0, warm=0.0, b2=0.99,
 cold=1.0, shape=0.5, shape_j=0.3, term=0.0, coldall=1.0)


@dataclass(frozen=True)
class Block:
    """The prior of one weight matrix: log scale = base + output_traits @ effects @ input_traits.

    Effects are standard normal beforehand, so the size of a trait says how far it is expected to move a scale.
    """

    base: Tensor  # (outputs, inputs)
    output_traits: Tensor  # (outputs, A)
    input_traits: Tensor  # (B, inputs)

    @property
    def effects_shape(self) -> tuple[int, int]:
        return self.output_traits.shape[1], self.input_traits.shape[0]

    def log_scale(self, effects: Tensor) -> Tensor:
        """(M, outputs * inputs) from effects (M, A * B)."""
        if not effects.shape[1]:
            return self.base.flatten().expand(len(effects), -1)
        shift = self.output_traits @ (effects.unflatten(1, self.effects_shape) @ self.input_traits)
        return (self.base + shift).flatten(1)


class Posterior:
    """Maps parameters (M, size) to networks. A member's row is its means, its log spreads, and its effects."""

    def __init__(
        self, inputs: np.ndarray, owners: np.ndarray, outputs: Outputs, settings: NetworkSettings, device: str
    ) -> None:
        def tensor(array: np.ndarray) -> Tensor:
            return torch.tensor(array, dtype=torch.float32, device=device)

        groups, size = outputs.start.shape
        columns, tables = spline_tables(inputs, settings.smooth_terms)
        self.template = Network({}, torch.tensor(columns, device=device), tensor(tables), groups)
        self.start = tensor(outputs.start.reshape(-1, 1))
        modes = [cosine_modes(size)] * groups if outputs.modes is None else outputs.modes
        self.modes = torch.block_diag(*map(tensor, modes))

        priors = _output_priors(owners, columns, outputs, settings)
        if settings.layers and len(owners):
            priors |= _hidden_priors(owners, outputs, settings)
        self.columns = torch.tensor(columns, device=device).repeat_interleave(settings.smooth_terms)
        self.blocks = {name: Block(*map(tensor, prior)) for name, prior in priors.items()}
        self.weight_counts = [block.base.numel() for block in self.blocks.values()]
        self.effect_counts = [prod(block.effects_shape) for block in self.blocks.values()]
        self.weight_count = sum(self.weight_counts)
        self.cold = torch.cat([torch.full((n,), K["coldall"] if name in ("offset", "direct", "shape", "shape_j") else K["cold"]) for name, n in zip(self.blocks, self.weight_counts)])
        self.parts = [self.weight_count, self.weight_count, sum(self.effect_counts)]

    def initial(self, members: int, seed: int) -> Tensor:
        """(members, size) on the CPU. The outputs start where the inputs have no effect."""
        generator = torch.Generator().manual_seed(seed)
        means = [
            torch.randn(members, count, generator=generator) * K["init"] * name.startswith(("weight", "bias"))
            for name, count in zip(self.blocks, self.weight_counts, strict=True)
        ]
        log_spreads = torch.full((members, self.weight_count), log(K["s0"]))
        return torch.cat([*means, log_spreads, torch.zeros(members, self.parts[2])], dim=1)

    def step_sizes(self) -> Tensor:
        """(size,) multiples of the learning rate."""
        return torch.tensor([1.0, K["lr_s"], K["lr_h"]]).repeat_interleave(torch.tensor(self.parts))

    def sample(self, parameters: Tensor, noise: Tensor) -> tuple[Network, Tensor]:
        """The network at noise (M, weight_count), and each member's divergence from the prior (M,).

        Noise of zero gives the posterior mean.
        """
        mean, log_spread, effects = parameters.split(self.parts, dim=1)
        spread = log_spread.exp()
        pieces = zip(self.blocks.values(), effects.split(self.effect_counts, dim=1), strict=True)
        scale = torch.cat([block.log_scale(piece) for block, piece in pieces], dim=1).exp()
        flat = (scale * torch.addcmul(mean, spread, noise * self.cold)).split(self.weight_counts, dim=1)

        weights = {}
        for (name, block), values in zip(self.blocks.items(), flat, strict=True):
            matrix = values.unflatten(1, block.base.shape)
            weights[name] = self.modes @ matrix if name in TO_OUTPUTS else matrix
        if "shape" in weights:
            shape = weights.pop("shape") + weights.pop("shape_j")
            slopes = weights["direct"].index_select(2, self.columns).unflatten(1, (shape.shape[1], -1))
            bent = (slopes * shape[:, :, None]).flatten(1, 2)
            weights["direct"] = weights["direct"] + torch.nn.functional.pad(bent, (weights["direct"].shape[2] - bent.shape[2], 0))
        weights["offset"] = weights["offset"] + self.start
        squares = torch.cat([mean, spread, effects], dim=1).square().sum(1)
        return replace(self.template, weights=weights), (squares - self.weight_count) / 2 - log_spread.sum(1)


TO_OUTPUTS = ("offset", "direct", "readout")  # these are learned mode by mode
Prior = tuple[np.ndarray, np.ndarray, np.ndarray]  # the fields of a Block


def _output_priors(
    owners: np.ndarray, spline_columns: np.ndarray, outputs: Outputs, settings: NetworkSettings
) -> dict[str, Prior]:
    mode_base, mode_traits = _mode_prior(outputs)
    terms = settings.smooth_terms
    bends = np.r_[np.zeros(len(owners)), np.ones(terms * len(spline_columns))]
    order = np.r_[np.ones(len(owners)), np.tile(np.arange(1, terms + 1), len(spline_columns))]
    owned = _indicators(np.r_[owners, owners[spline_columns].repeat(terms)])
    traits = np.vstack(
        [K["path"] * (1 - bends), K["path"] * bends, 0.5 * np.log(order), K["owner"] * owned, K["bend"] * owned * bends]
    )
    base = np.log(np.where(bends, K["smooth"], K["lin"]))
    offset = np.where(mode_base == 0, 1.0, 0.2) if outputs.offsets else np.full(len(mode_base), 1e-9)
    if K["term"]: traits = np.vstack([traits, K["term"] * _indicators(order) * bends])
    extra = {}
    if K["shape"] and len(spline_columns):
        b = bends > 0
        st = np.vstack([np.ones(b.sum()), 0.5 * np.log(order[b]), 0.5 * owned[:, b], K["term"] * _indicators(order[b])])
        extra = {"shape": (np.full((1, b.sum()), log(K["shape"])), np.ones((1, 1)), st),
                 "shape_j": (np.full((len(outputs.start), b.sum()), log(K["shape_j"])), np.ones((len(outputs.start), 1)), st)}
    return extra | {
        "offset": _fixed(np.log(offset)[:, None]),
        "direct": (mode_base[:, None] + base, mode_traits, traits[traits.any(axis=1)]),
    }


def _hidden_priors(owners: np.ndarray, outputs: Outputs, settings: NetworkSettings) -> dict[str, Prior]:
    width = settings.width
    priors = {}
    sources = _indicators(owners)
    for layer in range(settings.layers):
        base = np.full((width, sources.shape[1]), log(K["w1" if layer else "w0"]) - 0.5 * log(sources.shape[1]))
        units = np.c_[np.ones(width), K["hunit"] * np.eye(width)] if K["hunit"] else np.ones((width, 1))
        priors[f"weight{layer}"] = (base, units, np.vstack([np.full(sources.shape[1], 0.5), K["inp"] * sources]))
        priors[f"bias{layer}"] = _fixed(np.full((width, 1), log(0.5)))
        sources = np.eye(width)
    mode_base, mode_traits = _mode_prior(outputs)
    traits = np.vstack([np.full(width, K["path"]), K["unit"] * np.eye(width)])
    return priors | {"readout": (mode_base[:, None] + np.full(width, log(K["read"])), mode_traits, traits)}


def _mode_prior(outputs: Outputs) -> tuple[np.ndarray, np.ndarray]:
    """Base (J * K,) and traits (J * K, A) of the modes. An effect starts out as a random walk over time."""
    groups, size = outputs.start.shape
    frequency = np.tile(np.arange(size), groups)
    varies, log_frequency = frequency > 0, np.log(np.maximum(frequency, 1))
    group = _indicators(np.arange(groups).repeat(size))
    traits = np.vstack(
        [np.ones(groups * size), K["cause"] * group, K["cvary"] * varies, K["cv"] * group * varies, K["cdec"] * log_frequency]
        + ([K["freq"] * _indicators(frequency)[1:]] if K["freq"] else [])
    )
    return varies * log(K["vary"]) - K["decay"] * log_frequency, traits.T


def _fixed(base: np.ndarray) -> Prior:
    return base, np.zeros((base.shape[0], 0)), np.zeros((0, base.shape[1]))


def _indicators(labels: np.ndarray) -> np.ndarray:
    """(distinct labels, len(labels))"""
    return (np.unique(labels)[:, None] == labels).astype(np.float64)
