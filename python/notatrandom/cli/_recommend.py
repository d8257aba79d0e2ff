"""`notatrandom recommend`."""

from argparse import Namespace

import pandas as pd

from .._base.errors import InputError
from ..io._cells import NoRowsError
from ..io._numbers import PLAIN_INTEGER
from ..ratings import Ratings
from ..ratings._recommender import Recommender
from ._inputs import settings_for
from ._models import as_ids, history_for, load_model, pairs_in, write_result


def run(arguments: Namespace) -> None:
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
    try:
        pairs = pairs_in(name, arguments, model, history)
    except NoRowsError:  # an export of no pairs
        return pd.DataFrame({"user": model.users_[:0], "item": model.items_[:0]})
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
