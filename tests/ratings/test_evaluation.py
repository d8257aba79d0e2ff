import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import ndcg_score
from sklearn.model_selection import GridSearchCV, KFold

import notatrandom as nar
from notatrandom.ratings._evaluation._protocols import separate, user_folds
from notatrandom.ratings._scores import ndcg
from tests.ratings.cases import CASES, fitted, standard_data


def pairs(ratings):
    table = ratings.to_frame()
    return set(zip(table["user"], table["item"], strict=True))


def test_metrics_follow_their_definitions():
    model, test = fitted(CASES[0]), standard_data()[2].to_frame()
    asked = test["user"], test["item"]
    mae = np.abs(model.predict(*asked, statistic="median") - test["rating"]).mean()
    scored = test.assign(mean=model.predict(*asked), gain=2.0 ** test["rating"] - 1)
    assert nar.evaluate(model, test) == pytest.approx(
        {
            "mae": mae,
            "nmae": mae / 1.6,
            "mse": ((scored["mean"] - test["rating"]) ** 2).mean(),
            "ndcg": ndcg(*(scored[name].to_numpy() for name in ("mean", "gain", "user"))),
            "log_score": np.log(model.predict_proba(*asked)[test.index, test["rating"] - 1]).mean(),
        }
    )


def test_ndcg_averages_ties_as_scikit_learn_does():
    scores, gains = np.random.default_rng(0).integers(1, 4, (2, 30, 6)).astype(float)
    users = np.repeat(np.arange(30), 6)
    assert ndcg(scores.ravel(), gains.ravel(), users) == pytest.approx(ndcg_score(gains, scores))


def test_compare_never_scores_a_model_on_ratings_that_it_trained_on():
    trained, scored = set(), set()

    class Spy(nar.MultinomialMixture):
        def fit(self, train, y=None, *, random_ratings=None, withheld=None):
            trained.update(pairs(train), pairs(random_ratings))
            return super().fit(train, random_ratings=random_ratings)

        def _predict_ratings(self, test, **options):
            scored.update(pairs(test))
            return super()._predict_ratings(test, **options)

    chosen, _, random = standard_data()
    overlapping = pd.concat([random.to_frame(), chosen.to_frame().head(200)])
    table = nar.compare(chosen, overlapping, models={"spy": Spy(3)})
    assert table.index.tolist() == ["spy", "best constant"]
    assert not trained & scored
    assert pairs(random) <= trained | scored


def test_compare_without_random_ratings_says_what_it_cannot_show():
    models = {"plain": nar.MultinomialMixture(3, max_iter=2)}
    with pytest.warns(nar.SelectionWarning, match="held-out chosen"):
        table = nar.compare(standard_data()[0], models=models)
    assert set(table["tested_on"]) == {"chosen"}
    assert "max_iter" in table.loc["plain", "warning"]


def test_folds_keep_test_ratings_and_test_users_out_of_training():
    chosen, _, random = standard_data()
    sizes = {"test_size": 0.2, "anchor_size": 0.2, "validation_size": 0.1}
    tested_users = []
    for fold in user_folds(*separate(chosen, random), n_folds=3, seed=0, **sizes):
        parts = [
            fold.train,
            fold.anchor,
            fold.history,
            *fold.tests.values(),
            *fold.validation.values(),
        ]
        assert sum(map(len, parts)) <= len(chosen) + len(random)
        assert len(set().union(*map(pairs, parts))) == sum(map(len, parts))
        assert not set(fold.train.users) & set(fold.history.users)
        assert fold.train.n_withheld == len(fold.tests["weak", "chosen"]) + len(
            fold.validation["chosen"]
        )
        tested_users += fold.history.users.tolist()
    assert sorted(tested_users) == chosen.users.tolist()


def test_the_protocols_show_the_gain_from_modelling_selection():
    chosen, _, random = standard_data()
    plain, selective = (
        nar.cross_validate_users(
            nar.MultinomialMixture(3, selection=selection, random_state=0),
            chosen,
            random_ratings=random,
            random_state=0,
        )
        for selection in ("ignore", "cpt-v")
    )
    assert len(plain) == 4
    assert (plain.filter(like="_se") > 0).all(axis=None)
    for row in (("weak", "random"), ("strong", "random")):
        assert selective.loc[row, "mae"] < plain.loc[row, "mae"] - 2 * plain.loc[row, "mae_se"]


@pytest.mark.filterwarnings("ignore::notatrandom.UnknownIdWarning")
def test_grid_search_works_on_a_frame():
    model = nar.MultinomialMixture(selection="ignore", random_state=0)
    search = GridSearchCV(
        model, {"n_components": [1, 3]}, cv=KFold(2, shuffle=True, random_state=0)
    )
    assert search.fit(standard_data()[0].to_frame()).best_params_ == {"n_components": 3}


def test_the_seed_of_a_cross_validation_reaches_the_model():
    model = nar.MultinomialMixture(3, selection="ignore", tol=1e-3)
    first, second = (
        nar.cross_validate_users(model, standard_data()[0], n_folds=2, random_state=0)
        for _ in range(2)
    )
    pd.testing.assert_frame_equal(first, second, check_exact=True)
    assert model.random_state is None


def test_what_is_not_a_model_is_refused_by_name():
    chosen, anchor, _ = standard_data()
    for models in ([nar.OrdinalFactors()], {"mine": nar.OrdinalFactors}):
        with pytest.raises(TypeError, match="must map names to rating models"):
            nar.compare(chosen, anchor, models=models)
    with pytest.raises(TypeError, match="takes a rating model and then ratings"):
        nar.cross_validate_users(chosen, nar.OrdinalFactors())
