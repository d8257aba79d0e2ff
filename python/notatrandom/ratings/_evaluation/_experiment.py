"""The experiment of Marlin's thesis (2008): nine models, two protocols, two kinds of test."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import pandas as pd

from ..._base.checks import Seed, check_integer, check_number, draw_seed
from ..._base.loop import progress_bar
from ..._base.warnings import holding_warnings, warn
from .._dirichlet import DirichletProcessMixture
from .._mixture import MultinomialMixture
from .._model import RatingModel
from .._rbm import ConditionalRBM
from ._metrics import best_constant, evaluate, score_ratings
from ._protocols import GIVEN_FOR, Fold, separate, user_folds, with_standard_errors

SIZES = (1, 5, 10, 20)
BEST = "best"
TEST = ["protocol", "tested_on"]


class Entry(NamedTuple):
    """Only an `anchored` model is given random ratings."""

    name: str
    family: Callable[..., RatingModel]
    selection: str
    anchored: bool = False

    def sizes(self, sizes: Sequence[int]) -> Sequence[int | None]:
        return [None] if self.family is DirichletProcessMixture else sizes

    def fit(self, fold: Fold, size: int | None, **settings: Any) -> RatingModel:
        model = self.family(*([] if size is None else [size]), selection=self.selection, **settings)
        return model.fit(fold.train, random_ratings=fold.anchor if self.anchored else None)


ENTRIES = (
    Entry("mixture", MultinomialMixture, "ignore"),
    Entry("mixture, CPT-v", MultinomialMixture, "cpt-v"),
    Entry("mixture, Logit-vd", MultinomialMixture, "logit-vd"),
    Entry("mixture, CPT-v+", MultinomialMixture, "cpt-v", anchored=True),
    Entry("DP mixture", DirichletProcessMixture, "ignore"),
    Entry("DP mixture, CPT-v", DirichletProcessMixture, "cpt-v"),
    Entry("DP mixture, CPT-v+", DirichletProcessMixture, "cpt-v", anchored=True),
    Entry("RBM", ConditionalRBM, "ignore"),
    Entry("RBM, E-v", ConditionalRBM, "e-v", anchored=True),
)


def run_experiment(
    ratings: Any,
    random_ratings: Any,
    *,
    sizes: Sequence[int] = SIZES,
    n_folds: int = 5,
    test_size: float = 0.2,
    anchor_size: float = 0.1,
    validation_size: float = 0.1,
    random_state: Seed = 0,
    verbose: bool = False,
    n_jobs: int | None = None,
) -> pd.DataFrame:
    """Each metric's mean over folds of users, with its standard error.

    There is a row for each protocol, kind of test rating, model and size. The size "best" is the
    one with the lowest MAE on a fold's validation ratings of the kind tested, and `picked` lists
    it fold by fold. A model with no size, and the best constant, have only that row.
    """
    sizes = sorted({check_integer("each size", size) for size in sizes})
    check_number("validation_size", validation_size, high=0.5, strict=True)
    chosen, random = separate(ratings, random_ratings)
    if random is None:
        raise ValueError(
            "The experiment needs random ratings of pairs that were not also chosen, and there "
            "are none. Check that the two files differ."
        )
    seed = draw_seed(random_state)
    folds = list(
        user_folds(
            chosen,
            random,
            n_folds=n_folds,
            test_size=test_size,
            anchor_size=anchor_size,
            validation_size=validation_size,
            seed=seed,
        )
    )
    for fold in folds:
        _check_fold(fold)

    rows = []
    doubts: dict[tuple[str, Any], list[str]] = defaultdict(list)
    with progress_bar(len(ENTRIES) * n_folds, "experiment", verbose) as bar:
        for entry in ENTRIES:
            bar.set_postfix_str(entry.name)
            for number, fold in enumerate(folds):
                with holding_warnings() as caught:
                    rows += _model_rows(
                        entry, fold, sizes, random_state=seed + number, n_jobs=n_jobs
                    )
                for warning in caught:
                    doubts[entry.name, type(warning)].append(str(warning))
                bar.update()
    for (name, category), messages in doubts.items():
        reason = messages[0].partition(". ")[0].rstrip(".")  # the hints are settings fixed here
        warn(f"{name}, in {len(messages)} fit(s), such as this: {reason}.", category)
    for fold in folds:
        rows += [
            _row(test, "best constant", BEST, score_ratings(part, best_constant(part)))
            for test, part in fold.tests.items()
        ]
    return _summary(pd.DataFrame(rows))


def _check_fold(fold: Fold) -> None:
    parts = [
        (fold.anchor, "random ratings to anchor on", "Raise the anchor size"),
        *(
            (part, f"{kind} ratings to validate on", "Raise the validation size")
            for kind, part in fold.validation.items()
        ),
        *(
            (part, f"{kind} ratings for the {protocol} test", "Use fewer folds")
            for (protocol, kind), part in fold.tests.items()
        ),
    ]
    for part, what, hint in parts:
        if not part:
            raise ValueError(f"A fold has no {what}. {hint}, or give more ratings.")


def _model_rows(
    entry: Entry, fold: Fold, sizes: Sequence[int], **settings: Any
) -> list[dict[str, Any]]:
    scores = {}
    errors: dict[str, dict[int | None, float]] = {kind: {} for kind in fold.validation}
    for size in entry.sizes(sizes):
        model = entry.fit(fold, size, **settings)
        scores[size] = fold.scores(model)
        for kind, part in fold.validation.items():
            errors[kind][size] = evaluate(model, part, given=GIVEN_FOR[kind])["mae"]
    rows = []
    for test in fold.tests:
        by_size = errors[test[1]]
        best = min(by_size, key=by_size.__getitem__)
        rows += [_row(test, entry.name, size, scores[size][test]) for size in scores if size]
        rows.append(_row(test, entry.name, BEST, scores[best][test], picked=best))
    return rows


def _row(
    test: tuple[str, str],
    model: str,
    size: int | str,
    scores: dict[str, float],
    picked: int | None = None,
) -> dict[str, Any]:
    labels = {"model": model, "size": str(size), "picked": str(picked or "")}
    return dict(zip(TEST, test, strict=True)) | labels | scores


def _summary(by_fold: pd.DataFrame) -> pd.DataFrame:
    keys = [*TEST, "model", "size"]
    picked = by_fold.groupby(keys, sort=False)["picked"].agg(lambda sizes: " ".join(sizes).strip())
    table = with_standard_errors(by_fold, keys).assign(picked=picked).reset_index()
    return table.sort_values(TEST, ascending=False, kind="stable", ignore_index=True)
