import pytest

from rayjobs.reports.findings import training_data_caution, verdict
from rayjobs.reports.survival import _cause_in_words


def compared(upper_limits, evaluated_on="other data"):
    """Model a has the lowest loss. These are the upper limits of its paired differences from the others."""
    gaps = {name: {"value": -0.1, "lower": -0.2, "upper": upper} for name, upper in upper_limits.items()}
    models = [{"name": name, "loss": {"value": 0.6}, "evaluated_on": evaluated_on} for name in gaps]
    models.append({"name": "a", "loss": {"value": 0.5}, "loss_minus": gaps, "evaluated_on": "other data"})
    return {"family": "screening", "models": models}


def sentence(metrics):
    return " ".join(verdict(metrics, metrics["models"], "loss", "loss"))


def test_a_winner_beats_every_rival():
    assert "Model a predicts best" in sentence(compared({"b": -0.01, "c": -0.001}))


@pytest.mark.parametrize("upper", [0.0, 0.01, None])
def test_one_unbeaten_rival_means_no_winner(upper):
    said = sentence(compared({"b": -0.01, "c": upper}))
    assert "best" not in said
    assert said.endswith("cannot tell it apart from c.")


@pytest.mark.parametrize("seen", ["training data", "probably training data"])
def test_training_data_name_no_winner(seen):
    metrics = compared({"b": -0.01}, seen)
    assert "best" not in sentence(metrics)
    assert "b was trained on" in training_data_caution(metrics)[0]


def test_a_model_alone_wins_nothing():
    assert sentence(compared({})) == "The loss of a is 0.5000; lower is better."


@pytest.mark.parametrize(("risk", "reading"), [(0.210, "below"), (0.212, "in line with"), (0.233, "above")])
def test_calibration_in_words_agrees_with_the_interval_quoted(risk, reading):
    figures = {
        "predicted": {"value": risk},
        "observed": {"value": 0.221, "lower": 0.211, "upper": 0.232},
        "observed_over_predicted": {"value": 1.04, "lower": 1.001, "upper": 1.09},
        "concordance": None,
    }
    horizon = {"horizon": 9, "causes": {"death": figures}}
    assert f", {reading} the observed" in _cause_in_words(
        {"time_unit": None}, {"name": "a"}, horizon, "death"
    )
