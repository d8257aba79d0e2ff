"""The types of the compiled core, with a file for each family of kernels.

There is no such package at run time: `_base.native.core()` returns one of the builds, such as
`_core_avx2`. Import these files only under `TYPE_CHECKING`. The tests check them against the built
module, and check that each kernel names its twin: plain code that computes the same.
"""

from . import common as _common
from . import dirichlet as _dirichlet
from . import discriminant as _discriminant
from . import donors as _donors
from . import factors as _factors
from . import gaussian as _gaussian
from . import gibbs as _gibbs
from . import low_rank as _low_rank
from . import maxent as _maxent
from . import mixture as _mixture
from . import ordinal as _ordinal
from . import ranking as _ranking
from . import ratings as _ratings
from . import rbm as _rbm
from . import response as _response
from . import tilt as _tilt
from . import trees as _trees

class Core:
    __name__: str
    has_openmp: bool

    common = _common
    dirichlet = _dirichlet
    discriminant = _discriminant
    donors = _donors
    factors = _factors
    gaussian = _gaussian
    gibbs = _gibbs
    low_rank = _low_rank
    maxent = _maxent
    mixture = _mixture
    ordinal = _ordinal
    ranking = _ranking
    ratings = _ratings
    rbm = _rbm
    response = _response
    tilt = _tilt
    trees = _trees

    def allowed_threads(self) -> int:
        """What OpenMP allows the calling thread, by its settings and the process's affinity."""
