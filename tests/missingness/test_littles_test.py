import numpy as np
import pandas as pd
import pytest
from scipy import stats

import notatrandom as nar
from tests.reference.little import littles_statistic


@pytest.mark.parametrize("mechanism", ["mcar", "mar"])
def test_it_matches_the_formulas(normal_table, mechanism):
    table = nar.ampute(normal_table(80), mechanism=mechanism, random_state=1)
    statistic, df = littles_statistic(table.to_numpy(), n_iter=80)
    result = nar.littles_test(table)
    assert result.df == df
    assert result.statistic == pytest.approx(statistic, rel=1e-4)
    assert result.pvalue == pytest.approx(stats.chi2.sf(statistic, df), rel=1e-2)


def test_p_values_are_uniform_under_mcar(normal_table):
    tables = (nar.ampute(normal_table(seed=seed), random_state=seed) for seed in range(80))
    assert stats.kstest([nar.littles_test(t).pvalue for t in tables], "uniform").pvalue > 0.01


def test_gaps_that_depend_on_a_category_are_found(normal_table):
    table = normal_table().assign(group=["x", "y", "z"] * 100)
    table = nar.ampute(table, mechanism="mar", depends_on=["group"], random_state=0)
    assert nar.littles_test(table).pvalue < 1e-6


def test_units_and_idle_columns_change_nothing(normal_table):
    table = nar.ampute(normal_table(), random_state=0)
    changed = table.assign(a=table["a"] + 1e9, b=table["b"] * 1e200, constant=3.0, empty=np.nan)
    changed.loc[len(changed)] = np.nan
    expected, result = nar.littles_test(table), nar.littles_test(changed)
    assert (result.df, result.statistic) == (expected.df, pytest.approx(expected.statistic, 1e-4))


@pytest.mark.parametrize("formula", ["a", "3 - 2 * a", "a + b"])
def test_a_dependent_column_is_left_out_by_name(normal_table, formula):
    table = nar.ampute(normal_table(), random_state=0)
    with pytest.warns(nar.DataWarning, match=r"\['copy'\]: duplicates"):
        assert nar.littles_test(table.assign(copy=table.eval(formula))) == nar.littles_test(table)


def test_a_complete_table_has_nothing_to_compare(normal_table):
    assert nar.littles_test(normal_table()) == nar.LittlesTest(0.0, 0, 1.0, 1)


def test_what_cannot_be_tested_says_why(normal_table):
    with pytest.raises(ValueError, match="more rows than columns"):
        nar.littles_test(normal_table(3))
    with pytest.raises(ValueError, match="varies"):
        nar.littles_test(pd.DataFrame({"a": [1, 1, None]}))
    with pytest.raises(ValueError, match="infinity"):
        nar.littles_test(np.array([[1, np.inf], [2, 3]]))
    with pytest.warns(nar.ConvergenceWarning):
        nar.littles_test(nar.ampute(normal_table(), random_state=0), max_iter=2)
