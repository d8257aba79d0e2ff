import tracemalloc

import numpy as np
import pandas as pd
import polars
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax
from sklearn.metrics import roc_auc_score

import notatrandom as nar
from notatrandom import MultiSpeciesMaxent
from notatrandom.presence import _effort, _group

LAYERS = ["road", "rain", "heat"]


def simulate(weights, counts, effort=1.0, seed=0):
    """Records of log-linear species, under a log effort that follows `road`."""
    rng = np.random.default_rng(seed)
    land = rng.normal(size=(30_000, 3))
    counts = np.broadcast_to(counts, len(weights))
    chances = softmax(np.asarray(weights) @ land.T + effort * land[:, 0], axis=1)
    found = [rng.choice(land, n, p=p) for n, p in zip(counts, chances, strict=True)]
    X = pd.DataFrame(np.vstack([*found, land[:3000]]), columns=LAYERS)
    X.index = pd.MultiIndex.from_arrays(rng.random((2, len(X))), names=["x", "y"])
    names = np.repeat([f"s{i}" for i in range(len(weights))], counts)
    return X, pd.Series([*names, *[None] * 3000], X.index)


def slopes(model, X):
    """Layers x species: the least-squares slopes of log p over the background."""
    land = X[-3000:]
    return np.linalg.lstsq(land.assign(one=1), model.score_samples(land), rcond=None)[0][:3]


def spread_out(n_species, on_road):
    weights = np.random.default_rng(1).normal(0, [on_road, 0.6, 0.6], (n_species, 3))
    return weights - weights.mean(axis=0)


@pytest.fixture(scope="module")
def group():
    X, species = simulate(spread_out(4, 0), [150, 80, 40, 2])
    X = X.mask(np.random.default_rng(0).random(X.shape) < [0.1, 0.1, 0])
    return X, species, MultiSpeciesMaxent().fit(X, species)


@pytest.mark.parametrize("on_road", [0, 0.4])
@pytest.mark.parametrize("hidden", [0, 0.2])
def test_a_known_effort_is_taken_out_and_shown(on_road, hidden):
    weights = spread_out(8, on_road)
    X, species = simulate(weights, 600)
    holed = X.mask(np.random.default_rng(0).random(X.shape) < [0, hidden, hidden])
    model = MultiSpeciesMaxent().fit(holed, species)
    errors = slopes(model, X) - weights.T
    assert abs(errors[0].mean()) < 0.1
    assert errors.std(axis=1).max() < 0.12
    assert_allclose(slopes(model.effort_, X), [1, 0, 0], atol=0.15)
    assert model.converged_
    uncorrected = MultiSpeciesMaxent(effort="ignore").fit(holed, species)
    assert (slopes(uncorrected, X)[0] - weights[:, 0]).mean() > 0.8
    assert np.ptp(uncorrected.effort_.predict(X)) == 0


def test_a_rare_species_borrows_from_the_others():
    # Those that like rain like heat. The rare one's heat was never measured.
    liking = np.r_[np.linspace(-1, 1, 20), 1]
    X, species = simulate(np.outer(liking, [0, 1, 1]), [60] * 20 + [15])
    X.loc[(species == "s20").to_numpy(), "heat"] = np.nan
    smooth, blend = (MultiSpeciesMaxent(tree_weight=w).fit(X, species)["s20"] for w in (0, 0.5))
    assert slopes(smooth, X)[2] > 0.3
    assert slopes(blend, X)[2] > 0.15


def test_a_sample_of_very_many_records_stands_for_them(monkeypatch):
    X, species = simulate(spread_out(4, 0), [3000, 3000, 3000, 20])
    whole = slopes(MultiSpeciesMaxent().fit(X, species), X)
    monkeypatch.setattr(_effort, "_MOST_SITES", 2000)
    assert_allclose(slopes(MultiSpeciesMaxent().fit(X, species), X), whole, atol=0.1)


def test_each_species_is_a_whole_maxent(group, tmp_path):
    X, species, model = group
    log_p = model.score_samples(X)
    assert log_p.index.equals(X.index)
    assert model.n_records_.to_dict() == {"s0": 150, "s1": 80, "s2": 40, "s3": 2}
    assert_allclose(np.exp(log_p[-3000:]).sum(), 1)
    one = model["s0"]
    assert set(vars(one)) == set(vars(nar.Maxent().fit(X, species == "s0")))
    assert_array_equal(one.score_samples(X), log_p["s0"])
    assert_allclose(one.predict(X, output="logistic"), model.predict(X, output="logistic")["s0"])
    assert one.predict(X[:150], threshold="minimum").all()
    assert one.predict(X[:150], threshold="p10").mean() >= 0.9
    assert set(one.weights_["layer"]) == set(one.response_curves()["layer"]) == set(LAYERS)
    one.save(tmp_path / "one.nar")
    assert_array_equal(nar.load(tmp_path / "one.nar").predict_std(X[:9]), one.predict_std(X[:9]))
    assert "s3" in model
    with pytest.raises(KeyError, match=r"no species 'moss'.*'s0'"):
        model["moss"]


def test_fewer_records_leave_more_doubt(group):
    X, _, model = group
    common, rare = (model[name].predict_std(X[-500:]).mean() for name in ("s0", "s3"))
    assert 0 < 1.3 * common < rare


def test_the_same_bits_at_any_thread_count(core, group):
    X, species, _ = group
    first, second = (MultiSpeciesMaxent(n_jobs=n).fit(X, species).predict(X) for n in (1, 3))
    assert_array_equal(first, second)


def test_any_kind_of_labels(group):
    X, species, model = group
    numbers = species.str[1].astype("Int64")
    for labels in (
        species.astype("category"),
        [*species.dropna(), *[np.nan] * 3000],
        species.to_frame(),
        numbers,
        np.ma.masked_equal(numbers.fillna(-1).to_numpy(int), -1),
        polars.Series([*species.dropna(), *[None] * 3000]),
    ):
        assert_array_equal(MultiSpeciesMaxent().fit(X, labels).predict(X), model.predict(X))


def test_one_species_is_left_uncorrected_with_a_warning():
    X, species = simulate([[0, 1, 0]], 400)
    with pytest.warns(nar.SelectionWarning, match="not corrected"):
        model = MultiSpeciesMaxent().fit(X, species)
    assert_allclose(slopes(model["s0"], X), [1, 1, 0], atol=0.2)


def test_species_that_never_meet_settle():
    X, species = simulate([[0, 0, 0]], 3000)
    species = species.mask(species.notna() & (X["rain"] > 0), "wet")
    model = MultiSpeciesMaxent().fit(X, species)
    assert model.n_iter_ < 50
    assert (model["wet"].predict(X, threshold="minimum") == (X["rain"] > 0)).mean() > 0.9


def test_odd_layers():
    X, species = simulate(spread_out(3, 0), 50)
    odd = X.assign(
        flat=7.0,
        far=1e9 + X["rain"],
        wet=X["rain"] > 0,
        level=np.where(species.isna(), X["heat"], 0.0),  # constant at the records
        skewed=np.exp(8 * X["heat"]),
    )
    assert np.isfinite(MultiSpeciesMaxent().fit(odd, species).score_samples(odd)).all(axis=None)
    flat = MultiSpeciesMaxent().fit(odd[["flat"]], species)
    assert_allclose(flat["s0"].predict(odd[["flat"]], output="raw"), 1 / 3000)


@pytest.mark.parametrize(
    ("settings", "species", "message"),
    [
        ({}, ["a", "b", "background"], "no background"),
        ({}, [None] * 3, "no records"),
        ({}, ["a", None], "one label per row"),
        ({}, "species", r"X\.pop"),
        ({"effort": "none"}, ["a", "b", None], "'shared'"),
        ({"regularization": "auto"}, ["a", "b", None], "regularization must be"),
    ],
)
def test_mistakes_are_named(settings, species, message):
    with pytest.raises(ValueError, match=message):
        MultiSpeciesMaxent(**settings).fit([[1], [2], [3]], species)


def test_an_unfinished_fit_warns(group):
    with pytest.warns(nar.ConvergenceWarning, match="did not converge"):
        assert not MultiSpeciesMaxent(max_iter=1).fit(*group[:2]).converged_


def test_held_out_scores_do_not_reward_the_effort():
    X, species = simulate([[0, 0, 0], [0, 1.5, 0], [0, -1.5, 0], [0, 0, 0]], [200, 200, 200, 1])
    X, cv = X[["road", "heat"]], nar.SpatialBlocks(3)
    blind = nar.cross_validate_species(MultiSpeciesMaxent(), X, species, cv=cv)
    assert blind["tested"].tolist() == [200, 200, 200, 0]
    assert_allclose(blind["auc"], [0.5, 0.5, 0.5, np.nan], atol=0.1)
    biased = nar.cross_validate_species(MultiSpeciesMaxent(effort="ignore"), X, species, cv=cv)
    assert biased["auc"].min() > 0.7


@pytest.fixture(scope="module")
def chequered():
    """Two species that differ by an interaction alone, and a third that is everywhere."""
    X, species = simulate([[0, 0, 0]], 1500)
    kinds = np.where(X["rain"] * X["heat"] > 0, "same", "opposite").astype(object)
    kinds[::5] = "common"
    species = species.mask(species.notna(), kinds)
    return X, species, MultiSpeciesMaxent().fit(X, species)


def test_trees_bring_interactions_to_every_answer(chequered):
    X, species, model = chequered
    land, same = X[-3000:], model["same"]
    truth = land["rain"] * land["heat"] > 0
    smooth = MultiSpeciesMaxent(tree_weight=0).fit(X, species)["same"]
    assert roc_auc_score(truth, smooth.predict(land)) < 0.6
    assert roc_auc_score(truth, same.predict(land)) > 0.95
    area = same.predict(land, threshold="max_sss").mean()
    assert area == pytest.approx(same.thresholds_.loc["max_sss", "area"], abs=0.001)
    assert area == pytest.approx(0.5, abs=0.1)
    curve = same.response_curves("rain")
    typical = X[(species == "same").to_numpy()].mean()
    sites = pd.DataFrame({**typical, "rain": curve["value"]})
    assert_allclose(curve["response"], same.predict(sites), rtol=1e-5)
    # The two models disagree most far from the axes.
    doubt, is_far = same.predict_std(land), abs(land["rain"] * land["heat"]) > 0.5
    assert doubt[is_far].mean() > 1.1 * doubt[~is_far].mean()


def test_trees_average_over_a_missing_layer(chequered):
    X, _, model = chequered
    known, unknown = (model["same"].predict(t) for t in (X, X.assign(heat=np.nan)))
    assert unknown.std() < known.std() / 3


def test_which_layers_were_measured_does_not_tell_species_apart():
    X, species = simulate([[0, 0, 0]] * 2, 400)
    X.loc[(species == "s0").to_numpy(), "heat"] = np.nan
    model = MultiSpeciesMaxent().fit(X, species)
    assert abs(model.score_samples(X[-3000:]).diff(axis=1)["s1"].mean()) < 0.1


def test_longer_lists_of_species_are_partly_richness():
    rng = np.random.default_rng(0)
    land = pd.DataFrame(rng.uniform(-1, 1, (3000, 2)), columns=["rain", "heat"])
    sites, kinds = np.nonzero(rng.random((600, 8)) < 0.35 * np.exp(land.to_numpy()[:600, :1]))
    X, species = pd.concat([land.iloc[sites], land]), np.r_[kinds, [np.nan] * 3000]
    apart = X + rng.normal(0, 1e-9, X.shape)
    together, apart = (MultiSpeciesMaxent().fit(t, species).score_samples(land) for t in (X, apart))
    assert 0.3 < np.polyfit(land["rain"], (together - apart).mean(axis=1), 1)[0] < 0.6


def test_the_memory_formula_covers_a_fit(monkeypatch):
    needs = []
    monkeypatch.setattr(_group, "check_memory", lambda n_bytes, *_: needs.append(n_bytes))
    X = np.random.default_rng(0).normal(size=(300, 60))
    tracemalloc.start()
    MultiSpeciesMaxent(tol=1).fit(X, [*"abcd" * 25, *[None] * 200])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert needs[0] / 2 < peak < needs[0]


def test_many_idle_layers_do_not_feed_on_their_own_noise():
    X, species = simulate(spread_out(4, 0), 60)
    X = X.assign(
        **{f"n{d}": v for d, v in enumerate(np.random.default_rng(0).random((30, len(X))))}
    )
    assert MultiSpeciesMaxent().fit(X, species).n_iter_ < 10


def test_a_threshold_keeps_its_share_of_new_records():
    X, species = simulate(spread_out(12, 0), 120)
    is_new = (np.arange(len(X)) % 2 == 0) & species.notna().to_numpy()
    model = MultiSpeciesMaxent().fit(X[~is_new], species[~is_new])
    kept = [model[s].predict(X[is_new & (species == s)], threshold="p10") for s in model.species_]
    assert 0.82 < np.mean(kept) < 0.95
