"""The mathematics of the multinomial mixture, for the rating models and `LatentClass`.

`parameters` states the model, and `em` has its E-step and M-step. `selection` has the models of who
rates what, and `identification` checks whether the data can support them.
"""

from .em import MixtureEM
from .identification import doubt_about_selection
from .margins import Margins, even_levels, level_leans
from .parameters import DirichletPrior, MixtureParameters
from .selection import ByValue, ByValueAndItem, Selection
from .statistics import CellSource, LocalCells, MixtureStatistics

__all__ = [
    "ByValue",
    "ByValueAndItem",
    "CellSource",
    "DirichletPrior",
    "LocalCells",
    "Margins",
    "MixtureEM",
    "MixtureParameters",
    "MixtureStatistics",
    "Selection",
    "doubt_about_selection",
    "even_levels",
    "level_leans",
]
