"""The models that the behavioural suite runs on, and the data that it fits them to."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial

import notatrandom as nar


@dataclass(frozen=True)
class Case:
    """`make(**settings)` gives a small, quick model. An `anchored` one gets random ratings."""

    name: str
    make: Callable
    anchored: bool = False
    corrects: bool = False  # predicts lower for unrated pairs than for rated ones
    models_response: bool = False

    def model(self, **settings):
        return self.make(**{"random_state": 0, **settings})

    def fit(self, train=None, random_ratings=None, **settings):
        """Fit to the standard data, or to `train` with `random_ratings` as its anchor."""
        if train is None:
            train, random_ratings = standard_data()[:2]
        anchor = random_ratings if self.anchored else None
        return self.model(**settings).fit(train, random_ratings=anchor)


def mixture(selection):
    return lambda **settings: nar.MultinomialMixture(3, selection=selection, tol=1e-5, **settings)


def dirichlet(selection):
    brief = {"n_sweeps": 60, "n_initial_clusters": 4, "max_samples": 20}
    return lambda **settings: nar.DirichletProcessMixture(selection=selection, **brief | settings)


def rbm(selection):
    return lambda **settings: nar.ConditionalRBM(6, selection=selection, **settings)


def ordinal(selection):
    return partial(nar.OrdinalFactors, 3, selection=selection, n_sweeps=70, burn_in=30)


def ensemble(**settings):
    models = {"ordinal": ordinal("auto")(), "mixture": mixture("auto")()}
    return nar.RatingEnsemble(models, n_folds=2, **settings)


SELECTS = {"corrects": True, "models_response": True}

CASES = [
    Case("mixture", mixture("ignore")),
    Case("mixture-cpt-v", mixture("cpt-v"), **SELECTS),
    Case("mixture-tilt", mixture("auto"), anchored=True, **SELECTS),
    Case("mixture-cpt-v+", mixture("cpt-v"), anchored=True, **SELECTS),
    Case("mixture-logit-vd", mixture("logit-vd"), **SELECTS),
    Case("mixture-logit-vd+", mixture("logit-vd"), anchored=True, **SELECTS),
    Case("dirichlet", dirichlet("ignore")),
    Case("dirichlet-cpt-v", dirichlet("cpt-v"), **SELECTS),
    Case("dirichlet-tilt", dirichlet("auto"), anchored=True, **SELECTS),
    Case("dirichlet-cpt-v+", dirichlet("cpt-v"), anchored=True, **SELECTS),
    Case("rbm", rbm("ignore")),
    Case("rbm-tilt", rbm("auto"), **SELECTS),
    Case("rbm-e-v", rbm("e-v"), anchored=True, **SELECTS),
    Case("ordinal", ordinal("ignore")),
    Case("ordinal-pattern", ordinal("auto"), **SELECTS),
    Case("ordinal-tilted", ordinal("auto"), anchored=True, **SELECTS),
    Case("ensemble", ensemble, anchored=True, **SELECTS),
]

# One case of each class, for what does not depend on the model of selection.
FAMILIES = [
    case
    for case in CASES
    if case.name in ("mixture-cpt-v+", "dirichlet-cpt-v+", "rbm-e-v", "ordinal-tilted", "ensemble")
]


@cache
def standard_data():
    """Chosen ratings, random ratings to anchor on, and random ratings to test on."""
    chosen, random = nar.simulate_ratings(
        500,
        40,
        response_probabilities=[0.1, 0.15, 0.3, 0.5, 0.7],
        n_components=3,
        noise=0.5,
        random_state=1,
    )
    test, anchor = random.split(0.2, random_state=0)
    return chosen, anchor, test


@cache
def fitted(case):
    """Shared between tests, which must not change it."""
    return case.fit()
