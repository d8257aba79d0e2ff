"""Correcting a model of chosen ratings for selection bias, by exponential tilting.

If logit P(rated | v, user, item) = sigma[v] + g(user, item), for any g, then P(v | unrated) is in
proportion to P(v | rated) exp(-sigma[v]). That sigma is the tilt.
"""

from .exposures import Exposures, with_exposures
from .posterior import Evidence, RandomRatings, estimate_tilt, users_with_random
from .tilt import SETTINGS, Tilt, odds_weights, tilt_basis, tilted

__all__ = [
    "SETTINGS",
    "Evidence",
    "Exposures",
    "RandomRatings",
    "Tilt",
    "estimate_tilt",
    "odds_weights",
    "tilt_basis",
    "tilted",
    "users_with_random",
    "with_exposures",
]
