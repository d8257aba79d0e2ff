"""`compare`: every model on one set of ratings."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..._base.checks import Seed, check_number, draw_seed
from ..._base.loop import progress_bar
from ..._base.warnings import SelectionWarning, holding_warnings, warn
from .._data import Ratings
from .._data._training import known_only
from .._dirichlet import DirichletProcessMixture
from .._ensemble import RatingEnsemble
from .._mixture import MultinomialMixture
from .._model import RatingModel, check_models
from .._ordinal import OrdinalFactors
from .._rbm import ConditionalRBM
from .._scores import summarise
from ._error_estimates import DoublyRobust, Losses
from ._metrics import best_constant, score_ratings
from ._protocols import GIVEN_FOR, separate

# The DP's CPT-v sampler redraws every cluster's whole table each sweep: minutes, beyond this size.
_WIDE_CATALOGUE = 20_000


class _Candidate(NamedTuple):
    """If `anchored`, the model is given the random ratings."""

    name: str
    model: RatingModel
    anchored: bool
    most_slots: float = math.inf  # items times levels


def _standard_candidates(has_anchor: bool, n_slots: int) -> list[_Candidate]:
    mixture, dirichlet = MultinomialMixture, DirichletProcessMixture
    candidates = [
        _Candidate("mixture", mixture(), has_anchor),
        _Candidate("mixture, selection ignored", mixture(selection="ignore"), False),
        _Candidate("mixture, CPT-v", mixture(selection="cpt-v"), False),
        _Candidate("mixture, Logit-vd", mixture(selection="logit-vd"), False),
        _Candidate("mixture, CPT-v+", mixture(selection="cpt-v"), True),
        _Candidate("mixture, anchored Logit-vd", mixture(selection="logit-vd"), True),
        _Candidate("DP mixture, selection ignored", dirichlet(selection="ignore"), False),
        _Candidate("DP mixture, CPT-v", dirichlet(selection="cpt-v"), False, _WIDE_CATALOGUE),
        _Candidate("DP mixture, CPT-v+", dirichlet(selection="cpt-v"), True, _WIDE_CATALOGUE),
        _Candidate("RBM", ConditionalRBM(), has_anchor),
        _Candidate("RBM, selection ignored", ConditionalRBM(selection="ignore"), False),
        _Candidate("RBM, E-v", ConditionalRBM(selection="e-v"), True),
        _Candidate("ordinal factors", OrdinalFactors(), False),
        _Candidate("ordinal factors, tilted", OrdinalFactors(), True),
        _Candidate("ensemble", RatingEnsemble(), has_anchor),
    ]
    return [
        one for one in candidates if (has_anchor or not one.anchored) and n_slots <= one.most_slots
    ]


def compare(
    train: Any,
    random_ratings: Any = None,
    *,
    models: Mapping[str, RatingModel] | None = None,
    anchor_size: float = 0.2,
    test_size: float = 0.2,
    random_state: Seed = 0,
    verbose: bool = False,
    n_jobs: int | None = None,
) -> pd.DataFrame:
    """Fit the rating models, and score them all on the same ratings, which none has seen.

    Parameters
    ----------
    train : Ratings or frame
        The ratings that users chose to give.
    random_ratings : Ratings or frame, optional
        A share `anchor_size` goes to the models that use an anchor, and the rest is the test. Pairs
        that are also in `train` are left out. Without random ratings a share `test_size` of `train`
        is the test, with a warning, since that cannot judge a model of selection.
    models : mapping from names to rating models, optional
        Your own models in place of the standard ones. Each is copied, and given the anchor.
        The standard ones leave out the slow DP with CPT-v beyond 20,000 items times levels.
    anchor_size, test_size : float
        The shares that `random_ratings` describes.
    random_state : int, Generator, RandomState or None
        Decides the split, and seeds each model that has no seed of its own.
    verbose : bool
        Show a progress bar.
    n_jobs : int, optional
        The number of threads of each model that sets none of its own.

    Returns
    -------
    DataFrame
        A row for each model and for the best constant, from the lowest MAE up. The columns are the
        metrics of `evaluate`; mae_se, the standard error of mae with users as clusters; tested_on,
        "random" or "chosen"; and warning, what the model's fit warned of. With no random ratings
        there are also corrected_mse and corrected_mse_se: the doubly robust MSE over all pairs,
        from `estimate_error`, which uses `OrdinalFactors` and so favours it. corrected_excess is
        how far that lies above the lowest, and corrected_excess_se the standard error of this
        difference, in which the doubt that all models share cancels.

    Examples
    --------
    >>> import notatrandom as nar
    >>> chosen, random = nar.simulate_ratings(200, 20, random_state=0)
    >>> models = {"factors": nar.OrdinalFactors(4, n_sweeps=60)}
    >>> nar.compare(chosen, random, models=models).index.tolist()
    ['factors', 'best constant']
    """
    chosen, random = separate(train, random_ratings)
    seed = draw_seed(random_state)
    if random is None:
        warn(
            "With no random ratings the models are scored on held-out chosen ratings. That cannot "
            "show how well they predict the ratings that users did not choose to give: see the "
            "column corrected_mse, which rests on the assumptions of OrdinalFactors.",
            SelectionWarning,
        )
        anchor, kind = None, "chosen"
        chosen, test = chosen.split(test_size, random_state=seed)
    else:
        share = check_number("anchor_size", anchor_size, high=1.0, strict=True)
        test, anchor = random.split(share, random_state=seed)
        test, anchor, kind = known_only(test), anchor or None, "random"
    if not len(test):
        raise ValueError("There are too few ratings to hold some out for a test.")

    if models is None:
        field = _standard_candidates(anchor is not None, chosen.n_items * len(chosen.scale))
    else:
        check_models(models)
        field = [_Candidate(name, model, True) for name, model in models.items()]
    rows = {"best constant": _row(test, best_constant(test), kind, "")}
    estimator, losses = None, {}
    if random is None:
        with holding_warnings():
            factors = OrdinalFactors(random_state=seed, n_jobs=n_jobs).fit(chosen)
            estimator = DoublyRobust.of(factors, test, None, None, seed)
        mean = estimator.mean_rating
        losses["best constant"] = estimator.losses(lambda users, items: mean)
    with progress_bar(len(field), "compare", verbose) as bar:
        for name, model, anchored, _ in field:
            bar.set_postfix_str(name)
            model = model._seeded_copy(seed, n_jobs)
            with holding_warnings() as caught:
                model.fit(chosen, random_ratings=anchor if anchored else None)
            _, probabilities = model._predict_ratings(test, given=GIVEN_FOR[kind])
            rows[name] = _row(test, probabilities, kind, " ".join(map(str, caught)))
            if estimator is not None:
                with holding_warnings():
                    losses[name] = estimator.losses(model.predict)
            bar.update()
    table = pd.DataFrame.from_dict(rows, orient="index").rename_axis("model")
    if estimator is not None:
        table = table.join(_corrected(estimator, losses))
    return table.sort_values("mae", kind="stable")


def _corrected(estimator: DoublyRobust, losses: dict[str, Losses]) -> pd.DataFrame:
    def scores(name: str, among: dict[str, Losses]) -> pd.DataFrame:
        rows = [estimator.errors(one).loc["doubly robust"].to_numpy() for one in among.values()]
        return pd.DataFrame(rows, list(among), [name, f"{name}_se"])

    table = scores("corrected_mse", losses)
    best = losses[table["corrected_mse"].idxmin()]
    excess = {name: (own[0] - best[0], own[1] - best[1]) for name, own in losses.items()}
    return table.join(scores("corrected_excess", excess))


def _row(test: Ratings, probabilities: np.ndarray, kind: str, warning: str) -> dict[str, Any]:
    errors = np.abs(summarise(probabilities, test.scale, "median") - test.scale[test._cells.codes])
    by_user = np.bincount(test._cells.users(), errors - errors.mean())
    mae_se = np.sqrt(np.sum(by_user**2)) / len(errors)
    scores = score_ratings(test, probabilities)
    return {**scores, "mae_se": mae_se, "tested_on": kind, "warning": warning}
