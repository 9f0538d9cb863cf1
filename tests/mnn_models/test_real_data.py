import pandas as pd
import pytest

from tests import real_data


@pytest.mark.parametrize("name", ["mgus2", "rotterdam", "flchain"])
def test_the_packaged_cohorts_equal_the_reference_files(name, shared_data):
    reference = pd.read_csv(shared_data / f"{name}.csv")
    pd.testing.assert_frame_equal(
        getattr(real_data, name)(), reference, check_dtype=False, check_column_type=False
    )
