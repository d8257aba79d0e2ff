import numpy as np
import pandas as pd
import pytest

import notatrandom as nar

LABELS = ["00", "01", "10", "11"]


def selection(beta=0.1, delta=0.1, gamma=0.2, lam=0.2):
    table = np.array([[0.1, b, g, 0] for g in (gamma, lam) for b in (beta, delta)])
    table[:, 3] = 1 - table.sum(axis=1)
    return table


LAYOUTS = {
    "flat": lambda table: table,
    "axes for x": lambda table: table.reshape(2, 2, 4),
    "axes for both": lambda table: table.reshape(2, 2, 2, 2),
    "shuffled labels": lambda table: pd.DataFrame(table, LABELS, LABELS).iloc[::-1, [2, 0, 1, 3]],
    "tuples": lambda table: pd.DataFrame(
        table,
        pd.MultiIndex.from_product([["no", "yes"]] * 2),
        pd.MultiIndex.from_product([[False, True]] * 2),
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_three_classes(layout):
    mar = selection(beta=0.3, lam=0.4)
    tables = [selection(), mar, mar[:, [0, 2, 1, 3]]]
    found = [nar.classify_mechanism(LAYOUTS[layout](table)) for table in tables]
    assert found == ["mcar", "mar", "nmar"]


def test_columns_with_different_numbers_of_values():
    second_known = np.repeat([0.2, 0.5, 0.9], 2)
    table = np.column_stack([np.zeros((6, 2)), 1 - second_known, second_known])
    assert nar.classify_mechanism(table, levels=[3, 2]) == "mar"
    assert nar.classify_mechanism(table, levels=[2, 3]) == "nmar"
    with pytest.raises(ValueError, match="levels="):
        nar.classify_mechanism(table)


def test_one_column_is_never_merely_mar():
    assert nar.classify_mechanism([[0.3, 0.7]] * 5) == "mcar"
    assert nar.classify_mechanism([[0.3, 0.7], [0.4, 0.6]]) == "nmar"


def test_both_factorizations_give_back_the_joint():
    p_x = np.array([0.1, 0.1, 0.7, 0.1])
    joint = pd.DataFrame(p_x[:, None] * selection(beta=0.3), LABELS, LABELS)
    chosen = nar.selection_factorization(1000 * joint)
    np.testing.assert_allclose(chosen.p_x, p_x)
    np.testing.assert_allclose(chosen.p_r_given_x, selection(beta=0.3))
    p_r, p_x_given_r = nar.pattern_mixture_factorization(joint)
    np.testing.assert_allclose(p_x_given_r.sum(), 1)
    pd.testing.assert_frame_equal(p_x_given_r * p_r, joint)


def test_an_x_that_never_occurs_is_no_evidence():
    joint = np.array([0.5, 0, 0.3, 0.2])[:, None] * selection()
    assert nar.classify_mechanism(nar.selection_factorization(joint).p_r_given_x) == "mcar"


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (selection() / 4, "selection_factorization"),
        (np.full((4, 3), 1 / 3), "2\\*\\*D patterns"),
        ([[1.5, -0.5]], "negative"),
        ([0.5, 0.5], "a row for each x"),
        (pd.DataFrame(selection(), LABELS, list("abcd")), "Label each pattern"),
    ],
)
def test_a_wrong_table_is_named(table, message):
    with pytest.raises(ValueError, match=message):
        nar.classify_mechanism(table)
