"""The flags by which `impute` is told what the user knows of a table."""

import re
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable, Hashable
from typing import Any

from .._base.errors import InputError
from .._data import column_position
from ._flags import COLUMN_LIST, names

_OUTER_COMMA = re.compile(r",(?![^(]*\))")
_LEVEL = re.compile(r"(.+)\[(.*)\]")


def add_rules(parser: ArgumentParser) -> None:
    def by_column(group: Any, flag: str, read: Callable[[str], Any], form: str, help: str) -> None:
        group.add_argument(flag, type=_pair(read, form), action="append", metavar=form, help=help)

    group = parser.add_argument_group("what you know", "A flag that takes NAME= may be repeated.")
    group.add_argument("--clusters", metavar="NAME", help="the column of schools, patients, ...")
    group.add_argument("--weights", metavar="NAME", help="the column of survey weights")
    group.add_argument("--carry", help="columns to pass through unused, as id,name", **COLUMN_LIST)
    by_column(group, "--derived", str, "NAME=FORMULA", "as 'bmi=wgt/(hgt/100)**2'")
    by_column(group, "--applies", str, "NAME=CONDITION", "as \"hours=job=='yes'\"; other gaps stay")
    by_column(
        group, "--bounds", _ends, "NAME=LOW,HIGH", "where its gaps lie, as crp=0,0.5 or age=18,"
    )

    group = parser.add_argument_group("gaps that are not at random")
    by_column(
        group,
        "--not-at-random",
        lambda text: names(text) if text else [],
        "NAME=INSTRUMENTS",
        "impute from a selection model, given the columns that affect only whether it is known",
    )
    by_column(
        group,
        "--shift",
        _amount,
        "NAME=AMOUNT",
        "add to the draws, as income=-500 or \"pain=2*(arm=='drug')\", or to a level's log odds, "
        "as 'home[rents]=0.7'",
    )
    by_column(group, "--factor", _amount, "NAME=AMOUNT", "multiply the draws, as cost=1.2")


def rules_of(arguments: Namespace, frame: Any) -> dict[str, Any]:
    """The flags that were given, as the arguments of `Imputer` and `sample_imputations`."""
    labels, given = list(frame.columns), vars(arguments)

    def label(setting: str, name: str) -> Hashable:
        return labels[column_position(setting, name, labels)]

    rules: dict[str, Any] = {k: label(k, given[k]) for k in ("clusters", "weights") if k in given}
    if "carry" in given:
        rules["carry"] = [label("carry", name) for name in arguments.carry]
    for setting in ("derived", "applies", "bounds", "not_at_random", "shift", "factor"):
        for name, rule in given.get(setting, []):
            rule = [label(setting, x) for x in rule] if setting == "not_at_random" else rule
            target = rules.setdefault(setting, {})
            if setting == "shift" and name not in labels and (found := _LEVEL.fullmatch(name)):
                target = target.setdefault(label(setting, found[1]), {})
                levels = {
                    str(level): level for level in frame[label(setting, found[1])].dropna().unique()
                }
                key = levels.get(found[2], levels.get(f"{found[2]}.0", found[2]))
            else:
                key = label(setting, name)
            if not isinstance(target, dict) or key in target:
                raise InputError(f"`{setting}` is given twice for {name!r}.")
            target[key] = rule
    return rules


def _pair(read: Callable[[str], Any], form: str) -> Callable[[str], tuple[str, Any]]:
    def convert(text: str) -> tuple[str, Any]:
        name, sign, rule = (part.strip() for part in text.partition("="))
        if not name or not sign:
            raise ArgumentTypeError(f"give {form}, not {text!r}")
        return name, read(rule)

    return convert


def _ends(text: str) -> tuple[Any, ...]:
    ends = [end.strip() for end in _OUTER_COMMA.split(text)]
    if len(ends) != 2:
        raise ArgumentTypeError(f"give two ends, of which one may be empty, as 0,0.5, not {text!r}")
    return tuple(_amount(end) if end else None for end in ends)


def _amount(text: str) -> float | str:
    """A number, or else an expression."""
    try:
        return float(text)
    except ValueError:
        return text
