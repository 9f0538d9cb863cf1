"""Trials on Ray Tune: Optuna proposes settings, and ASHA stops the unpromising."""

import math
import os
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import redirect_stdout
from io import StringIO
from types import SimpleNamespace
from typing import Any
from urllib.parse import quote, unquote

import numpy as np
import optuna
from ray import tune
from ray.tune.schedulers import ASHAScheduler
from ray.tune.search.optuna import OptunaSearch

from mnn_models.model import Choice, Range, SearchSpace
from rayjobs.ray.runtime import GPU_SHARE, Runtime
from rayjobs.train.checkpoints import arrays_of, checkpoint_of
from rayjobs.tune.trials import RUNGS, SearchProblem, Trial
from registry_io import files

RESTARTS = 2
RANDOM_PROPOSALS = 6  # before Optuna starts to model the loss
DEFAULTS = {"the defaults": True}  # stands for no choice: Ray takes an empty configuration for no trial
GOAL = {"metric": "loss", "mode": "min"}
LOSSES = "trial.losses"  # joins the fit's arrays in a checkpoint


def search(
    problem: SearchProblem,
    space: SearchSpace,
    earlier: Sequence[Trial],
    count: int,
    record: Callable[[Trial], None],
    scratch: str,
    runtime: Runtime,
) -> None:
    """Run `count` trials after the `earlier` ones, and `record` each as it ends.

    A resumed search is a new experiment: Ray's own snapshots are periodic, so after a kill they would lack
    trials that had ended. Optuna and ASHA are told the earlier results.
    """
    runtime.quieten("ray.tune", "ray.air", "ray.train", "optuna")
    os.environ["TUNE_DISABLE_SIGINT_HANDLER"] = "1"  # with it, Ctrl-C returns as if the search had ended
    os.environ["TUNE_DISABLE_AUTO_CALLBACK_LOGGERS"] = "1"

    def trial(config: Mapping[str, Any]) -> None:
        _climb(problem, config)  # an actor keeps this closure, and so the rows, from one trial to the next

    storage, inner = files.resolve(scratch)
    resources = {"CPU": 1, "GPU": GPU_SHARE if problem.device == "cuda" else 0}
    with redirect_stdout(sys.stderr if runtime.verbose else StringIO()):
        tune.Tuner(
            tune.with_resources(trial, resources),
            tune_config=tune.TuneConfig(
                search_alg=_DefaultsThenOptuna(space, earlier, problem.seed),
                scheduler=_AshaSparingDefaults(earlier),
                num_samples=count,
                reuse_actors=True,
                trial_dirname_creator=lambda trial: trial.trial_id,  # by default, made of the causes' names
            ),
            run_config=tune.RunConfig(
                name="ray-tune",
                storage_path=inner,
                storage_filesystem=storage,
                verbose=int(runtime.verbose),
                callbacks=[_Recorder(record)],
                failure_config=tune.FailureConfig(max_failures=RESTARTS),
            ),
        ).fit()


def _climb(problem: SearchProblem, config: Mapping[str, Any]) -> None:
    """One trial, rung by rung until ASHA stops it. After a crash it carries on from its last checkpoint."""
    state = arrays_of(tune.get_checkpoint())
    trial = Trial(chosen=_chosen(config), losses=state.pop(LOSSES).tolist() if state else [])
    for rung in RUNGS[len(trial.losses) :]:
        trial, state = problem.promote(trial, state or None)
        result = {"rung": rung, "loss": math.nan if trial.failure else trial.losses[-1]}
        with checkpoint_of({**(state or {}), LOSSES: np.array(trial.losses)}, tune.Checkpoint) as checkpoint:
            tune.report(result | {"record": trial.model_dump_json()}, checkpoint=checkpoint)
        if trial.failure:
            return


def _chosen(config: Mapping[str, Any]) -> dict[str, Any]:
    return {} if config == DEFAULTS else {unquote(name): value for name, value in config.items()}


def _for_ray(by_name: Mapping[str, Any]) -> dict[str, Any]:
    """Ray takes a slash in a name, as a cause may have, for nesting."""
    return {quote(name, safe=""): value for name, value in by_name.items()}


def _distribution(space: Choice | Range) -> optuna.distributions.BaseDistribution:
    if isinstance(space, Choice):
        return optuna.distributions.CategoricalDistribution(space.options)
    if isinstance(space.low, int) and isinstance(space.high, int):
        return optuna.distributions.IntDistribution(space.low, space.high, log=space.log)
    return optuna.distributions.FloatDistribution(space.low, space.high, log=space.log)


class _DefaultsThenOptuna(OptunaSearch):
    """The defaults bypass Optuna, since one that is chosen from the data has no place in the space."""

    def __init__(self, space: SearchSpace, earlier: Sequence[Trial], seed: int) -> None:
        # A new seed on resuming, or the first proposals would come again.
        sampler = optuna.samplers.TPESampler(n_startup_trials=RANDOM_PROPOSALS, seed=seed + len(earlier))
        distributions = {name: _distribution(each) for name, each in space.items()}
        super().__init__(_for_ray(distributions), sampler=sampler, **GOAL)
        self.defaults_due = all(trial.chosen for trial in earlier)
        self.defaults_id: str | None = None
        for trial in earlier:
            if trial.chosen and not trial.failure:
                self.add_evaluated_point(_for_ray(trial.chosen), trial.losses[-1])

    def suggest(self, trial_id: str) -> dict[str, Any] | None:
        if not self.defaults_due:
            return super().suggest(trial_id)
        self.defaults_due, self.defaults_id = False, trial_id
        return dict(DEFAULTS)

    def on_trial_result(self, trial_id: str, result: dict[str, Any]) -> None:
        """Optuna prunes nothing here, so it needs no results along the way."""

    def on_trial_complete(self, trial_id: str, result: dict | None = None, error: bool = False) -> None:
        if trial_id != self.defaults_id:
            failed = error or result is None or math.isnan(result["loss"])
            super().on_trial_complete(trial_id, None if failed else result, failed)


class _AshaSparingDefaults(ASHAScheduler):
    """The defaults always run to the end, so that no winner is worse than they are."""

    def __init__(self, earlier: Sequence[Trial]) -> None:
        factor = RUNGS[1] // RUNGS[0]
        super().__init__("rung", grace_period=RUNGS[0], max_t=RUNGS[-1], reduction_factor=factor, **GOAL)
        for index, trial in enumerate(earlier):
            ended = SimpleNamespace(trial_id=f"earlier-{index}")
            self.on_trial_add(None, ended)
            for rung, loss in zip(RUNGS, trial.losses, strict=False):
                super().on_trial_result(None, ended, {"rung": rung, "loss": loss})

    def on_trial_result(self, tune_controller: Any, trial: Any, result: dict[str, Any]) -> str:
        if math.isnan(result["loss"]):
            return self.STOP
        action = super().on_trial_result(tune_controller, trial, result)
        return self.CONTINUE if trial.config == DEFAULTS else action


class _Recorder(tune.Callback):
    def __init__(self, record: Callable[[Trial], None]) -> None:
        self.record = record

    def __getstate__(self) -> dict[str, Any]:
        """Tune pickles its callbacks for a restore that we never use, and `record` holds a progress bar."""
        return {}

    def on_trial_complete(self, iteration: int, trials: list, trial: Any, **info: Any) -> None:
        self.record(Trial.model_validate_json(trial.last_result["record"]))

    def on_trial_error(self, iteration: int, trials: list, trial: Any, **info: Any) -> None:
        failure = f"It crashed {RESTARTS + 1} times; --verbose shows why."
        self.record(Trial(chosen=_chosen(trial.config), failure=failure))
