"""The survival peers, each behind a function that fits it and returns its predictor. Needs the extra `peers`.

A predictor takes features and times (H,), and returns survival (n, H).
"""

import numpy as np
import torch
from torch import nn

WARM_UP = 0.05


def split(frame):
    features = frame.drop(columns=["time", "event"]).to_numpy(np.float32)
    return features, frame["time"].to_numpy(np.float32), frame["event"].to_numpy()


def network(inputs, outputs, width):
    """The shape of our hidden path."""
    return nn.Sequential(
        nn.Linear(inputs, width), nn.SiLU(), nn.Linear(width, width), nn.SiLU(), nn.Linear(width, outputs)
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


def fit_pchazard(frame, seed, *, intervals=20, scheme="equidistant", width=32, stock=False, **training):
    """One hazard for all causes, which is all that survival needs, and less than we fit.

    With `stock`, pycox works out survival too, and only at its own cuts, whichever times are asked for.
    """
    from pycox.models import PCHazard

    torch.manual_seed(seed)
    features, time, event = split(frame)
    labels = PCHazard.label_transform(intervals, scheme=scheme)
    target = labels.fit_transform(time, (event > 0).astype(np.float32))
    cuts = labels.cuts.astype(np.float32)
    net = network(features.shape[1], labels.out_features, width)
    nn.init.constant_(net[-1].bias, np.log(np.mean(event > 0) / intervals))
    model = PCHazard(net, duration_index=cuts)
    train(model, features, target, **training)

    def survival(rows, times):
        if stock:
            return model.predict_surv(rows.to_numpy(np.float32))
        at_cuts = model.predict_hazard(rows.to_numpy(np.float32), batch_size=8192, numpy=False)[:, 1:]
        passed = ((np.asarray(times) - cuts[:-1, None]) / np.diff(cuts)[:, None]).clip(0, 1)
        return (at_cuts @ torch.tensor(passed, dtype=torch.float32)).neg_().exp_().numpy()

    return survival


def fit_deephit(frame, seed, *, intervals=20, width=32, **training):
    """Without the ranking loss's weight, which only worsens calibration. pycox computes it all the same."""
    from pycox.models import DeepHit

    torch.manual_seed(seed)
    features, time, event = split(frame)
    causes, cuts = int(event.max()), np.linspace(0, time.max(), intervals + 1)
    period = (np.searchsorted(cuts, time) - 1).clip(0)
    net = nn.Sequential(
        network(features.shape[1], causes * intervals, width), nn.Unflatten(1, (causes, intervals))
    )
    nn.init.constant_(net[0][-1].bias, -np.log(causes * intervals))
    model = DeepHit(net, alpha=1.0)
    train(model, features, (period, event), **training)

    def survival(rows, times):
        mass = model.predict_pmf(rows.to_numpy(np.float32)).sum(0).T
        return 1 - mass @ ((np.asarray(times) - cuts[:-1, None]) / np.diff(cuts)[:, None]).clip(0, 1)

    return survival


def fit_survival_boost(frame, seed):
    from hazardous import SurvivalBoost

    outcomes = frame[["event", "time"]].rename(columns={"time": "duration"})
    model = SurvivalBoost(show_progressbar=False, random_state=seed)
    model.fit(frame.drop(columns=["time", "event"]), outcomes)
    return lambda rows, times: model.predict_cumulative_incidence(rows, times)[:, 0]
