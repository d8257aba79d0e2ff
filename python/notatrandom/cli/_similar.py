"""`notatrandom similar`."""

from argparse import Namespace

from ._inputs import settings_for
from ._models import as_ids, load_model, write_result


def run(arguments: Namespace) -> None:
    model = load_model(arguments, needs_users=False)
    items = as_ids(arguments.items, model._items) if "items" in arguments else model.items_
    if "candidates" in arguments:
        arguments.candidates = as_ids(arguments.candidates, model._items)
    lists = model.similar_items(items, arguments.n, **settings_for(model.similar_items, arguments))
    write_result(lists, f"{len(lists):,} similar items for {lists['item'].nunique():,}", arguments)
