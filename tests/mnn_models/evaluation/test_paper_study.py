import json
from dataclasses import replace

from benchmarks.survival_paper import TRUTH, Size, study
from rayjobs.ray.runtime import Runtime

TINY = Size(rows=(300,), seeds=1, efforts=(), hips=6_000, folds=2, repeats=1, months=24)


def saved_folds(out):
    return [json.loads(line)[1] for line in (out / "registry.jsonl").read_text().splitlines()]


def test_the_papers_study_runs_whole_and_its_true_hazards_have_no_error(tmp_path):
    tables = study(TINY, ["cox"], ["rows", "time", "registry"], {}, Runtime(ray=False), tmp_path)

    folds = saved_folds(tmp_path)
    assert [fold["survival"] for fold in folds if fold["kind"] == TRUTH] == [0, 0]
    assert min(fold["survival"] for fold in folds if fold["kind"] == "cox") > 0
    assert "revision by age, RMSE" in tables


def test_a_study_that_is_taken_up_again_fits_only_what_it_lacks(tmp_path):
    def run(size):
        return study(size, ["cox"], ["registry"], {}, Runtime(ray=False), tmp_path), len(
            saved_folds(tmp_path)
        )

    tables, fits = run(TINY)

    assert run(replace(TINY, repeats=2))[1] == 2 * fits
    assert run(TINY) == (tables, 2 * fits)
    assert run(replace(TINY, months=48))[1] == 3 * fits
