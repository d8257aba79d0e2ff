"""Clicks, purchases and counts of plays, which are easily taken for ratings."""

import numpy as np

from ..._base.cells import WITHHELD, Cells
from ..._base.errors import InputError
from ..._base.warnings import DataWarning, warn

CLICKS = "ResponseModel"  # the command spells it as the flag that fits one
FOR_CLICKS = f"For clicks, purchases or plays, which have no rating, use `{CLICKS}`."
OUTCOME_NAMES = (
    "rating",
    "click",
    "clicks",
    "clicked",
    "bought",
    "purchased",
    "purchases",
    "label",
    "response",
    "quantity",
)
_ENOUGH_RATINGS = 50


def warn_of_clicks(cells: Cells, labels: np.ndarray) -> None:
    counts = cells.code_counts[:WITHHELD][: len(labels)]
    total, commonest = counts.sum(), int(counts.argmax())
    share, label = counts[commonest] / max(total, 1), labels.tolist()[commonest]
    is_binary = np.array_equal(labels, [0, 1])
    if share == 1 and (is_binary or total >= _ENOUGH_RATINGS):
        sign = f"Every rating is {label!r}, so a model of ratings has nothing to learn."
    elif total < _ENOUGH_RATINGS or commonest > 0:
        return
    elif is_binary and share > 0.8 and total == cells.n_users * cells.n_items:
        sign = f"Every pair has a 0 or a 1, and {share:.0%} have a 0. Only the 1s may be events."
    elif label == 1 and share > 0.3 and len(labels) > 11 and counts[-1] < 0.01 * total:
        sign = f"The ratings run up to {labels[-1]}, and {share:.0%} are 1, like counts."
    else:
        return
    warn(sign, DataWarning, FOR_CLICKS)


def refuse_misses(outcomes: dict[str, np.ndarray], *, is_frame: bool) -> None:
    """A log may mark what was shown and not clicked with 0, and a return with a negative number.

    `outcomes` has the distinct values of the columns that could. `Ratings` are known to be ratings,
    unless they have only those marks.
    """
    for name, values in outcomes.items():
        values = np.array([v for v in values.tolist() if isinstance(v, int | float)], float)
        values = values[~np.isnan(values)]
        are_marks = name.lower() != "rating" or np.isin(values, (-1, 0, 1)).all()
        if (values <= 0).any() and (are_marks or (is_frame and values.min() < 0)):
            raise InputError(
                f"Every row would count as a click, even where {name!r} is {values.min():g}.",
                "Drop the rows that are no clicks, or pass only user, item and time if all are.",
            )
