import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import spearmanr
from sklearn.ensemble import BaggingClassifier, VotingClassifier
from sklearn.metrics import roc_auc_score, roc_curve
from sklearn.model_selection import KFold, cross_val_score

import notatrandom as nar
from notatrandom import Maxent, SpatialBlocks


def placed(X, places):
    return X.set_axis(pd.MultiIndex.from_arrays(places.T, names=["x", "y"]))


def test_blocks_stay_whole_and_share_out_the_presences(sites):
    X, y = sites
    places = np.random.default_rng(0).uniform(0, 100, (len(X), 2))
    splits = list(SpatialBlocks(4, block_size=20).split(placed(X, places), y))
    folds = np.full(len(X), -1)
    for fold, (train, test) in enumerate(splits):
        assert sorted([*train, *test]) == list(range(len(X)))
        folds[test] = fold
    blocks = (places - places[y == 1].min(axis=0)) // 20
    assert pd.Series(folds).groupby(list(blocks.T)).nunique().max() == 1
    assert_allclose(np.bincount(folds[y == 1]), 30, atol=4)
    in_columns = SpatialBlocks(4, block_size=20, coordinates=["e", "n"])
    for other in (
        in_columns.split(X.assign(e=places[:, 0], n=places[:, 1]), y),
        SpatialBlocks(4, block_size=20).split(X, np.where(y, "fern", None), places),
    ):
        assert_array_equal(next(other)[1], splits[0][1])
    scores = cross_val_score(Maxent(), X, y, groups=places, cv=SpatialBlocks(3), scoring="roc_auc")
    assert scores.min() > 0.7


def test_blocks_that_cannot_be_made(sites):
    X, y = sites
    places = np.random.default_rng(0).random((len(X), 2))
    for splitter, groups, message in [
        (SpatialBlocks(), None, "two coordinates"),
        (SpatialBlocks(coordinates=["e", "n"]), None, "two coordinates"),
        (SpatialBlocks(block_size=2), places, "1 block.*Lower block_size"),
        (SpatialBlocks(), places * (1 - y[:, None]), "1 block|different regions"),
        (SpatialBlocks(), places + 1e6 * y[:, None], "different systems"),
    ]:
        with pytest.raises(ValueError, match=message):
            next(splitter.split(X, y, groups))


def test_spatial_folds_resist_clusters_of_records(tmp_path):
    # Twelve plots were each recorded ten times, and no layer matters.
    rng = np.random.default_rng(0)
    rows = np.r_[np.repeat(np.arange(12), 10), 12:600]
    X = placed(pd.DataFrame(rng.normal(size=(600, 5))[rows]), rng.random((600, 2))[rows])
    model = Maxent(regularization=[0.5, 8], n_folds=3, random_state=0)
    assert model.fit(X, rows < 12).regularization_ == 0.5
    assert model.set_params(cv=SpatialBlocks(3)).fit(X, rows < 12).regularization_ == 8
    model.save(tmp_path / "model.nar")
    assert_array_equal(nar.load(tmp_path / "model.nar").predict(X), model.predict(X))
    assert model.cv is not None


def test_a_splitters_score_is_that_of_the_held_out_land(sites):
    X, y = sites
    model = Maxent(["linear"], regularization=[1e-6, 1e3], cv=KFold(2)).fit(X, y)
    held_out = []
    for train, test in KFold(2).split(X):
        fit = Maxent(["linear"], regularization=1e-6, clamp=False).fit(X.iloc[train], y[train])
        p = fit.predict(X.iloc[test], output="raw")
        held_out += list(np.log(p / p.sum())[y[test] == 1])
    assert_allclose(model.cv_results_["score"], [-np.log(750), np.mean(held_out)], atol=1e-4)
    with pytest.raises(ValueError, match="cv must be"):
        model.set_params(cv="spatial").fit(X, y)


def test_thresholds_follow_their_rules(sites):
    X, y = sites
    model = Maxent().fit(X, y)
    suitability = model.predict(X)
    table = nar.presence_thresholds(y, suitability)
    pd.testing.assert_frame_equal(table, model.thresholds_)
    area, sensitivity, cuts = roc_curve(y, suitability)
    assert table.loc["max_sss", "threshold"] == cuts[(sensitivity - area).argmax()]
    assert table["sensitivity"].tolist()[:2] == [1, 0.9]
    assert table.loc["equal", ["sensitivity", "area"]].sum() == pytest.approx(1, abs=0.02)
    for rule, row in table.iterrows():
        inside = model.predict(X, output="raw", threshold=rule)
        assert_allclose([inside[y == 1].mean(), inside[y == 0].mean()], row[1:])
    assert_array_equal(
        model.predict(X, output="logistic", threshold=0.5), model.decision_function(X) >= 0
    )
    for threshold in ("median", 50):
        with pytest.raises(ValueError, match="threshold must be"):
            model.predict(X, threshold=threshold)


def test_the_boyce_index():
    rng = np.random.default_rng(0)
    suitability = np.r_[0, 1, rng.random(3000)]
    y = rng.random(3002) < 0.1 + 0.2 * suitability
    windows = [(suitability >= low) & (suitability <= low + 0.25) for low in np.arange(13) / 16]
    expected = spearmanr(range(13), [y[w].sum() / (~y[w]).sum() for w in windows])[0]
    assert nar.boyce_index(y, suitability, window=0.25, n_windows=13) == pytest.approx(expected)
    assert nar.boyce_index(y, 1 - suitability) < -0.8
    assert nar.boyce_index(y, 0 * suitability) == 0
    with pytest.raises(ValueError, match="background"):
        nar.boyce_index([1, 1], [0.1, 0.2])


def test_scikit_learns_ensembles(sites):
    X, y = sites[0].drop(columns="soil").dropna(how="all"), sites[1]
    y = y[X.index]
    members = [("plain", Maxent(["linear"])), ("curved", Maxent())]
    vote = VotingClassifier(members, voting="soft").fit(X, y)
    expected = np.mean([model.fit(X, y).predict(X) for _, model in members], axis=0)
    assert_allclose(vote.predict_proba(X)[:, 1], expected)
    bag = BaggingClassifier(Maxent(), 3, random_state=0).fit(X, y)
    assert roc_auc_score(y, bag.predict_proba(X)[:, 1]) > 0.75


def test_mess_by_hand():
    X = pd.DataFrame(
        {"rain": np.arange(100.0), "heat": np.arange(100.0) / 9.9, "soil": [1, 2] * 50}
    )
    model = Maxent(categorical=["soil"]).fit(X, X["rain"] > 90)
    sites = [[49.5, 5, 1], [9.5, 5, 2], [79.5, np.nan, -9999], [50, -2, 1], [198, 5, 1], [50, 5, 3]]
    found = model.mess(pd.DataFrame([*sites, [np.nan] * 3], columns=X.columns))
    assert_allclose(found["similarity"], [100, 20, 40, -20, -100, -100, np.nan])
    assert found["layer"].dropna().tolist() == ["rain", "rain", "rain", "heat", "rain", "soil"]


def test_the_bootstrap_matches_the_spread_over_new_samples():
    rng = np.random.default_rng(0)
    land, sites = rng.normal(size=(600, 1)), [[-1.0], [-0.5], [0.0]]

    def fit(**settings):
        X = np.vstack([rng.normal(0.7, size=(50, 1)), land])
        return Maxent(["linear"], **settings).fit(X, np.arange(650) < 50)

    spread = np.std([fit().predict(sites) for _ in range(40)], axis=0)
    assert_allclose(fit(n_bootstraps=60, random_state=0).predict_std(sites), spread, rtol=0.4)
    with pytest.raises(ValueError, match="n_bootstraps=30"):
        fit().predict_std(sites)


def test_background_at_sea_is_pointed_out(sites):
    X, y = sites
    at_sea = (y == 0) & (np.arange(len(y)) % 3 == 0)
    with pytest.warns(nar.DataWarning, match=r"31?\d?% of the background.*\['height'\].*sea"):
        Maxent().fit(X.assign(height=np.where(at_sea, np.nan, np.arange(len(y)) % 7)), y)
