"""`notatrandom fit` and `averages`, which learn from a file of ratings or clicks."""

from argparse import Namespace
from typing import Any

import pandas as pd

from .._base.errors import InputError
from .._persist import load
from ..io._bytes import local_path
from ..io._table import read_table_file
from ..ratings import OrdinalFactors, Ratings, ResponseModel, item_averages
from ..ratings._data._clicks import CLICKS
from ..ratings._errors import NoRatingsError
from ..ratings._model import RatingModel
from ._console import STREAM, announce, say
from ._inputs import check_table_output, exposures_of, ratings_of, settings_for
from ._models import check_model_name, pairs_in, save_model, write_result

# What only a model of ratings can use, by the argument that it sets.
_OF_RATINGS = {
    "random_ratings": "--random",
    "exposures": "--exposures",
    "user_features": "--user-features",
    "item_features": "--item-features",
    "tilt": "--tilt",
    "n_factors": "--n-factors",
    "n_sweeps": "--n-sweeps",
}


def run_fit(arguments: Namespace) -> None:
    files = arguments.random_ratings, arguments.user_features, arguments.item_features
    check_model_name(arguments.output, arguments.ratings, arguments.exposures, *files)
    ratings = None if CLICKS in arguments else _ratings_if_any(arguments)
    model = _fit_clicks(arguments) if ratings is None else _fit_ratings(*ratings, arguments)
    save_model(model, arguments)


def _ratings_if_any(arguments: Namespace) -> tuple[Ratings, Ratings | None] | None:
    try:
        return ratings_of(arguments)
    except NoRatingsError:
        can_be_read_again = arguments.ratings != STREAM and local_path(arguments.ratings).is_file()
        if not can_be_read_again or _flags_of_ratings(arguments):
            raise
    say(f"{arguments.ratings} has no rating column, so each row is taken for a click.")
    return None


def _flags_of_ratings(arguments: Namespace) -> list[str]:
    return [flag for name, flag in _OF_RATINGS.items() if vars(arguments).get(name) is not None]


def _fit_clicks(arguments: Namespace) -> ResponseModel:
    if flags := _flags_of_ratings(arguments):
        raise InputError(f"--clicks has no use for {' or '.join(flags)}.", "Leave one out.")
    clicks = pairs_in(arguments.ratings, arguments, as_log=True)
    announce("fitting", arguments)
    return ResponseModel(**settings_for(ResponseModel, arguments)).fit(clicks)


def _fit_ratings(chosen: Ratings, random: Ratings | None, arguments: Namespace) -> OrdinalFactors:
    model = OrdinalFactors(**settings_for(OrdinalFactors, arguments))
    if "n_factors" in arguments:
        model.set_params(n_factors=arguments.n_factors)
    model.fit(
        chosen,
        random_ratings=random,
        exposures=exposures_of(arguments, chosen),
        user_features=_features(arguments.user_features, chosen._users.are_text, arguments),
        item_features=_features(arguments.item_features, chosen._items.are_text, arguments),
    )
    return model.compact() if arguments.compact else model


def _features(name: str | None, ids_are_text: bool, arguments: Namespace) -> pd.DataFrame | None:
    if name is None:
        return None
    # The other flags describe the layout of the ratings, which this file need not share.
    spelling: dict[str, Any] = {key: vars(arguments).get(key) for key in ("encoding", "decimal")}
    source = read_table_file(name, text_columns=[0] if ids_are_text else [], **spelling)
    ids = source.as_labels(0).astype(object) if ids_are_text else source.frame.iloc[:, 0]
    return source.frame.iloc[:, 1:].set_axis(pd.Index(ids, name="id"))


def run_averages(arguments: Namespace) -> None:
    files = arguments.random_ratings, arguments.exposures, arguments.model
    check_table_output(arguments.output, arguments.ratings, *files)
    settings = settings_for(item_averages, arguments)
    if arguments.model is not None:
        settings["model"] = model = load(arguments.model)
        if not isinstance(model, RatingModel):
            raise InputError(
                f"{arguments.model} holds a {type(model).__name__}, which is no model of ratings.",
                "Leave out `model`.",
            )
        model.n_jobs = vars(arguments).get("n_jobs")
    chosen, random = ratings_of(arguments)
    settings["exposures"] = exposures_of(arguments, chosen)
    announce("estimating", arguments)
    table = item_averages(chosen, random, **settings).sort_values("rank", kind="stable")
    write_result(table.reset_index(), f"the averages of {len(table):,} items", arguments)
