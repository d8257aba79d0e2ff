"""The mathematics of the multinomial mixture, for the rating models and `LatentClass`."""

from .em import DirichletPrior, LocalCells, MixtureEM, MixtureParameters, MixtureStatistics, Source
from .identification import doubt_about_selection
from .margins import Margins, even_levels, level_leans
from .selection import ByValue, ByValueAndItem, Selection

__all__ = [
    "ByValue",
    "ByValueAndItem",
    "DirichletPrior",
    "LocalCells",
    "Margins",
    "MixtureEM",
    "MixtureParameters",
    "MixtureStatistics",
    "Selection",
    "Source",
    "doubt_about_selection",
    "even_levels",
    "level_leans",
]
