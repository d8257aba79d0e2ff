"""Correcting a model of chosen ratings for selection, with one number for each level.

If logit P(rated | v, user, item) = sigma[v] + g(user, item), for any g, then P(v | unrated) is in
proportion to P(v | rated) exp(-sigma[v]). That sigma is the tilt.
"""

from ._anchored import anchored_tilt
from ._effects import TiltEstimate, tilt_basis, tilted
from ._moments import TiltEvidence
from ._range import SETTINGS, TiltRange

__all__ = [
    "SETTINGS",
    "TiltEstimate",
    "TiltEvidence",
    "TiltRange",
    "anchored_tilt",
    "tilt_basis",
    "tilted",
]
