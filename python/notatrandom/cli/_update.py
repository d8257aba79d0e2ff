"""`notatrandom update`."""

from argparse import Namespace

from .._base.errors import InputError
from ._models import as_ids, check_model_name, choices_in, open_model, save_model


def run(arguments: Namespace) -> None:
    if arguments.news is None and "forget" not in arguments:
        raise InputError("There is nothing to do.", "Give a file of new rows, or --forget.")
    arguments.output = arguments.output or arguments.model
    check_model_name(arguments.output, arguments.news)
    model = open_model(arguments)
    if arguments.news is not None:
        model.update(choices_in(arguments.news, model, arguments))
    if "forget" in arguments:
        model.forget(as_ids(arguments.forget, model._users))
    save_model(model, arguments)
