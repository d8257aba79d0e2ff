import numpy as np
import pandas as pd
import pytest

from notatrandom._data import Columns, Design, id_columns

TABLE = pd.DataFrame(
    {
        "size": [1e9 + 1, 1e9 + 3, None, 1e9 + 2] * 5,
        "ward": ["a", "b", None, "b"] * 4 + ["c", "a", "b", "a"],
        "constant": 7.0,
        "empty": None,
    }
)


def design_of(table, *used, **settings):
    columns = Columns.of(table)
    values = columns.encode(table)
    return Design.of(columns, values, *used, **settings), columns, values


def test_the_matrix_is_that_of_pandas_standardised():
    design, columns, values = design_of(TABLE)
    dummies = pd.get_dummies(TABLE["ward"], dtype=float).mask(TABLE["ward"].isna())
    terms = pd.concat([TABLE["size"], dummies, TABLE["constant"]], axis=1)
    assert design.names(columns) == ["size", "ward=a", "ward=b", "ward=c", "constant"]
    np.testing.assert_array_equal(design.terms(values), terms)
    expected = ((terms - terms.mean()) / terms.std(ddof=0)).assign(constant=0.0)
    np.testing.assert_allclose(design.matrix(values, fill=np.nan), expected, atol=1e-9)
    np.testing.assert_allclose(design.matrix(values, clip=1), expected.fillna(0).clip(-1, 1))
    assert len(design.take(np.isfinite(design.scales))) == 4


@pytest.mark.parametrize(
    ("settings", "levels"),
    [
        ({"drop_first": True}, "bc"),
        ({"min_share": 0.1}, "ab"),
        ({"min_share": 0.1, "drop_first": True}, "b"),
        ({"min_share": 0.4, "drop_first": True}, "b"),
    ],
)
def test_reference_and_rare_levels_get_no_indicator(settings, levels):
    design, columns, _ = design_of(TABLE, [1], **settings)
    assert design.names(columns, "{}[{}]") == [f"ward[{level}]" for level in levels]


def test_ids_are_told_from_counts_and_codes():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "number": rng.permutation(400)[:200] + 1000.0,
            "PatientID": np.repeat(rng.integers(10**6, size=50), 4),
            "visit_id": [f"v{i // 4}" for i in range(200)],
            "ward_id": rng.integers(8, size=200),
            "lipid": rng.integers(300, size=200),
            "price": rng.permutation(10**6)[:200],
            "id_score": rng.normal(size=200),
        }
    )
    _, columns, values = design_of(table)
    assert id_columns(columns, values) == [0, 1, 2]
