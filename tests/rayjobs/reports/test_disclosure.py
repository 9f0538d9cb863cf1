import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rayjobs.reports.disclosure import shown, shown_cells, shown_parts


def test_one_to_four_are_withheld():
    assert [shown(count) for count in range(7)] == [0, None, None, None, None, 5, 6]
    assert shown_cells(np.array([[0, 1], [4, 5]])) == [[0, None], [None, 5]]


@pytest.mark.parametrize(
    ("counts", "published"),
    [
        ([90, 0, 10], [90, 0, 10]),
        ([90, 3, 10, 0], [90, None, None, 0]),
        ([90, 3, 4, 10], [90, None, None, 10]),
        ([90, 1, 1, 10], [90, None, None, None]),  # a remainder of 2 could only be 1 and 1
        ([3, 0, 0], [None, None, None]),
        ([], []),
    ],
)
def test_a_neighbour_is_withheld_only_where_subtraction_would_tell(counts, published):
    assert shown_parts(counts) == published


@settings(derandomize=True, max_examples=200, database=None, deadline=None)
@given(st.lists(st.integers(0, 12), max_size=6).filter(lambda counts: sum(counts) >= 5))
def test_the_total_gives_no_small_count_away(counts):
    published = shown_parts(counts)
    remainder = sum(counts) - sum(filter(None, published))
    assert all(value in (None, count) for value, count in zip(published, counts, strict=True))
    assert not {1, 2, 3, 4} & {*published, remainder}
    assert published.count(None) != 1
