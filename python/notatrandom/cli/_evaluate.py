"""`notatrandom evaluate`."""

from argparse import Namespace

import pandas as pd

from .._base.errors import InputError
from ..ratings import Ratings, evaluate, evaluate_lists
from ..ratings._model import RatingModel
from ._inputs import settings_for
from ._models import choices_in, history_for, load_model, write_result


def run(arguments: Namespace) -> None:
    model = load_model(arguments, arguments.test)
    arguments.history = history_for(model, arguments)
    test = choices_in(arguments.test, model, arguments)
    if "given" not in arguments:
        settings, threshold = settings_for(model.recommend, arguments), None
        if isinstance(model, RatingModel) and settings.get("by") != "response":
            liked = model._criterion("liked", settings.get("like_threshold")).liked
            threshold = model.scale_labels_.tolist()[liked]
        train = Ratings._of(model._users, model._items, test._scale, model._cells.chosen)
        scores = evaluate_lists(
            model.recommend(test.users, arguments.n, **settings),
            test,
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
