"""The survival peers, each behind a function that fits it and returns its predictor. Needs the extra `peers`.

A predictor takes features and times (H,), and returns survival (n, H).
"""

import tempfile
from functools import partial
from itertools import product
from unittest.mock import patch

import numpy as np
import torch
from torch import nn

WARM_UP = 0.05


def split(frame):
    features = frame.drop(columns=["time", "event"]).to_numpy(np.float32)
    return features, frame["time"].to_numpy(np.float32), frame["event"].to_numpy()


class Gated(nn.Module):
    def forward(self, units):
        gates, values = units.chunk(2, dim=1)
        return gates.tanh() * values


def network(inputs, outputs, width, gated):
    """The shape of our hidden path, with its activation or the usual one."""
    activation, passed = (Gated(), width // 2) if gated else (nn.SiLU(), width)
    return nn.Sequential(
        nn.Linear(inputs, width), activation, nn.Linear(passed, width), activation, nn.Linear(passed, outputs)
    )


def train(model, features, target, *, steps, batch_size, learning_rate, decay):
    """pycox's own loop, with our warm-up and cosine schedule, which suit it far better than a fixed rate."""
    import torchtuples

    batches = -(-len(features) // batch_size)
    epochs = max(1, round(steps / batches))
    count = np.arange(1, epochs * batches + 1)
    rates = np.minimum(1, count / (WARM_UP * len(count))) * (1 + np.cos(np.pi * (count - 1) / len(count))) / 2
    optimiser = torch.optim.Adam(model.net.parameters(), weight_decay=2 * decay / len(features))
    remaining = iter(learning_rate * rates)

    class Schedule(torchtuples.callbacks.Callback):
        def before_step(self):
            optimiser.param_groups[0]["lr"] = next(remaining)

    model.optimizer = optimiser
    model.fit(features, target, batch_size, epochs, [Schedule()], verbose=False)


def fit_pchazard(
    frame, seed, *, intervals=20, scheme="equidistant", width=32, gated=False, stock=False, **training
):
    """One hazard for all causes, which is all that survival needs, and less than we fit.

    With `stock`, pycox works out survival too, and only at its own cuts, whichever times are asked for.
    """
    from pycox.models import PCHazard

    torch.manual_seed(seed)
    features, time, event = split(frame)
    labels = PCHazard.label_transform(intervals, scheme=scheme)
    target = labels.fit_transform(time, (event > 0).astype(np.float32))
    cuts = labels.cuts.astype(np.float32)
    net = network(features.shape[1], labels.out_features, width, gated)
    nn.init.constant_(net[-1].bias, np.log(np.mean(event > 0) / intervals))
    model = PCHazard(net, duration_index=cuts)
    train(model, features, target, **training)
    if stock:
        return lambda rows, times: model.predict_surv(rows.to_numpy(np.float32))
    return partial(_interpolated, model)


def fit_plain_pchazard(frame, seed):
    """It has no defaults, so this is the recipe of pycox's examples, which stops early on a fifth of rows."""
    import torchtuples
    from pycox.models import PCHazard

    torch.manual_seed(seed)
    features, time, event = split(frame)
    labels, held = PCHazard.label_transform(10), len(frame) // 5
    target = labels.fit_transform(time, (event > 0).astype(np.float32))
    net = torchtuples.practical.MLPVanilla(features.shape[1], [32, 32], labels.out_features, True, 0.1)
    model = PCHazard(net, torchtuples.optim.Adam(0.01), duration_index=labels.cuts)
    with tempfile.TemporaryDirectory() as folder:
        stopping = torchtuples.callbacks.EarlyStopping(file_path=f"{folder}/best.pt")
        parts = slice(held, None), slice(held)
        training, validation = ((features[rows], tuple(each[rows] for each in target)) for rows in parts)
        model.fit(*training, 256, 100, [stopping], verbose=False, val_data=validation)
    return partial(_interpolated, model)


def _interpolated(model, rows, times):
    cuts = model.duration_index
    at_cuts = model.predict_hazard(rows.to_numpy(np.float32), batch_size=8192, numpy=False)[:, 1:]
    passed = ((np.asarray(times) - cuts[:-1, None]) / np.diff(cuts)[:, None]).clip(0, 1)
    return (at_cuts @ torch.tensor(passed, dtype=torch.float32)).neg_().exp_().numpy()


def fit_deephit(frame, seed, *, intervals=20, width=32, gated=False, **training):
    """Without the ranking loss, which only worsens calibration.

    pycox would compute it even at a weight of zero, so its likelihood is trained in a plain model.
    """
    import torchtuples
    from pycox.models import DeepHit
    from pycox.models.loss import nll_pmf_cr

    torch.manual_seed(seed)
    features, time, event = split(frame)
    causes, cuts = int(event.max()), np.linspace(0, time.max(), intervals + 1)
    period = (np.searchsorted(cuts, time) - 1).clip(0)
    net = nn.Sequential(
        network(features.shape[1], causes * intervals, width, gated), nn.Unflatten(1, (causes, intervals))
    )
    nn.init.constant_(net[0][-1].bias, -np.log(causes * intervals))
    train(torchtuples.Model(net, nll_pmf_cr), features, (period, event), **training)
    model = DeepHit(net)

    def survival(rows, times):
        mass = model.predict_pmf(rows.to_numpy(np.float32)).sum(0).T
        return 1 - mass @ ((np.asarray(times) - cuts[:-1, None]) / np.diff(cuts)[:, None]).clip(0, 1)

    return survival


def fit_survival_boost(frame, seed, **settings):
    """Its bins ignore the weights, as under scikit-learn 1.6. Under 1.9 they would take most of its time."""
    from hazardous import SurvivalBoost
    from sklearn.ensemble._hist_gradient_boosting.binning import _BinMapper

    outcomes = frame[["event", "time"]].rename(columns={"time": "duration"})
    model = SurvivalBoost(show_progressbar=False, random_state=seed, **settings)
    with patch.object(_BinMapper, "fit_transform", lambda bins, rows, **_: bins.fit(rows).transform(rows)):
        model.fit(frame.drop(columns=["time", "event"]), outcomes)
    return lambda rows, times: model.predict_cumulative_incidence(rows, times)[:, 0]


def fit_forest(frame, seed, *, steps=40, **settings):
    """scikit-survival's, for all causes as one. Times are rounded up to steps, which makes it quick."""
    from sksurv.ensemble import RandomSurvivalForest
    from sksurv.util import Surv

    features, time, event = split(frame)
    cuts = np.linspace(0, time.max(), steps + 1)
    # Those censored within a step were at risk for half of it on average, so half of them are kept in it.
    ended = np.where(event > 0, np.ceil(time / cuts[1]), np.round(time / cuts[1])).clip(0, steps)
    model = RandomSurvivalForest(random_state=seed, **settings)
    model.fit(features, Surv.from_arrays(event > 0, ended + 1))

    def survival(rows, times):
        at_steps = model.predict_survival_function(rows.to_numpy(np.float32), return_array=True)
        passed = np.searchsorted(model.unique_times_, np.arange(steps + 1) + 1, side="right")
        at_cuts = np.c_[np.ones(len(rows)), at_steps][:, passed]
        return at_cuts @ np.array([np.interp(times, cuts, hat) for hat in np.eye(steps + 1)])

    return survival


def points(grid):
    """Every combination of the settings in a grid."""
    return [dict(zip(grid, values, strict=True)) for values in product(*grid.values())]
