"""The commands that use a saved recommender."""

from argparse import Namespace
from typing import Any

import numpy as np
import pandas as pd

from .._base.errors import InputError
from ..io._numbers import PLAIN_INTEGER
from ..ratings import Ratings, ResponseModel, evaluate, evaluate_lists
from ..ratings._model import RatingModel
from ..ratings._recommender import Recommender
from ..ratings._scores import summarise
from ._inputs import exposures_of, settings_for
from ._models import (
    as_ids,
    check_model_name,
    choices_in,
    history_for,
    load_model,
    open_model,
    pairs_in,
    ratings_or_clicks_in,
    save_model,
    write_result,
)


def run_predict(arguments: Namespace) -> None:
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
    probabilities = model.predict_proba(pairs["user"], pairs["item"], **settings)
    predictions = summarise(probabilities, model.scale_, arguments.statistic or "mean")
    if arguments.statistic not in (None, "mean"):  # a level, which may be a word
        predictions = model.scale_labels_[np.searchsorted(model.scale_, predictions)]
    columns = {"prediction": predictions}
    if "probabilities" in arguments:
        columns |= {f"p_{x}": p for x, p in zip(model.scale_labels_, probabilities.T, strict=True)}
    return columns


def run_recommend(arguments: Namespace) -> None:
    given = vars(arguments)
    files = [given.get(name) for name in ("candidates", "exclude")]
    for axis in ("user", "item"):
        if axis in given and not any([*files, arguments.history]):
            raise InputError(f"--{axis} names a column of a file.", f"For ids, use --{axis}s.")
    model = load_model(arguments, *files)
    settings = settings_for(model.recommend, arguments)
    settings["history"] = history_for(model, arguments)
    if "items" in given:
        settings["items"] = as_ids(arguments.items, model._items)
    for name, file in zip(("items", "exclude"), files, strict=True):
        if file is not None:
            settings[name] = _matching_pairs(file, model, settings["history"], arguments)
    users = None
    if "users" in given:
        history = settings["history"]
        users = as_ids(
            arguments.users, model._users, *([] if history is None else [history._users])
        )
    lists = model.recommend(users, arguments.n, **settings)
    summary = f"{len(lists):,} recommendations for {lists['user'].nunique():,} users"
    write_result(lists, summary, arguments)


def _matching_pairs(
    name: str, model: Recommender, history: Ratings | None, arguments: Namespace
) -> pd.DataFrame:
    """One word in a column makes all its ids text, which would match none of the model's."""
    pairs = pairs_in(name, arguments, model, history)
    users = model._users if history is None else history._users
    if users.are_text:
        pairs["user"] = pairs["user"].astype(str)
    for axis, known in (("user", users), ("item", model._items)):
        if pairs[axis].dtype.kind == "O" and not known.are_text:
            words = ~pairs[axis].astype(str).str.fullmatch(PLAIN_INTEGER)
            if words.any():
                raise InputError(
                    f"{name} has the {axis} {pairs[axis][words].iloc[0]!r}, but the model's "
                    f"{axis} ids are whole numbers.",
                    "Mend or remove it.",
                )
    return pairs


def run_similar(arguments: Namespace) -> None:
    model = load_model(arguments, needs_users=False)
    items = as_ids(arguments.items, model._items) if "items" in arguments else model.items_
    if "candidates" in arguments:
        arguments.candidates = as_ids(arguments.candidates, model._items)
    lists = model.similar_items(items, arguments.n, **settings_for(model.similar_items, arguments))
    write_result(lists, f"{len(lists):,} similar items for {lists['item'].nunique():,}", arguments)


def run_evaluate(arguments: Namespace) -> None:
    model = load_model(arguments, arguments.test)
    arguments.history = history_for(model, arguments)
    read = choices_in if "given" in arguments else ratings_or_clicks_in
    test = read(arguments.test, model, arguments)
    if "given" not in arguments:
        settings, threshold = settings_for(model.recommend, arguments), None
        if isinstance(model, RatingModel) and len(test) and settings.get("by") != "response":
            liked = model._criterion("liked", settings.get("like_threshold")).liked
            threshold = model.scale_labels_.tolist()[liked]
        train = Ratings._of(model._users, model._items, test._scale, model._cells.chosen)
        scores = evaluate_lists(
            model.recommend(test.users, arguments.n, **settings),
            test if len(test) else _pairs_of(test),
            arguments.n,
            like_threshold=threshold,
            items=model.items_,
            train=train if len(train) else None,
        )
    elif isinstance(model, RatingModel):
        scores = evaluate(model, test, **settings_for(evaluate, arguments))
    else:
        raise InputError("A model of clicks has no ratings to score.", "Leave out --given.")
    table = pd.DataFrame({"metric": list(scores), "value": list(scores.values())})
    write_result(table, f"{len(table)} scores", arguments)


def _pairs_of(clicks: Ratings) -> pd.DataFrame:
    cells = clicks._cells
    return pd.DataFrame({"user": clicks.users[cells.users()], "item": clicks.items[cells.items]})


def run_update(arguments: Namespace) -> None:
    if arguments.news is None and arguments.exposures is None and "forget" not in arguments:
        raise InputError("There is nothing to do.", "Give a file of new rows, or --forget.")
    arguments.output = arguments.output or arguments.model
    check_model_name(arguments.output, arguments.news, arguments.exposures)
    model = open_model(arguments)
    news = None if arguments.news is None else choices_in(arguments.news, model, arguments)
    if arguments.exposures is not None:
        if not isinstance(model, RatingModel):
            raise InputError("A model of clicks takes no `exposures`.", "Give them as NEWS.")
        model.update(news, exposures=exposures_of(arguments, model))
    elif news is not None:
        model.update(news)
    if "forget" in arguments:
        model.forget(as_ids(arguments.forget, model._users))
    save_model(model, arguments)
