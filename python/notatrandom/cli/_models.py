"""What the commands that fit and use a recommender share: its file, pairs of ids, and results."""

import re
from argparse import Namespace
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd

from .._base.errors import InputError
from .._persist import load
from ..io import read_ratings
from ..io._bytes import local_path
from ..io._cells import FileOptions, unescape_formula
from ..io._numbers import PLAIN_INTEGER
from ..io._ratings import read_clicks
from ..io._writing import write_tables
from ..ratings import Ratings, ResponseModel
from ..ratings._data._ids import Ids
from ..ratings._data._training import as_withheld
from ..ratings._errors import NoRatingsError
from ..ratings._model import RatingModel
from ..ratings._recommender import Recommender
from ._console import STREAM, announce, show
from ._inputs import check_apart, check_table_output, input_path, settings_for, show_table


def load_model(arguments: Namespace, *inputs: str | None, needs_users: bool = True) -> Recommender:
    """The output is checked first, against the model, the history and the other `inputs`."""
    check_table_output(arguments.output, arguments.model, arguments.history, *inputs)
    model = open_model(arguments)
    if needs_users and not len(model.users_) and arguments.history is None:
        raise InputError(f"{arguments.model} holds no users.", "Give theirs in --history.")
    return model


def open_model(arguments: Namespace) -> Recommender:
    model = load(arguments.model)
    if not isinstance(model, Recommender):
        raise InputError(
            f"{arguments.model} holds a {type(model).__name__}, which is no recommender.",
            "Make one with 'notatrandom fit'.",
        )
    model.n_jobs = vars(arguments).get("n_jobs")  # not those of the machine that fitted it
    return model


def check_model_name(output: str, *inputs: str | None) -> None:
    check_apart(output, *inputs)
    if Path(output).suffix.lower() in (".csv", ".tsv", ".xlsx", ".parquet"):
        raise InputError(
            f"{output} is the name of a table, and this command writes a model.",
            "Name it like model.nar, and get tables from 'notatrandom predict' or 'recommend'.",
        )


def save_model(model: Recommender, arguments: Namespace) -> None:
    announce(f"writing {arguments.output}", arguments)
    model.save(arguments.output, **settings_for(model.save, arguments))
    megabytes = local_path(arguments.output).stat().st_size / 1e6
    on_disk = f"{megabytes:,.1f} MB" if megabytes >= 1 else f"{1000 * megabytes:.0f} kB"
    kind = "clicked pairs" if isinstance(model, ResponseModel) else "ratings"
    show(
        f"{arguments.output}: {type(model).__name__} of {len(model._cells.chosen.items):,} {kind}, "
        f"{len(model.users_):,} users and {len(model.items_):,} items, in {on_disk}"
    )


def pairs_in(
    name: str,
    arguments: Namespace,
    model: Recommender | None = None,
    history: Ratings | None = None,
    *,
    as_log: bool = False,
) -> pd.DataFrame:
    """The columns user and item of a file, with ids of the model's types if there is one."""
    announce(f"reading {input_path(name)}", arguments)
    settings = settings_for(read_clicks, arguments) | settings_for(FileOptions, arguments)
    known = {} if model is None else {"user": model._users, "item": model._items}
    text_axes = {axis for axis, ids in known.items() if ids.are_text}
    pairs = read_clicks(input_path(name), text_axes=text_axes, as_log=as_log, **settings)
    for axis, ids in known.items():
        others = [history._users] if history is not None and axis == "user" else []
        pairs[axis] = _revived(pairs[axis], ids, *others)
    return pairs


def _revived(ids: pd.Series, *known: Ids) -> pd.Series:
    """In pairs that we wrote, '@ana is the known @ana, unless '@ana is known too."""
    if not isinstance(ids.dtype, pd.CategoricalDtype):
        return ids
    written = ids.cat.categories.to_numpy(object)
    plain = np.array([unescape_formula(x) if isinstance(x, str) else x for x in written], object)
    if (plain == written).all():
        return ids
    as_written, as_plain = (
        np.any([some.find(x) >= 0 for some in known], axis=0) for x in (written, plain)
    )
    meant = np.where(as_plain & ~as_written, plain, written)
    return pd.Series(meant[ids.cat.codes], ids.index, object)


def as_ids(values: Iterable[str], *known: Ids) -> np.ndarray:
    """Each as an integer if it is written as one, unless it is known as text or may only be."""
    texts = np.array(list(values), object)
    stays = np.array([not re.fullmatch(PLAIN_INTEGER, text) for text in texts], bool)
    stays |= all(ids.are_text for ids in known if len(ids))
    for ids in known:
        stays |= ids.find(texts) >= 0
    return np.array([x if stay else int(x) for x, stay in zip(texts, stays, strict=True)], object)


def history_for(model: Recommender, arguments: Namespace) -> Ratings | None:
    if arguments.history is None:
        if "history_adds" in arguments or "history_complete" in arguments:
            raise InputError("--history-adds and --history-complete need a --history.")
        return None
    return ratings_or_clicks_in(arguments.history, model, arguments)


def ratings_or_clicks_in(name: str, model: Recommender, arguments: Namespace) -> Ratings:
    """To a model of ratings, a click is a choice whose rating is withheld."""
    try:
        return choices_in(name, model, arguments)
    except NoRatingsError:
        if name == STREAM or not isinstance(model, RatingModel):
            raise
        return as_withheld(pairs_in(name, arguments, model, as_log=True), model._scale)


def choices_in(name: str, model: Recommender, arguments: Namespace) -> Ratings:
    """A file of what the model was fitted to: ratings on its scale, or clicks."""
    if isinstance(model, ResponseModel):
        return model._read(pairs_in(name, arguments, model, as_log=True))
    assert isinstance(model, RatingModel)
    like = Ratings._of(model._users, model._items, model._scale, model._cells)
    like._times = None if model._log is None else model._log.times  # read only for having any
    announce(f"reading {input_path(name)}", arguments)
    settings = settings_for(read_ratings, arguments)
    settings.update(users=None, items=None)  # those flags pick lists, and declare no population
    return read_ratings(input_path(name), like=like, **settings)


def write_result(table: pd.DataFrame, summary: str, arguments: Namespace) -> None:
    for name in table.columns.intersection(["user", "item"]):
        if table[name].dtype == object:  # a column of Parquet has one type
            table[name] = table[name].astype(str)
    if arguments.output == STREAM:
        show_table(table, None, arguments.escape_formulas)
        return
    announce(f"writing {arguments.output}", arguments)
    write_tables({arguments.output: table}, escape_formulas=arguments.escape_formulas)
    show(f"{arguments.output}: {summary}")
