"""`notatrandom predict`."""

from argparse import Namespace
from typing import Any

import numpy as np
import pandas as pd

from .._base.errors import InputError
from ..ratings import ResponseModel
from ..ratings._model import RatingModel
from ..ratings._scores import summarise
from ._inputs import settings_for
from ._models import as_ids, history_for, load_model, pairs_in, write_result


def run(arguments: Namespace) -> None:
    model = load_model(arguments, arguments.pairs)
    arguments.history = history = history_for(model, arguments)
    in_history = {} if history is None else {"user": [history._users]}
    pairs = pairs_in(arguments.pairs, arguments, model, history).reset_index(drop=True)
    for axis, known in (("user", model._users), ("item", model._items)):
        if pairs[axis].dtype.kind == "O":  # one word must not hide the numbers
            numbers, texts = pd.factorize(pairs[axis])
            pairs[axis] = as_ids(map(str, texts), known, *in_history.get(axis, []))[numbers]
    if isinstance(model, ResponseModel):
        for name in ("given", "statistic", "probabilities"):
            if vars(arguments).get(name):
                cause = f"{arguments.model} is a model of clicks, and has no use for --{name}."
                raise InputError(cause, "Leave it out.")
        settings = settings_for(model.predict_response, arguments)
        columns = {"prediction": model.predict_response(pairs["user"], pairs["item"], **settings)}
    else:
        columns = _of_ratings(model, pairs, arguments)
    write_result(pairs.assign(**columns), f"{len(pairs):,} predictions", arguments)


def _of_ratings(model: RatingModel, pairs: pd.DataFrame, arguments: Namespace) -> dict[str, Any]:
    settings = settings_for(model.predict_proba, arguments)
    chances = model.predict_proba(pairs["user"], pairs["item"], **settings)
    predictions = summarise(chances, model.scale_, arguments.statistic or "mean")
    if arguments.statistic not in (None, "mean"):  # a level, which may be a word
        predictions = model.scale_labels_[np.searchsorted(model.scale_, predictions)]
    columns = {"prediction": predictions}
    if "probabilities" in arguments:
        columns |= {f"p_{x}": p for x, p in zip(model.scale_labels_, chances.T, strict=True)}
    return columns
