import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from notatrandom._data.row_order import content_order

cells = st.sampled_from([np.nan, -1.0, 0.0, 0.5, 3.0])


@settings(derandomize=True, database=None, deadline=None)
@given(arrays(float, array_shapes(min_dims=2, max_dims=2, max_side=12), elements=cells))
def test_rows_are_arranged_alike_whatever_their_order_and_units(table):
    def arranged(rows, unit):
        order = content_order(rows[:, 1:] * unit + 7, np.nan_to_num(rows[:, 0], nan=9))
        assert sorted(order) == list(range(len(rows)))
        return rows[order]

    shuffled = np.random.default_rng(0).permutation(table)
    np.testing.assert_array_equal(arranged(table, 1), arranged(shuffled, 1000))
