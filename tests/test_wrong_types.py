"""A setting of the wrong type gets an error of ours, never a raw one from deeper down."""

import inspect
import traceback
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import notatrandom as nar
from tests.every_model.specimens import (
    NUMBERS,
    SPECIMENS,
    draw_ratings,
    draw_table,
    fitted,
    quietly,
)

pytestmark = quietly

PACKAGE = Path(nar.__file__).parent
TABLE, RATINGS = draw_table(0), draw_ratings(0)
X, Y = TABLE[NUMBERS], TABLE["label"]
CHOSEN, RANDOM = RATINGS[RATINGS["chosen"]], RATINGS[~RATINGS["chosen"]]
PAIRS = ["u0", "u1"], [0, 1]
SPECIMEN = {specimen.name: specimen for specimen in SPECIMENS}
QUICK = {"mixture": nar.MultinomialMixture(2, max_iter=5)}
WRONG = [object(), "nonsense", [[None]], 1j]


def model(name):
    return fitted(SPECIMEN[name])


def mean_height(table):
    return pd.Series({"mean": table["height"].mean()}), pd.Series({"mean": 0.1})


# Each gives a function or a method with the arguments that it needs.
CALLS = {
    "Ratings": lambda: partial(nar.Ratings, CHOSEN),
    "Ratings.split": lambda: partial(nar.Ratings(CHOSEN).split),
    "simulate_ratings": lambda: partial(nar.simulate_ratings, n_users=20, n_items=5),
    "predict": lambda: partial(model("ordinal").predict, *PAIRS),
    "predict_response": lambda: partial(model("ordinal").predict_response, *PAIRS),
    "recommend": lambda: partial(model("ordinal").recommend, PAIRS[0], by="liked"),
    "explain": lambda: partial(model("ordinal").explain, *PAIRS, by="liked"),
    "similar_items": lambda: partial(model("ordinal").similar_items, PAIRS[1]),
    "clicks.recommend": lambda: partial(model("response").recommend, PAIRS[0]),
    "evaluate": lambda: partial(nar.evaluate, model("ordinal"), RANDOM),
    "evaluate_lists": lambda: partial(nar.evaluate_lists, CHOSEN[["user", "item"]], RANDOM),
    "estimate_error": lambda: partial(
        nar.estimate_error, model("ordinal").predict, CHOSEN, model=model("ordinal")
    ),
    "compare": lambda: partial(nar.compare, CHOSEN, RANDOM, models=QUICK),
    "cross_validate_users": lambda: partial(
        nar.cross_validate_users, QUICK["mixture"], CHOSEN, RANDOM, n_folds=2
    ),
    "selection_effect": lambda: partial(nar.selection_effect, CHOSEN, RANDOM),
    "selection_sensitivity": lambda: partial(nar.selection_sensitivity, CHOSEN, odds_ratios=[1]),
    "item_averages": lambda: partial(nar.item_averages, CHOSEN, RANDOM),
    "sample_imputations": lambda: partial(
        model("imputer").sample_imputations, TABLE[SPECIMEN["imputer"].columns], n=2
    ),
    "pool": lambda: partial(nar.pool, [[1.0], [1.2]], variances=[[0.1], [0.1]]),
    "pooled_test": lambda: partial(
        nar.pooled_test, [[1.0], [1.2]], [0], covariances=[[[0.1]], [[0.1]]]
    ),
    "tipping_point": lambda: partial(
        nar.tipping_point, nar.Imputer().fit(X), X, mean_height, "height", [0, 1], n=2
    ),
    "ampute": lambda: partial(nar.ampute, TABLE.dropna(), mechanism="mar"),
    "diagnose": lambda: partial(nar.diagnose, X),
    "littles_test": lambda: partial(nar.littles_test, X),
    "classify_mechanism": lambda: partial(nar.classify_mechanism, [[0.5, 0.5], [0.1, 0.9]]),
    "missing_kernel": lambda: partial(nar.missing_kernel, X),
    "Maxent.predict": lambda: partial(model("maxent-bootstrap").predict, X),
    "response_curves": lambda: partial(model("maxent-bootstrap").response_curves),
    "permutation_importance": lambda: partial(
        model("maxent-bootstrap").permutation_importance, X, Y, n_repeats=1
    ),
    "boyce_index": lambda: partial(nar.boyce_index, Y, np.arange(len(Y))),
    "read_table": lambda: partial(nar.read_table, "ratings.csv"),
    "read_ratings": lambda: partial(nar.read_ratings, "ratings.csv"),
}
FIRST_OF_ITS_CLASS = {type(specimen.model()): specimen for specimen in reversed(SPECIMENS)}


def raw_errors(call, function):
    """The errors that we did not raise. A switch takes anything, as `if` does."""
    parameters = inspect.signature(function).parameters.values()
    names = [p.name for p in parameters if p.default is not p.empty and type(p.default) is not bool]
    found = []
    for name in names:
        for value in WRONG:
            try:
                call(**{name: value})
            except Exception as error:
                last = traceback.extract_tb(error.__traceback__)[-1]
                if not (PACKAGE in Path(last.filename).parents and last.line.startswith("raise ")):
                    found.append(f"{name}={value!r}: {error!r} in {last.name}")
    return found


@pytest.mark.parametrize("kind", FIRST_OF_ITS_CLASS, ids=lambda kind: kind.__name__)
def test_settings_of_models(kind):
    specimen = FIRST_OF_ITS_CLASS[kind]
    data = specimen.draw(0)

    def fit(**setting):
        specimen.learn(specimen.model().set_params(**setting), data)

    assert raw_errors(fit, kind) == []


@pytest.mark.parametrize("name", CALLS)
def test_settings_of_calls(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    CHOSEN[["user", "item", "rating"]].to_csv("ratings.csv", index=False)
    call = CALLS[name]()
    call()
    assert raw_errors(call, call) == []
