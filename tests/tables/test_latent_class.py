import itertools
import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.utils.estimator_checks import check_estimator

import notatrandom as nar

WORDS = ["never", "rarely", "sometimes", "often", "usually", "always"]


def survey(n_rows=400, sizes=(6, 2, 3, 6, 4, 5), reported=0.8, seed=0, n_classes=3):
    """Answers from 0 with gaps, and the same without. `reported` is a chance, or one per level."""
    rng = np.random.default_rng(seed)
    classes = rng.integers(n_classes, size=n_rows)
    bounds = [rng.dirichlet(np.full(size, 0.6), n_classes).cumsum(axis=1) for size in sizes]
    full = np.column_stack([(rng.random((n_rows, 1)) > b[classes]).sum(axis=1) for b in bounds])
    kept = rng.random(full.shape) < np.broadcast_to(reported, max(sizes))[full]
    kept[~kept.any(axis=1), 0] = True
    full = pd.DataFrame(full).add_prefix("q")
    return full.where(kept), full


def fit(table, n_components=3, **settings):
    return nar.LatentClass(n_components, **{"n_init": 1, "random_state": 0} | settings).fit(table)


def completions(model, row):
    """Every full row and class that agree with `row`, and its joint probability with `row`."""
    profiles = model.profiles_
    mu = {}
    if model.selection_ == "cpt-v":
        mu = dict(zip(model.scale_, model.response_probabilities_, strict=True))
    options = [profiles[q].columns if pd.isna(v) else [v] for q, v in row.items()]
    for full in itertools.product(*options):
        joint = model.weights_.copy()
        for (q, seen), v in zip(row.items(), full, strict=True):
            joint *= profiles[q][v].to_numpy()
            if mu:
                joint *= 1 - mu[v] if pd.isna(seen) else mu[v]
        yield full, joint


@pytest.mark.filterwarnings("ignore::notatrandom.SelectionWarning")
@pytest.mark.parametrize("selection", ["ignore", "cpt-v"])
def test_predictions_equal_enumeration(core, selection):
    table, _ = survey(200, (3, 2, 3, 3), reported=[0.4, 0.6, 0.8])
    model, rows = fit(table, 2, selection=selection), table.head(12)
    results = model.predict_proba(rows), model.score_samples(rows), model.impute(rows).to_numpy()
    for (_, row), classes, score, filled in zip(rows.iterrows(), *results, strict=True):
        full, joint = map(np.array, zip(*completions(model, row), strict=True))
        np.testing.assert_allclose(classes, joint.sum(axis=0) / joint.sum(), atol=1e-12)
        assert score == pytest.approx(np.log(joint.sum()))
        assert filled.tolist() == [
            np.bincount(v.astype(int), joint.sum(1)).argmax() for v in full.T
        ]


@pytest.mark.parametrize(("prior_count", "sizes"), [(0.0, (6, 2, 3)), (1.5, (300, 2, 126, 3))])
def test_a_pass_is_the_em_update(core, prior_count, sizes):
    table, _ = survey(2000, sizes)
    model = fit(
        table, prior_count=prior_count, max_iter=3, tol=0, accelerate=False, warm_start=True
    )
    twin = pickle.loads(pickle.dumps(model))
    for _ in range(2):  # a fit reports the parameters after its second pass
        classes = twin.predict_proba(table)
        counts = [pd.DataFrame(classes).groupby(table[q]).sum() + prior_count for q in table]
        weights = classes.sum(axis=0) + prior_count
        twin = pickle.loads(pickle.dumps(twin))
        twin._parameters = replace(
            twin._parameters,
            weights=weights / weights.sum(),
            profiles=np.ascontiguousarray(np.vstack([c / c.sum() for c in counts])),
        )
    model.set_params(max_iter=2).fit(table)
    np.testing.assert_allclose(model.score_samples(table), twin.score_samples(table), rtol=1e-5)


def test_maximum_likelihood_of_one_class_is_the_histograms():
    table, _ = survey()
    model = fit(table, 1, prior_count=0)
    counts = [table[q].value_counts() for q in table]
    log_likelihood = sum((c * np.log(c / c.sum())).sum() for c in counts)
    assert model.n_parameters_ == sum(len(c) - 1 for c in counts)
    assert model.objective_trace_[-1] == pytest.approx(log_likelihood)
    assert model.bic(table) == pytest.approx(model.n_parameters_ * np.log(400) - 2 * log_likelihood)
    assert model.aic(table) == pytest.approx(2 * model.n_parameters_ - 2 * log_likelihood)


@pytest.mark.filterwarnings("ignore::notatrandom.SelectionWarning")
@pytest.mark.parametrize("selection", ["ignore", "cpt-v"])
def test_the_coding_of_answers_changes_nothing(selection):
    table, _ = survey(120)
    words = table.map(lambda v: WORDS[int(v)], na_action="ignore")
    declared = words.astype(pd.CategoricalDtype([*WORDS, "unused"], ordered=True))
    expected = fit(table, selection=selection)
    for coded in (table + 1, (table * 10).astype("Int64").to_numpy(), words, declared):
        model = fit(coded, selection=selection)
        assert model.bic(coded) == pytest.approx(expected.bic(table), rel=1e-13)
        np.testing.assert_allclose(
            model.predict_proba(coded), expected.predict_proba(table), atol=1e-12
        )


@pytest.mark.parametrize("prior_count", [0, 1])
def test_the_objective_never_falls_and_bic_finds_the_classes(prior_count):
    table, _ = survey(1500, (4,) * 8)
    models = [fit(table, k, prior_count=prior_count, n_init=2) for k in (2, 3, 4)]
    assert np.argmin([model.bic(table) for model in models]) == 1
    for model in models:
        assert (np.diff(model.objective_trace_) > 1e-6 * model.objective_trace_[1:]).all()
        assert (np.diff(model.weights_) <= 0).all()


def test_cpt_v_recovers_the_selection_and_fills_better():
    truth = [0.3, 0.5, 0.7, 0.9]
    table, full = survey(3000, (4,) * 15, reported=truth)
    model = fit(table, selection="cpt-v", n_init=2)
    np.testing.assert_allclose(model.response_probabilities_, truth, atol=0.04)
    errors = [(m.impute(table) != full).to_numpy().sum() for m in (model, fit(table, n_init=2))]
    assert errors[0] < 0.85 * errors[1]


def test_cpt_v_says_when_it_cannot_work():
    table, _ = survey(200, (5, 5, 5))
    with pytest.warns(nar.SelectionWarning, match="barely identify"):
        fit(table, selection="cpt-v")
    with pytest.raises(ValueError, match=r"share one scale, but \['pet'\]"):
        fit(table.assign(pet=["cat", "dog"] * 100), selection="cpt-v")


def test_imputing_keeps_labels_dtypes_and_known_cells():
    table, _ = survey(sizes=(2, 3, 3, 4))
    table = pd.DataFrame(
        {
            "flag": table["q0"].astype("boolean"),
            "word": table["q1"].map({0: "None", 1: "some", 2: "all"}),
            "size": table["q2"].map({0: "s", 1: "m", 2: "l"}).astype("category"),
            "code": table["q3"].astype("Int64") + 2**53,
        }
    ).set_axis(range(800, 0, -2))
    model = fit(table)
    filled = model.impute(table[table.columns[::-1]])[table.columns]
    assert filled.notna().all(axis=None)
    pd.testing.assert_frame_equal(filled.where(table.notna()), table)
    assert "None" in model.profiles_["word"]


def test_an_unseen_level_is_kept_and_is_no_evidence():
    table, _ = survey()
    model, strange = fit(table), table.assign(q0=99)
    expected = model.predict_proba(table.assign(q0=np.nan))
    np.testing.assert_array_equal(model.predict_proba(strange), expected)
    assert (model.impute(strange)["q0"] == 99).all()


def test_empty_rows_and_columns_keep_their_place():
    table = survey()[0].assign(empty=np.nan, constant="x")
    table.loc[0] = np.nan
    with pytest.warns(nar.DataWarning, match="Nothing is known"):
        model = fit(table)
    np.testing.assert_allclose(model.predict_proba(table)[0], model.weights_)
    assert model.impute(table).isna().sum().tolist() == [0] * 6 + [400, 0]


def test_measurements_are_pointed_out():
    with pytest.warns(nar.DataWarning, match=r"\['height'\] are distinct"):
        fit(survey()[0].assign(height=np.linspace(1.5, 2, 400)))


def test_threads_saving_and_pickling_change_no_bit(core, tmp_path):
    table, _ = survey(6000, (5,) * 12 + (200,))
    models = [fit(table, max_iter=8, tol=0, n_jobs=n_jobs) for n_jobs in (1, 2, 5)]
    models[0].save(tmp_path / "model.nar")
    models += [nar.load(tmp_path / "model.nar"), pickle.loads(pickle.dumps(models[0]))]
    for model in models[1:]:
        np.testing.assert_array_equal(model.predict_proba(table), models[0].predict_proba(table))


@pytest.mark.filterwarnings("ignore::notatrandom.DataWarning")
def test_scikit_learns_checks():
    check_estimator(nar.LatentClass(n_init=1), on_skip=None)


@pytest.mark.filterwarnings("ignore::notatrandom.SelectionWarning")
@pytest.mark.parametrize("selection", ["ignore", "cpt-v"])
def test_draws_follow_the_joint_distribution_of_the_gaps(selection):
    table, _ = survey(300, (3, 3, 3), reported=[0.4, 0.6, 0.8])
    model, row = fit(table, 2, selection=selection), pd.Series({"q0": 1, "q1": None, "q2": None})
    expected = {full: joint.sum() for full, joint in completions(model, row)}
    first, second = model.sample_imputations(pd.DataFrame([row] * 5000), 2)
    shares = first.value_counts(normalize=True)
    for full, chance in expected.items():
        assert shares.get(full, 0) == pytest.approx(chance / sum(expected.values()), abs=0.02)
    assert not first.equals(second)
    assert model.sample_imputations(row.to_frame().T, 1)[0].equals(first[:1])
