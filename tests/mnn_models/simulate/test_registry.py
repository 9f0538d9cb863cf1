import numpy as np
import pandas as pd
import pytest

from mnn_models.simulate import registry


@pytest.fixture(scope="module")
def hips():
    return registry.simulate_registry(100_000, seed=0)


@pytest.mark.parametrize("rows", [1, 2, 1001])
def test_a_seed_fixes_exactly_the_rows_asked_for(rows):
    frame = registry.simulate_registry(rows, seed=3)
    assert len(frame) == rows
    pd.testing.assert_frame_equal(frame, registry.simulate_registry(rows, seed=3))


def test_it_has_the_awkward_parts_of_a_registry(hips):
    assert set(hips["event"]) == {"0", "death", "revision"}
    assert hips["age"].median() == pytest.approx(69, abs=1)
    assert hips["bmi"].isna().mean() == pytest.approx(0.25, abs=0.01)
    assert (hips["time"] == 0).any()
    assert hips["person_id"].value_counts().eq(2).mean() == pytest.approx(0.1, abs=0.01)


def test_a_person_dies_once(hips):
    unrevised = hips[hips["event"] != "revision"].groupby("person_id")
    assert unrevised[["time", "event"]].nunique().eq(1).all().all()


@pytest.mark.parametrize("group", ["age < 60", "age > 80", "bmi > 35", "bearing == 'metal-metal'"])
@pytest.mark.parametrize("until", [0.25, 3.0, 10.0])
def test_events_are_as_many_as_the_true_hazards_expect(hips, group, until):
    rows = hips.query(group)
    grid = until * np.linspace(0, 1, 101) ** 2
    middles = (grid[1:] + grid[:-1]) / 2
    at_risk = rows["time"].to_numpy()[:, None] > middles
    expected = np.einsum("njh,nh->j", np.diff(registry.true_cumulative_hazard(rows, grid)), at_risk)
    seen = [((rows["event"] == cause) & (rows["time"] <= until)).sum() for cause in registry.CAUSES]
    assert (np.abs(seen - expected) < 4 * np.sqrt(expected)).all()


def test_hazards_spike_early_and_the_effect_of_age_on_revision_reverses(hips):
    typical = {"sex": "F", "bmi": 29.0, "asa": "P2", "fixation": "uncemented", "bearing": "metal-poly"}
    young_and_old = pd.DataFrame({"age": [50.0, 80.0], "head_mm": 32.0, **typical})
    times = np.array([0, 0.05, 1, 1.05, 8, 8.05])
    early, settled, late = np.diff(registry.true_cumulative_hazard(young_and_old, times))[..., ::2].T
    assert (early > 1.5 * settled).all()
    assert early[1, 1] > early[1, 0]
    assert late[1, 1] < late[1, 0] / 2
