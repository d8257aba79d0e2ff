"""The imputer uses only what the known rows prove, and says what it did."""

import tracemalloc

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


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_a_flag_that_hides_a_column_forms_no_block_with_it(rng):
    left, responds = rng.random((2, 300)) < [[0.3], [0.7]]
    table = pd.DataFrame({"left": left, "responds": np.where(left, np.nan, responds)})
    with pytest.warns(nar.DataWarning, match=r"applies=\{'responds': 'left != True'\}"):
        rows = drawn(table, "responds", 10)
    assert rows["responds"].mean() == pytest.approx(table["responds"].mean(), abs=0.07)


def test_a_sum_that_some_row_breaks_is_no_identity(rng):
    table = pd.DataFrame(rng.integers(1, 50, (100, 2)) * 1.0, columns=["a", "b"])
    table["total"] = table["a"] + table["b"]
    assert fitted(table, draws="donors").draws_["total"] == "identity"
    table.loc[0] = np.nan, 40, 10  # which would need a negative a
    assert fitted(table, draws="donors").draws_["total"] == "donors"


@pytest.mark.parametrize("tick", ["Bus", True, 1.0])
def test_a_tick_box_is_not_filled(rng, tick):
    table = pd.DataFrame({"x": rng.normal(size=20), "bus": [tick, None] * 10}).infer_objects()
    with pytest.warns(nar.DataWarning, match="tick box"):
        tables = completions(table, 1)
    for filled in tables:
        assert_frame_equal(filled, table)


@pytest.mark.filterwarnings("ignore:.*look like ids")
@pytest.mark.parametrize("name", ["PatientID", "record", "stamp"])
def test_an_id_says_nothing_of_new_rows(rng, name):
    train = pd.DataFrame(
        {name: np.arange(100), "y": np.repeat([0, 2], 50) + rng.normal(size=100) / 4}
    )
    imputer, new = fitted(train), pd.DataFrame({name: 100 + np.arange(200), "y": np.nan})
    assert (imputer.draws_[name] == "carried") == (name != "stamp")
    for filled in (imputer.transform(new), *imputer.sample_imputations(new, 1)):
        assert filled[name].equals(new[name])
        assert filled["y"].mean() == pytest.approx(1, abs=0.4)


def pupils(rng):
    room = np.repeat(np.arange(120), 5)
    y = 2 * rng.normal(size=30)[room // 4] + rng.normal(size=120)[room] + rng.normal(size=600)
    schools = [f"school {k:03d}" for k in room // 4]
    return pd.DataFrame(
        {"school": schools, "room": room % 4, "y": y, "age": rng.normal(size=120)[room]}
    )


def test_nested_clusters_keep_each_variance_and_a_value_given_once(rng):
    truth = pupils(rng)
    is_missing = (rng.random(600) < 0.3) | (np.arange(600) % 40 < 5)
    table = truth.assign(y=truth["y"].mask(is_missing), age=truth["age"][::5])
    tables = completions(table, 6, clusters=["school", "room"])

    def variances(table):
        y = table["y"].to_numpy().reshape(30, 4, 5)
        return y.mean(axis=(1, 2)).var(), y.mean(axis=2).var(axis=1).mean(), y.var(axis=2).mean()

    assert_allclose(np.mean([variances(t) for t in tables[1:]], 0), variances(truth), rtol=0.15)
    assert_allclose([t["age"] for t in tables], [truth["age"]] * 7)
    assert np.std((tables[0]["y"] - truth["y"])[is_missing]) < 1.45


def test_a_file_holds_no_labels_of_clusters_and_learns_them_from_the_call(rng, tmp_path):
    table = hidden(
        pupils(rng)[["school", "y", "age"]].rename(columns={"school": "site_id"}), 0.2, ["y"]
    )
    imputer = fitted(table)
    assert imputer.draws_["y"] == "multilevel donors"
    imputer.save(tmp_path / "slim")
    assert b"school 0" not in (tmp_path / "slim").read_bytes()
    loaded = nar.load(tmp_path / "slim")
    assert_frame_equal(loaded.transform(table), imputer.transform(table))
    assert_frame_equal(*(m.sample_imputations(table, 1)[0] for m in (loaded, imputer)))


@pytest.mark.parametrize("decimals", [0, 3])
def test_rows_beyond_the_donors_are_extrapolated_but_not_past_a_ceiling(rng, decimals):
    x = rng.uniform(0, 10, 500)
    y = (10 + 4 * x + 2 * rng.normal(size=500)).round(decimals)
    rows = drawn(pd.DataFrame({"x": x, "y": np.where(x > 6, np.nan, y)}), "y")
    assert (rows["y"] - 4 * rows["x"]).mean() == pytest.approx(10, abs=1.5)
    capped = pd.DataFrame({"x": x, "y": np.where(x > 6, np.nan, np.minimum(y, 32))})
    assert drawn(capped, "y")["y"].max() == 32


def test_one_odd_predictor_does_not_carry_a_draw_out_of_range(rng):
    weight = np.r_[np.exp(2 * rng.normal(size=80)), 500, 900, 2000]
    table = pd.DataFrame({"weight": weight, "sleep": np.r_[rng.normal(size=80), [np.nan] * 3]})
    cells = drawn(table, "sleep", 30, missing_in={"weight": []})["sleep"]
    assert cells.between(table["sleep"].min(), table["sleep"].max()).mean() > 0.9


def test_a_category_of_many_levels_has_an_effect_for_each(rng):
    shop = rng.integers(100, size=600)
    y = 3 * rng.normal(size=100)[shop] + rng.normal(size=600)
    rows = drawn(
        hidden(pd.DataFrame({"shop": shop, "y": y}), 0.2, ["y"]), "y", categorical=["shop"]
    )
    assert np.std(rows["y"] - y[rows.index]) == pytest.approx(1.65, abs=0.25)


def test_nested_and_long_rules_take_linear_time(rng):
    items = pd.DataFrame(rng.integers(2, size=(3, 1500)) * 1.0).add_prefix("q")
    columns = Columns.of(items)
    total = Expression("+".join(items), columns, "The rule")(items.to_numpy())
    assert_array_equal(total, items.sum(axis=1))
    for rule in ("(0<" * 40 + "q0" + "<2)" * 40, "(" * 40 + "q0" + " in [1, 2, 3])" * 40):
        assert_array_equal(Expression(rule, columns, "The rule")(items.to_numpy()), items["q0"])


def test_a_known_derived_cell_that_no_fill_can_meet_is_refused(rng):
    table = pd.DataFrame(rng.uniform(5, 20, (40, 2)), columns=["a", "b"]).eval("d = a / b")
    imputer = fitted(table, derived={"d": "a / b"}, bounds={"a": (0, 30)})
    row = imputer.transform(pd.DataFrame({"a": [None], "b": [None], "d": [4.0]}))
    assert (row["a"] / row["b"]).item() == pytest.approx(4)
    with pytest.raises(ValueError, match="No fill of its inputs meets it"):
        imputer.transform(pd.DataFrame({"a": [None], "b": [7.0], "d": [6.0]}))


@pytest.mark.parametrize("container", [pd.DataFrame, pl.from_pandas, np.asarray])
def test_sentinels_and_indicators(rng, container):
    table = pd.DataFrame(10 + rng.normal(size=(60, 3)), columns=list("abc"))
    table.loc[:5, "a"], table.loc[50:, "c"] = -999, np.nan
    with pytest.raises(ValueError, match="missing_in"):
        fitted(container(table))
    imputer = fitted(container(table), missing_in={0: [-999]}, add_indicator=True)
    filled = imputer.transform(container(table))
    assert np.asarray(filled, float)[:, :3].min() > 5
    assert_array_equal(np.asarray(filled, float)[:, 3:], np.c_[table["a"] < 0, table["c"].isna()])
    names = imputer.get_feature_names_out().tolist()
    assert names[-1] in ("missingindicator_c", "missingindicator_x2")
    assert list(getattr(filled, "columns", names)) == names


def test_traces_and_the_methods_paragraph(rng):
    table = pd.DataFrame(rng.normal(size=(100, 1)) + rng.normal(size=(100, 3)), columns=list("abc"))
    table.loc[:19, "a"], table.loc[90:, "b"] = np.nan, np.nan
    imputer = fitted(table)
    draws = imputer.sample_imputations(table, 3, n_cycles=8)
    last = draws.trace.query("cycle == 8 and column == 'a'")
    assert_allclose(
        last[["mean", "std"]], [(t["a"][:20].mean(), t["a"][:20].std(ddof=0)) for t in draws]
    )
    assert draws.rhat.between(0.8, 1.5).to_dict() == {"a": True, "b": True}
    assert [len(ax.lines) for ax in nar.plots.traces(draws)] == [3, 3]
    text = imputer.sample_imputations(table, 2, shift={"a": -1}).describe()
    for fact in (
        "5 cycles",
        "2 completed",
        "a (20.0% missing) and b (10.0% missing)",
        "shifted by -1",
    ):
        assert fact in text


def test_the_memory_that_is_checked_is_near_what_is_allocated(rng, monkeypatch):
    table = pd.DataFrame(rng.normal(size=(12_000, 6)))
    table["level"], table["cost"] = rng.choice(list("abc"), 12_000), rng.lognormal(size=12_000)
    table, imputer, asked = hidden(table, 0.15), nar.Imputer(random_state=0, n_jobs=1), []
    for module in ("tables.impute.estimator", "_data.columns"):
        monkeypatch.setattr(f"notatrandom.{module}.check_memory", lambda x, *_: asked.append(x))
    for call in (imputer.fit, imputer.transform, lambda X: imputer.sample_imputations(X, 1)):
        asked.clear()
        tracemalloc.start()
        call(table)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert 0.4 < peak / max(asked) < 1.1


def test_a_value_measured_on_one_row_of_each_patient_is_not_copied_to_the_others(rng):
    x, visit = rng.normal(size=800), np.arange(800) % 4
    lab = 3 * x + rng.normal(0, 0.3, 800)
    table = pd.DataFrame({"patient_id": np.arange(800) // 4, "x": x, "lab": lab})
    is_known = visit == rng.integers(4, size=200).repeat(4)
    for filled in completions(table.assign(lab=table["lab"].where(is_known)), 2):
        assert np.std(filled["lab"] - lab) < 0.6


def test_a_baseline_is_copied_although_it_goes_with_its_own_row(rng):
    y, visit = rng.normal(size=800), np.arange(800) % 4
    table = pd.DataFrame({"patient_id": np.arange(800) // 4, "visit": visit, "y": y})
    base = y[::4] + rng.normal(size=200)
    table["base"] = np.where(visit == 0, base.repeat(4), np.nan)
    assert_allclose(fitted(table).transform(table)["base"], base.repeat(4))


def test_a_column_in_proportion_to_another_gets_no_difference_from_a_larger_row(rng):
    teachers = rng.lognormal(3, 1.3, 500)
    table = pd.DataFrame({"teachers": teachers, "pupils": teachers * rng.normal(20, 1, 500)})
    draws = drawn(hidden(table, 0.3, ["teachers"]), "teachers", 5)
    assert (draws["pupils"] / draws["teachers"]).between(10, 40).mean() > 0.99


def test_a_level_that_the_fitted_sample_lacks_does_no_harm(rng, monkeypatch):
    monkeypatch.setattr("notatrandom.tables.impute.sampler._MOST_FITTED_ROWS", 300)
    kind = rng.integers(3, size=3000)
    truth = pd.DataFrame({"x": rng.normal(kind, 0.1), "kind": np.array(["a", "m", "z"])[kind]})
    truth.loc[:3, "kind"] = list("bcde")
    table = truth.assign(kind=truth["kind"].mask(truth.index > 2500))
    assert (fitted(table).transform(table)["kind"] == truth["kind"]).mean() > 0.99


def test_a_few_large_clusters_prove_that_a_value_is_theirs(rng):
    site = np.arange(3000) % 6
    beds = np.array([10.5, 23.1, 31.7, 48.2, 55.9, 67.3])[site]
    table = pd.DataFrame({"site": site, "beds": beds, "ill": 1.0 * (rng.random(3000) < beds / 200)})
    for filled in completions(hidden(table, 0.3, ["beds"]), 1, clusters="site"):
        assert_allclose(filled["beds"], beds)
