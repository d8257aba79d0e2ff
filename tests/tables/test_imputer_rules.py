"""What the user knows: clusters, weights, derived and carried columns, conditions and bounds."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal

import notatrandom as nar
from notatrandom._data import Columns
from notatrandom.tables.constraints import Expression
from tests.tables.drawing import completions, drawn, fitted, hidden, without_mixtures  # noqa: F401

both_draws = pytest.mark.parametrize("draws", ["auto", "model"])


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def schools(rng, n_schools=60):
    school = np.repeat(np.arange(n_schools), 8)
    size, effect = rng.normal(size=(2, n_schools))
    sector = np.where(size + rng.normal(size=n_schools) > 0, "public", "private")
    x = rng.normal(size=len(school))
    y = x + (effect + size)[school] + rng.normal(size=len(school))
    return pd.DataFrame(
        {"school": school, "size": size[school], "sector": sector[school], "x": x, "y": y}
    )


def test_clusters_keep_both_variances_and_their_constants(rng):
    truth = schools(rng)
    table = hidden(truth, 0.4, ["size", "sector", "y"])
    table.loc[table["school"] < 8, ["size", "sector"]] = np.nan
    table.loc[479, "school"] = np.nan
    tables = completions(table, 5, clusters="school")
    for filled in tables:
        assert (filled.groupby("school")[["size", "sector"]].nunique() == 1).all(axis=None)
        assert filled.isna().sum().tolist() == [1, 0, 0, 0, 0]

    def variances(table):
        residuals = (table["y"] - table["x"]).groupby(table["school"])
        return residuals.mean().var(), residuals.var().mean()

    assert_allclose(np.mean([variances(t) for t in tables[1:]], 0), variances(truth), rtol=0.12)


def test_new_clusters_learn_from_their_own_rows(rng):
    imputer = fitted(hidden(schools(rng), 0.2, ["y"]), clusters="school")
    new = pd.DataFrame({"school": np.repeat([101, 102], 20), "size": np.nan, "sector": "public"})
    new = new.assign(x=0.0, y=np.tile([2, np.nan], 20) * np.repeat([1, -1], 20))
    tables = imputer.sample_imputations(new, 6)
    means = pd.concat(table[new["y"].isna()] for table in tables).groupby("school")["y"].mean()
    assert means[101] - means[102] == pytest.approx(3.8, abs=0.7)
    filled = tables[0]
    assert filled["school"].equals(new["school"])
    assert filled["size"].nunique() <= 2


def test_weights_give_the_populations_mean(rng):
    weight = np.exp(rng.normal(0, 0.8, 500))
    truth = pd.DataFrame({"weight": weight, "y": np.log(weight) + rng.normal(0, 0.5, 500)})
    rows = drawn(hidden(truth, 0.5, ["y"]), "y", weights="weight")
    wanted = np.average(truth["y"][rows.index], weights=rows["weight"])
    assert np.average(rows["y"], weights=rows["weight"]) == pytest.approx(wanted, abs=0.12)
    # A carried weight predicts nothing, and still weights the donors.
    rows = drawn(hidden(truth, 0.5, ["y"]), "y", weights="weight", carry=["weight"])
    assert rows["y"].mean() == pytest.approx(np.average(truth["y"], weights=weight), abs=0.2)


@both_draws
def test_derived_columns_hold_whichever_cells_are_missing(rng, draws):
    hgt = rng.normal(170, 10, 150).round()
    wgt = (rng.normal(26, 4, 150) * (hgt / 100) ** 2).round(1)
    bmi = wgt / (hgt / 100) ** 2
    table = pd.DataFrame({"hgt": hgt, "wgt": wgt, "bmi": bmi.round(2), "heavy": pd.array(bmi > 28)})
    table = hidden(table, 0.3).assign(twice=np.nan)
    derived = {"twice": "2 * bmi", "bmi": "wgt / (hgt / 100) ** 2", "heavy": "bmi > 28"}
    for filled in completions(table, derived=derived, draws=draws):
        assert_allclose(filled["bmi"], filled["wgt"] / (filled["hgt"] / 100) ** 2, atol=0.0051)
        assert_array_equal(filled["twice"], 2 * filled["bmi"])
        assert_array_equal(filled["heavy"], filled["bmi"] > 28)
        assert_frame_equal(filled.mask(table.isna()), table)
        assert filled["hgt"].between(130, 210).all()


@both_draws
def test_gaps_stay_where_a_column_does_not_apply(rng, draws):
    job = rng.choice(["yes", "no", "retired"], 400, p=[0.5, 0.3, 0.2])
    hours = np.where(job == "yes", rng.normal(38, 8, 400).round(), np.nan)
    extra = np.where(hours > 40, rng.normal(100, 20, 400), np.nan)
    truth = pd.DataFrame({"age": rng.normal(size=400), "job": job, "hours": hours, "extra": extra})
    table = hidden(truth, 0.3, ["job", "hours", "extra"])
    applies = {"hours": "job == 'yes'", "extra": "hours > 40"}
    imputer = fitted(table, applies=applies, draws=draws)
    tables = [imputer.transform(table), *imputer.sample_imputations(table, 3)]
    for filled in tables:
        assert_array_equal(filled["hours"].notna(), filled["job"] == "yes")
        assert_array_equal(filled["extra"].notna(), filled["hours"] > 40)
    if draws == "auto":
        share = (pd.concat(tables[1:])["job"] == "yes").mean()
        assert share == pytest.approx((job == "yes").mean(), abs=0.03)
    assert (
        imputer.transform(table.assign(job="student", hours=np.nan, extra=np.nan))["hours"]
        .isna()
        .all()
    )


@both_draws
def test_values_below_a_detection_limit(rng, draws):
    x = rng.normal(size=400)
    crp = np.exp(0.8 * x + rng.normal(0, 0.7, 400))
    table = pd.DataFrame({"x": x, "crp": np.where(crp < 0.6, np.nan, crp)})
    imputer = fitted(table, bounds={"crp": (0, 0.6)}, draws=draws)
    assert imputer.draws_["crp"] == "censored regression"
    filled = pd.concat(imputer.sample_imputations(table, 3))
    assert filled["crp"][table.index[crp < 0.6]].between(0, 0.6, "neither").all()
    assert np.polyfit(filled["x"], np.log(filled["crp"]), 1) == pytest.approx([0.8, 0], abs=0.1)
    means = imputer.transform(table)["crp"][crp < 0.6]
    assert means.mean() == pytest.approx(crp[crp < 0.6].mean(), abs=0.03)
    (shifted,) = imputer.sample_imputations(table, 1, shift={"crp": 0.3})
    assert shifted["crp"][crp < 0.6].max() == 0.6


def test_bounds_may_be_other_columns_and_dates(rng):
    age = rng.integers(20, 60, 200)
    seen = pd.Timestamp("2020") + pd.to_timedelta(rng.integers(0, 900, 200), "D")
    table = pd.DataFrame({"age": age, "began": rng.integers(12, age), "seen": seen})
    table = hidden(table, 0.3, ["began", "seen"])
    for filled in completions(
        table, bounds={"began": (14, "age - 1"), "seen": ("2020-06-01", None)}
    ):
        assert filled["began"].between(14, filled["age"] - 1)[table["began"].isna()].all()
        assert filled["seen"][table["seen"].isna()].min() >= pd.Timestamp("2020-06-01")
        assert (filled["began"] % 1 == 0).all()


def test_carried_columns_pass_through_and_are_no_evidence(rng):
    plain = hidden(
        pd.DataFrame(rng.normal(size=(80, 1)) + rng.normal(size=(80, 2)), columns=["a", "b"])
    )
    extras = {"id": np.arange(80.0), "name": [f"p{i}" for i in range(80)], "copy": plain["a"]}
    table = pd.DataFrame(extras).mask(rng.random((80, 3)) < 0.1).join(plain)
    pairs = zip(completions(table, carry=list(extras)), completions(plain), strict=True)
    for filled, expected in pairs:
        assert_frame_equal(filled, table[list(extras)].join(expected))
    filled = nar.Imputer(carry="id").fit_transform(pl.from_pandas(table[["id", "a", "b"]]))
    assert filled.null_count().row(0) == (table["id"].isna().sum(), 0, 0)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"clusters": "class"}, "clusters= names 'class', which is no column"),
        ({"clusters": "a"}, "4 different value"),
        ({"clusters": {"a": "b"}}, "must name a column"),
        ({"carry": ["z"]}, "carry= names 'z'"),
        ({"weights": "b"}, "a number of at least 0 in each row of 'b'"),
        ({"derived": "a + 1"}, "derived must be a dict"),
        ({"derived": {"z": "a"}}, "derived= names 'z'"),
        ({"derived": {"b": "a + z"}}, "names 'z', which is no column"),
        ({"derived": {"b": lambda table: 1}}, "must be an expression in text"),
        ({"derived": {"b": "a + 1"}}, r"contradicts.* 2 row\(s\), first at position 1.*'b'"),
        ({"derived": {"b": "2 * a", "a": "b / 2"}}, "circle: '.' needs '.' needs '.'"),
        ({"derived": {"job": "a"}}, "'job' holds text"),
        ({"derived": {"b": "2 * a"}, "carry": "b"}, "'b' is in both carry= and derived="),
        ({"applies": {"b": "b > 0"}}, "circle: 'b' needs 'b'"),
        ({"applies": {"b": "job == 'Yes'"}}, "'Yes', which is no level of 'job'"),
        ({"applies": {"b": "job == yes"}}, "Compare it with a level"),
        ({"applies": {"b": "job = 'yes'"}}, "Compare with =="),
        ({"applies": {"b": "job"}}, "takes the category 'job' for a number"),
        ({"applies": {"b": "job == 'yes'"}}, "'b' is known although"),
        ({"bounds": {"b": (2, 1)}}, "lowest value first"),
        ({"bounds": {"b": 5}}, "must be a pair"),
        ({"bounds": {"job": (0, 1)}}, "needs known numbers"),
        ({"bounds": {"b": ("a", 0)}}, "lower bound of 'b' is above the upper"),
        ({"not_at_random": {"b": ["z"]}}, "not_at_random= names 'z'"),
        ({"not_at_random": {"b": ["b"]}}, "instrument is another column"),
        ({"not_at_random": {"b": ["a"]}}, "3 known cells and 1 missing"),
    ],
)
def test_a_faulty_rule_is_named(settings, message):
    table = pd.DataFrame({"a": [1, 2, 3, 4], "b": [2, 4, 6, None], "job": ["yes", "no"] * 2})
    with pytest.raises((ValueError, TypeError), match=message):
        fitted(table, **settings)


TABLE = pd.DataFrame(
    {
        "a": [1, 4, None],
        "my b": [True, False, False],
        "size": pd.Categorical(["low", "high", None], ["low", "high"], ordered=True),
        "day": pd.to_datetime(["2020-01-01", "2020-01-03", None]),
    }
)


def evaluate(text):
    columns = Columns.of(TABLE)
    return Expression(text, columns, "The rule")(columns.encode(TABLE))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("-sqrt(a) ** 2 + max(a, 2, `my b`)", [1, 0, np.nan]),
        ("a > 0 & a < 2", [1, 0, np.nan]),
        ("0 < a < 2 and `my b`", [1, 0, 0]),
        ("a > 2 | ~`my b`", [0, 1, 1]),
        ("`my b` == True", [1, 0, 0]),
        ("size > 'low'", [0, 1, np.nan]),
        ("size not in ['high'] or a in (7, 8)", [1, 0, np.nan]),
        ("'2020-01-02' < day", [0, 1, np.nan]),
        ("1 / (a - 1) + 0 * 9 ** 9 ** 2", [np.nan, 1 / 3, np.nan]),
    ],
)
def test_expressions(text, expected):
    assert_allclose(evaluate(text), expected)


@pytest.mark.parametrize(
    "text",
    ["print(a)", "a.real", "a[0]", "[x for x in a]", "lambda: 1", "'a' * 9", "", "-" * 1900 + "a"],
)
def test_an_expression_runs_no_code(text):
    with pytest.raises(ValueError, match="The rule"):
        evaluate(text)


def test_an_open_lower_bound_keeps_an_amount_from_being_negative(rng):
    amount = rng.normal(2, 2, 200)
    table = pd.DataFrame(
        {"x": rng.normal(size=200), "amount": np.where(amount < 1, np.nan, amount)}
    )
    imputer = fitted(table, bounds={"amount": (None, 1)})
    assert imputer.sample_imputations(table, 1)[0]["amount"].min() > 0
    (shifted,) = imputer.sample_imputations(table, 1, shift={"amount": -0.5})
    assert shifted["amount"].min() < 0  # only the user's own bounds cut a shift short
