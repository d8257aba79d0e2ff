"""Weights, groups, ids, vanishing columns, and what a fitted model keeps."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist
from scipy.special import expit
from sklearn import config_context
from sklearn.base import clone
from sklearn.metrics import log_loss
from sklearn.model_selection import GroupKFold, cross_validate
from sklearn.neighbors import KNeighborsClassifier

import notatrandom as nar
from notatrandom._persist.state import flatten
from notatrandom._stats.factors import FactorPrior
from notatrandom.predict._discriminant_training import quadratic_path
from notatrandom.predict._strategies import rough_mixture
from tests.predict.samples import as_sample, curved_target, gaussian_classes

CLASSIFIER = nar.MissingDataClassifier(random_state=0)
LOGISTIC = nar.MissingDataClassifier("logistic", "augmented", random_state=0)


@pytest.mark.parametrize("model", [CLASSIFIER, nar.MissingDataRegressor(random_state=0)], ids=str)
def test_whole_weights_are_repeated_rows_at_any_scale(model):
    X, y = gaussian_classes(60, apart=0.5)
    counts = np.random.default_rng(0).integers(4, size=60)
    weighted = clone(model).fit(X, y, 1024 * counts)
    repeated = clone(model).fit(X.repeat(counts, axis=0), y.repeat(counts))
    pd.testing.assert_frame_equal(weighted.blend_, repeated.blend_)
    assert np.array_equal(weighted.predict(X), repeated.predict(X))


def test_sample_and_class_weights_move_the_odds_alike():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 2))
    y = rng.random(600) < expit(X[:, 0] - 1.5)
    by_row = clone(CLASSIFIER).fit(X, y, np.where(y, 4, 1)).predict_proba(X)
    by_class = clone(CLASSIFIER).set_params(class_weight={True: 4}).fit(X, y).predict_proba(X)
    for proba in (by_row, by_class):
        assert np.abs(proba[:, 1] - expit(X[:, 0] - 1.5 + np.log(4))).mean() < 0.06
    balanced = clone(LOGISTIC).set_params(class_weight="balanced").fit(X, y)
    np.testing.assert_allclose(balanced.predict_proba([[np.nan, np.nan]]), 0.5)


def test_a_contingency_table_is_learned_from_its_counts():
    cells = pd.DataFrame({"a": [0, 0, 1, 1] * 2, "b": [0, 1] * 4})
    counts = [90, 10, 20, 80, 10, 90, 80, 20]
    model = clone(CLASSIFIER).fit(cells, [0] * 4 + [1] * 4, counts)
    np.testing.assert_allclose(
        model.predict_proba(cells[:4])[:, 1], [0.1, 0.9, 0.8, 0.2], atol=0.05
    )


def test_bad_weights_and_groups_are_named():
    X, y = gaussian_classes(20)
    for settings, arguments, message in [
        ({}, {"sample_weight": np.arange(-1, 19)}, "sample_weight.*row 0"),
        ({}, {"sample_weight": [None] * 20}, "sample_weight is missing"),
        ({}, {"sample_weight": np.zeros(20)}, "zero"),
        ({}, {"groups": [1, 2]}, "groups has the shape"),
        ({}, {"groups": ["one"] * 20}, "two or more groups"),
        ({"class_weight": {"1": 2}}, {}, r"class_weight names \['1'\]"),
        ({"class_weight": "even"}, {}, "class_weight must be"),
        ({"learner": KNeighborsClassifier()}, {"sample_weight": y + 1}, "takes no sample_weight"),
    ]:
        with pytest.raises(ValueError, match=message):
            clone(LOGISTIC).set_params(**settings).fit(X, y, **arguments)


def visits(seed):
    """Five nearly equal rows for each of 60 patients, whose outcome is noise."""
    rng = np.random.default_rng(seed)
    patient = np.repeat(np.arange(60), 5)
    X = rng.normal(size=(60, 4))[patient] + 0.01 * rng.normal(size=(300, 4))
    return X, rng.integers(2, size=60)[patient], patient


def test_groups_keep_the_model_from_recognising_its_patients():
    (X, y, patient), (X_new, y_new, _) = visits(0), visits(1)
    grouped, plain = clone(CLASSIFIER).fit(X, y, groups=patient), clone(CLASSIFIER).fit(X, y)
    assert plain.blend_.log_loss.min() < 0.3 < 0.6 < grouped.blend_.log_loss.min()
    assert log_loss(y_new, grouped.predict_proba(X_new)) < 0.75


def test_folds_keep_groups_whole_and_spread_a_rare_class():
    groups = np.arange(120) // 3
    y = (np.arange(120) % 30 == 1).astype(int)
    fold = replace(as_sample(np.zeros((120, 1)), y, 2), groups=groups).folds(4)
    assert (fold.reshape(-1, 3) == fold[::3, None]).all()
    assert sorted(fold[y == 1]) == [0, 1, 2, 3]


def test_weights_and_groups_are_routed():
    X, y, patient = visits(0)
    extras = {"groups": patient, "sample_weight": 1 + 3 * y}
    with config_context(enable_metadata_routing=True):
        model = clone(LOGISTIC).set_fit_request(groups=True, sample_weight=True)
        model.set_score_request(sample_weight=False)
        found = cross_validate(model, X, y, cv=GroupKFold(2), params=extras, return_estimator=True)
    rows = next(GroupKFold(2).split(X, y, patient))[0]
    direct = clone(LOGISTIC).fit(X[rows], y[rows], **{k: v[rows] for k, v in extras.items()})
    assert np.array_equal(found["estimator"][0].predict_proba(X), direct.predict_proba(X))


@pytest.mark.parametrize(
    ("name", "numbers", "is_grouped"),
    [
        ("row id", np.arange(200), False),
        ("subjectID", np.arange(200) // 4 * 7, False),
        ("who", np.arange(200) // 10, True),
    ],
)
def test_an_id_is_not_a_feature(name, numbers, is_grouped):
    y = np.repeat([0, 1], 100)  # the controls were entered first
    X = pd.DataFrame({name: numbers, "x": y + np.random.default_rng(0).normal(size=200)})
    groups = numbers if is_grouped else None
    with pytest.warns(nar.DataWarning, match=rf"\['{name}'\] are ids.*ids=None"):
        model = clone(LOGISTIC).fit(X, y, groups=groups)
    assert model.score(X, y) < 0.8
    assert np.array_equal(model.predict_proba(X), model.predict_proba(X.assign(**{name: 5})))
    assert clone(LOGISTIC).set_params(ids=None).fit(X, y).score(X, y) > 0.95
    named = clone(LOGISTIC).set_params(ids=name).fit(X, y, groups=groups)
    assert np.array_equal(named.predict_proba(X), model.predict_proba(X))


def test_serial_numbers_under_another_name_are_refused_if_they_matter():
    x = np.random.default_rng(0).normal(size=80)
    X, model = (
        pd.DataFrame({"year": np.arange(1940, 2020), "x": x}),
        nar.MissingDataRegressor("linear"),
    )
    with pytest.raises(ValueError, match=r"'year' holds serial numbers.*ids=\['year'\].*ids=None"):
        model.fit(X, X.year / 10 + x)
    with pytest.warns(nar.DataWarning, match="are ids"):
        model.fit(X, 2 * x)
    assert model.fit(X[["year"]], X.year / 2).score(X[["year"]], X.year / 2) > 0.99


@pytest.mark.parametrize("model", [CLASSIFIER, nar.MissingDataRegressor(random_state=0)], ids=str)
def test_the_default_keeps_no_training_row(model):
    X = curved_target(211)[0]
    model = clone(model).fit(X, (X**2).sum(axis=1) > 5)
    (member,) = (m for m in model._blend.members if hasattr(m.models[0], "centres"))
    mapped = member.scalings[0](X) @ member.models[0].metric
    assert cdist(mapped, member.models[0].centres).min() > 1e-3
    assert not [name for name, value in flatten(model)[1].items() if 211 in np.shape(value)]


def test_an_outlier_and_a_class_of_one_are_not_kept_as_means():
    X, y = gaussian_classes(400, missing=0)
    X[0], y[0] = 30, 2
    sample = as_sample((X - X.mean(axis=0)) / X.std(axis=0), y, 3)
    densities = next(quadratic_path(sample, noise_floor=0.1)).densities
    mixture = rough_mixture(sample, 4, 1, FactorPrior(0.1, np.full(4, 1e-4)))
    assert max(each.means.min(axis=1).max() for each in [*densities, mixture]) < 2
    assert np.exp(mixture.log_weights).sum() == pytest.approx(1)


def patients(seed, n_rows=1200):
    """A test that is mostly skipped for the ill, a rare symptom and a skewed dose."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"age": rng.normal(size=n_rows), "lab": rng.normal(size=n_rows)})
    X["symptom"], X["dose"] = rng.random(n_rows) < 0.1, np.exp(1.5 * rng.normal(size=n_rows))
    y = rng.random(n_rows) < expit(X.age + X.lab + 4 * X.symptom + np.log(X.dose) - 2)
    return X.assign(lab=X.lab.mask(rng.random(n_rows) < np.where(y, 0.6, 0.1))), y


def test_the_mean_risk_stays_put_when_a_column_vanishes():
    model, X = clone(CLASSIFIER).fit(*patients(0)), patients(1)[0]

    def risk(table):
        return model.predict_proba(table)[:, 1]

    before = pytest.approx(risk(X).mean(), abs=0.03)
    assert risk(X.assign(symptom=None)).mean() == before
    assert risk(X.assign(dose=None)).mean() == before
    with pytest.warns(nar.DataWarning, match=r"\['lab'\] have no value.*vanished=None"):
        found = risk(X.assign(lab=None))
    assert found.mean() == before
    model.set_params(vanished="lab")
    assert risk(X[:1].assign(lab=None)) == pytest.approx(found[0])
    model.set_params(vanished=None)
    assert risk(X.assign(lab=None)).mean() > found.mean() + 0.1


def test_a_dose_that_rises_with_the_groups_labels_is_a_feature():
    rng = np.random.default_rng(0)
    group = rng.integers(6, size=200)
    X = pd.DataFrame({"dose": 10.0 * group, "noise": rng.normal(size=200)})
    y = X["dose"] + rng.normal(size=200)
    model = nar.MissingDataRegressor("linear", "mean", random_state=0).fit(X, y, groups=group)
    assert model.score(X, y) > 0.99
