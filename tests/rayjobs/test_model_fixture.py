"""Models written by earlier releases must keep their scores."""

import tarfile

import pandas as pd
import pytest

from rayjobs.models import KINDS
from registry_io.model_folder import FORMAT_VERSION
from tests.rayjobs.make_model_fixture import FIXTURES, score_command


@pytest.mark.parametrize(
    ("format_version", "change", "fewest"),
    [*((v, "", 14) for v in range(1, FORMAT_VERSION + 1)), (2, "-gated", 7)],
)
def test_a_model_of_every_kind_and_format_scores_as_it_did(mnnray, tmp_path, format_version, change, fewest):
    with tarfile.open(FIXTURES / f"format-{format_version}{change}.tar.gz") as archive:
        archive.extractall(tmp_path, filter="data")
    kinds = [path.stem for path in tmp_path.glob("*.csv")]
    assert len(kinds) >= fewest
    assert {kind.partition(".")[0] for kind in kinds} <= set(KINDS)
    for kind in kinds:
        ran = mnnray(*score_command(tmp_path, kind, tmp_path / "now.csv", format_version))
        assert ran.code == 0, ran.err
        then = pd.read_csv(tmp_path / f"{kind}.csv")
        pd.testing.assert_frame_equal(
            pd.read_csv(tmp_path / "now.csv")[then.columns], then, atol=1e-5, obj=kind
        )
