"""What holds for every model on any data."""

import pickle

import numpy as np
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import notatrandom as nar
from notatrandom._base.estimator import Model
from tests.every_model.specimens import SPECIMENS, assert_same, each, fitted, quietly

pytestmark = quietly

seeds = st.integers(0, 2**32 - 1)
shapes = st.tuples(seeds, st.integers(6, 60), st.floats(0, 0.6))


def examples(count):
    return settings(
        max_examples=count,
        derandomize=True,
        database=None,
        deadline=None,
        phases=[Phase.generate],
    )


def test_every_public_model_has_a_specimen():
    public = {getattr(nar, name) for name in nar.__all__}
    models = {kind for kind in public if isinstance(kind, type) and issubclass(kind, Model)}
    assert {type(specimen.model()) for specimen in SPECIMENS} == models


@each()
@examples(4)
@given(shape=shapes)
def test_answers_are_valid_and_unchanged_by_row_order_or_saving(specimen, tmp_path_factory, shape):
    data = specimen.draw(*shape)
    model = specimen.fit(data)
    answers = specimen.answers(model, data)
    for answer in answers.values():
        assert answer.dtype == object or np.isfinite(answer).all()
    if "predict_proba" in answers:
        assert (answers["predict_proba"] >= 0).all()
        np.testing.assert_allclose(answers["predict_proba"].sum(axis=1), 1)
    if isinstance(model, nar.Maxent):
        np.testing.assert_allclose(np.exp(answers["score_samples"]).sum(), 1)

    shuffled = data.sample(frac=1, random_state=0)
    assert_same(specimen.answers(specimen.fit(shuffled), data), answers, 1e-4)

    path = tmp_path_factory.mktemp("model") / "model.nar"
    model.save(path)
    for copy in (nar.load(path), pickle.loads(pickle.dumps(model))):
        assert repr(copy) == repr(model)
        assert_same(specimen.answers(copy, data), answers)


@each()
@examples(5)
@given(shape=shapes, seed=seeds)
def test_an_answer_does_not_depend_on_the_other_rows_or_their_order(specimen, shape, seed):
    data, model = specimen.draw(*shape), fitted(specimen)
    rows = np.random.default_rng(seed).integers(len(data), size=1 + seed % len(data))
    expected = {method: x[rows] for method, x in specimen.answers(model, data).items()}
    assert_same(specimen.answers(model, data.iloc[rows]), expected, 1e-10)
