"""A small, quick instance of every model, behind one interface."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
import pytest

import notatrandom as nar

NUMBERS = ["height", "weight", "count"]
LEVELS = ["colour", "flag"]
MIXED = NUMBERS + LEVELS

# Tiny data draws warnings of every kind. Each has its test beside its model.
quietly = pytest.mark.filterwarnings("ignore::notatrandom.NotAtRandomWarning")


def draw_table(seed, n_rows=60, missing=0.2):
    """Mixed columns that depend on a `label`, which is never missing."""
    rng = np.random.default_rng(seed)
    label = np.arange(n_rows) % 2
    height, weight, count, colour, shade, flag = 1.5 * label + rng.normal(size=(6, n_rows))
    words = np.array(["red", "green", "Zoë"], object)
    table = pd.DataFrame(
        {
            "height": height,
            "weight": 50 + 10 * (weight + height),
            "count": np.round(np.exp(count)),
            "colour": words[np.digitize(colour, [0.2, 1.3])],
            "shade": words[np.digitize(shade, [0.2, 1.3])],
            "flag": pd.array(flag > 0.7, "boolean"),
        }
    )
    gaps = rng.random(table.shape) < missing
    gaps[:4] = False
    return table.mask(gaps).assign(label=label)


def draw_ratings(seed, n_rows=60, missing=0.2):
    """Ratings by `n_rows // 3` users of 8 items. The column `chosen` is false for random ones."""
    rng = np.random.default_rng(seed)
    user, item = np.divmod(np.arange(n_rows // 3 * 8), 8)
    rating = np.clip(np.round(3 + (-1) ** (user + item) + rng.normal(size=len(user))), 1, 5)
    rating[:5] = range(1, 6)
    chosen = rng.random(len(user)) < (1 - missing) * (rating + 1) / 6
    chosen[:8], chosen[8:10] = True, False
    frame = pd.DataFrame({"user": [f"u{n}" for n in user], "item": item, "rating": rating})
    return frame.assign(chosen=chosen)[chosen | (item < 2) | (item == user % 8)]


@dataclass(frozen=True)
class Specimen:
    """`answers` maps the name of a method to its result, which has a row for each one asked of."""

    name: str
    make: Callable
    columns: list | None = None

    draw = staticmethod(draw_table)

    def model(self, **settings):
        return self.make(**{"random_state": 0, "n_jobs": 1} | settings)

    def fit(self, data, **settings):
        return self.learn(self.model(**settings), data)

    def learn(self, model, data):
        return model.fit(data[self.columns], data["label"])

    def answers(self, model, data):
        methods = ("predict_proba", "predict", "score_samples", "transform", "impute")
        return {
            name: np.asarray(getattr(model, name)(data[self.columns]))
            for name in methods
            if hasattr(model, name)
        }

    def exercise(self, model, data):
        """Call what `answers` leaves out."""
        if hasattr(model, "sample_imputations"):
            cycles = {"n_cycles": 1} if isinstance(model, nar.Imputer) else {}
            model.sample_imputations(data[self.columns], 2, **cycles)
        if hasattr(model, "predict_interval"):
            model.predict_interval(data[self.columns])
        if getattr(model, "n_bootstraps", 0):
            model.predict_std(data[self.columns])


@dataclass(frozen=True)
class RatingSpecimen(Specimen):
    anchored: bool = True

    draw = staticmethod(draw_ratings)

    def learn(self, model, data):
        random = data[~data["chosen"]] if self.anchored else None
        return model.fit(data[data["chosen"]], random_ratings=random)

    def answers(self, model, data):
        pairs = data["user"], data["item"]
        return {
            "predict_proba": model.predict_proba(*pairs),
            "predict": model.predict(*pairs, given="rated"),
        }

    def exercise(self, model, data):
        model.recommend(data["user"], 3)
        model.recommend(data["user"], 3, history=data, history_complete=True)
        if isinstance(model, nar.OrdinalFactors | nar.RatingEnsemble):
            model.similar_items(data["item"], 3)
            model.recommend(data["user"], 3, by="liked", history=data, history_adds=True)
            model.compact().update(data.assign(item=data["item"] + 1))


class ClicksSpecimen(RatingSpecimen):
    def learn(self, model, data):
        return model.fit(data[data["chosen"]])

    def answers(self, model, data):
        return {"predict_response": model.predict_response(data["user"], data["item"])}

    def exercise(self, model, data):
        super().exercise(model, data)
        model.similar_items(data["item"], 3)


class FeaturesSpecimen(RatingSpecimen):
    def learn(self, model, data):
        users = pd.DataFrame({"age": range(20)}, [f"u{n}" for n in range(20)])
        items = pd.DataFrame({"kind": list("aabbccab")})
        return model.fit(data[data["chosen"]], user_features=users, item_features=items)


class ThreeClassSpecimen(Specimen):
    """A third class begins at a threshold, which suits trees."""

    def learn(self, model, data):
        return model.fit(data[self.columns], data["label"].mask(data["count"] >= 4, 2))


class RareClassSpecimen(Specimen):
    """One row alone has the third class, so the models for some patterns never see it."""

    def learn(self, model, data):
        return model.fit(data[self.columns], data["label"].mask(data.index == data.index.max(), 2))


class GroupSpecimen(Specimen):
    """Rows with the label 1 are records of two species, and the others are background."""

    def learn(self, model, data):
        species = pd.Series(np.where(data.index % 4 == 1, "fern", "gum"), data.index)
        return model.fit(data[self.columns], species.where(data["label"] == 1))

    def exercise(self, model, data):
        for member in (model["fern"], model.effort_):
            member.predict_std(data[self.columns])
            member.mess(data[self.columns])


class RulesSpecimen(Specimen):
    """An imputer of clustered rows, with a rule of each kind and enough rows for them."""

    @staticmethod
    def draw(seed, n_rows=60, missing=0.2):
        table = draw_table(seed, 60 + n_rows, 0.25)
        return table.assign(site=table.index % 6, double=2 * table["height"])


class IndicatorsSpecimen(Specimen):
    """The colours as a block of indicators, whose gaps differ."""

    @staticmethod
    def draw(seed, n_rows=60, missing=0.2):
        table = draw_table(seed, 60 + n_rows, 0.0)
        block = pd.get_dummies(table["colour"], dtype=float)
        gaps = np.random.default_rng(seed).random(block.shape) < 0.15
        return table.join(block.mask(gaps))


class SelectionSpecimen(Specimen):
    """The outcome is `weight`, and the label stands in for an instrument."""

    @staticmethod
    def draw(seed, n_rows=60, missing=0.2):
        return draw_table(seed, 100 + n_rows, 0.3).fillna({"height": 0.0, "colour": "red"})

    def model(self, **settings):
        return self.make()

    def learn(self, model, data):
        return model.fit(data[self.columns], data["weight"])

    def exercise(self, model, data):
        model.summary()


mixture = partial(nar.MultinomialMixture, 2, max_iter=30)
dirichlet = partial(nar.DirichletProcessMixture, n_sweeps=12, n_initial_clusters=3, max_samples=4)
rbm = partial(nar.ConditionalRBM, 3, max_iter=10)
ordinal = partial(nar.OrdinalFactors, 2, n_sweeps=12, burn_in=8)
latent_class = partial(nar.LatentClass, 2, n_init=1, max_iter=30)
classifier = nar.MissingDataClassifier
ruled_imputer = partial(
    nar.Imputer,
    clusters="site",
    derived={"double": "2 * height"},
    bounds={"count": (0, None)},
    not_at_random={"weight": ["flag"]},
)


def ensemble(**settings):
    return nar.RatingEnsemble({"ordinal": ordinal(), "mixture": mixture()}, n_folds=2, **settings)


SPECIMENS = [
    RatingSpecimen("mixture", partial(mixture, selection="ignore"), anchored=False),
    RatingSpecimen("mixture-tilt", mixture),
    RatingSpecimen("mixture-cpt-v", partial(mixture, selection="cpt-v")),
    RatingSpecimen("mixture-logit-vd", partial(mixture, selection="logit-vd")),
    RatingSpecimen("dirichlet", partial(dirichlet, selection="ignore"), anchored=False),
    RatingSpecimen("dirichlet-cpt-v", partial(dirichlet, selection="cpt-v")),
    RatingSpecimen("rbm", partial(rbm, selection="e-v")),
    RatingSpecimen("ordinal", ordinal),
    FeaturesSpecimen("ordinal-features", ordinal),
    RatingSpecimen("ensemble", ensemble),
    ClicksSpecimen("response", nar.ResponseModel),
    Specimen("factor-mixture", partial(nar.FactorMixture, 2, 1, max_iter=30), NUMBERS),
    Specimen("latent-class", latent_class, LEVELS),
    Specimen("latent-class-cpt-v", partial(latent_class, selection="cpt-v"), ["colour", "shade"]),
    Specimen("imputer", nar.Imputer, MIXED),
    RulesSpecimen("imputer-rules", ruled_imputer, [*MIXED, "site", "double"]),
    IndicatorsSpecimen("imputer-indicators", nar.Imputer, ["height", "red", "green", "Zoë"]),
    SelectionSpecimen(
        "heckman", partial(nar.HeckmanRegression, ["label"]), ["height", "colour", "label"]
    ),
    ThreeClassSpecimen("classifier", classifier, MIXED),
    Specimen("classifier-zero", partial(classifier, "logistic", "zero"), MIXED),
    Specimen("classifier-multiple", partial(classifier, "logistic", "multiple"), NUMBERS),
    RareClassSpecimen("classifier-reduced", partial(classifier, "logistic", "reduced"), NUMBERS),
    Specimen("regressor", nar.MissingDataRegressor, MIXED),
    Specimen("kernel-logistic", nar.KernelLogisticRegression, MIXED),
    Specimen("discriminant", partial(nar.FactorDiscriminant, n_factors=1, max_iter=20), MIXED),
    Specimen("maxent", nar.Maxent, MIXED),
    Specimen("maxent-tuned", partial(nar.Maxent, "linear", regularization=[0.5, 1, 2]), NUMBERS),
    Specimen("maxent-bootstrap", partial(nar.Maxent, "linear", n_bootstraps=2), NUMBERS),
    GroupSpecimen("maxent-group", nar.MultiSpeciesMaxent, MIXED),
]


def assert_same(answers, expected, tolerance=0.0):
    assert answers.keys() == expected.keys()
    for method, answer in answers.items():
        actual, wanted = (pd.DataFrame(x).infer_objects() for x in (answer, expected[method]))
        pd.testing.assert_frame_equal(
            actual, wanted, check_dtype=False, rtol=tolerance, atol=tolerance, obj=method
        )


def each(specimens=SPECIMENS):
    return pytest.mark.parametrize("specimen", specimens, ids=lambda specimen: specimen.name)


_FITTED = {}


def fitted(specimen):
    """Fitted to `specimen.draw(0)`, and shared between tests, which must not change it."""
    if specimen.name not in _FITTED:
        with warnings.catch_warnings(action="ignore", category=nar.NotAtRandomWarning):
            _FITTED[specimen.name] = specimen.fit(specimen.draw(0))
    return _FITTED[specimen.name]
