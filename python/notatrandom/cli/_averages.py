"""`notatrandom averages`."""

from argparse import Namespace

from .._base.errors import InputError
from .._persist import load
from ..io._writing import format_of
from ..ratings import item_averages
from ..ratings._model import RatingModel
from ._console import STREAM, announce
from ._inputs import check_apart, exposures_of, ratings_of, settings_for
from ._models import write_result


def run(arguments: Namespace) -> None:
    if arguments.output != STREAM:
        files = arguments.random_ratings, arguments.exposures, arguments.model
        check_apart(arguments.output, arguments.ratings, *files)
        format_of(arguments.output)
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
