"""The types of the compiled core, with a file for each family of kernels.

There is no such package at run time: `_base.native.core()` returns one of the builds, such as
`_core_avx2`. Import these files only under `TYPE_CHECKING`. The tests check them against the built
module, and check that each kernel names its twin: plain code that computes the same.

mypy takes any member of a module that is reached through a value for `Any`. So each family's
members are listed again here, in a class.
"""

from . import choices as _choices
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
from . import piecewise as _piecewise
from . import ranking as _ranking
from . import ratings as _ratings
from . import rbm as _rbm
from . import response as _response
from . import selection as _selection
from . import trees as _trees

class _Choices:
    panel_width = _choices.panel_width
    cooccurrences = staticmethod(_choices.cooccurrences)
    transitions = staticmethod(_choices.transitions)
    Catalogue = _choices.Catalogue

class _Common:
    Cells = _common.Cells
    draw = staticmethod(_common.draw)
    squared_motion = staticmethod(_common.squared_motion)
    extrapolate = staticmethod(_common.extrapolate)

class _Dirichlet:
    Data = _dirichlet.Data
    Settings = _dirichlet.Settings
    Summary = _dirichlet.Summary
    Chain = _dirichlet.Chain
    Predictor = _dirichlet.Predictor
    sweep = staticmethod(_dirichlet.sweep)

class _Discriminant:
    Model = _discriminant.Model
    classify = staticmethod(_discriminant.classify)
    conditional_likelihood = staticmethod(_discriminant.conditional_likelihood)

class _Donors:
    select_terms = staticmethod(_donors.select_terms)
    Regression = _donors.Regression
    Donors = _donors.Donors
    keyed_uniforms = staticmethod(_donors.keyed_uniforms)

class _Factors:
    Model = _factors.Model
    Prior = _factors.Prior
    expect = staticmethod(_factors.expect)
    maximise = staticmethod(_factors.maximise)
    log_prior = staticmethod(_factors.log_prior)
    score = staticmethod(_factors.score)
    impute = staticmethod(_factors.impute)
    sample = staticmethod(_factors.sample)
    row_keys = staticmethod(_factors.row_keys)
    level_probabilities = staticmethod(_factors.level_probabilities)
    draw_levels = staticmethod(_factors.draw_levels)

class _Gaussian:
    expect = staticmethod(_gaussian.expect)

class _Gibbs:
    Sampler = _gibbs.Sampler
    draw_items_from_sums = staticmethod(_gibbs.draw_items_from_sums)
    scores = staticmethod(_gibbs.scores)
    draw_side_prior = staticmethod(_gibbs.draw_side_prior)
    draw_noise_prior = staticmethod(_gibbs.draw_noise_prior)
    truncated_normal = staticmethod(_gibbs.truncated_normal)

class _LowRank:
    Rows = _low_rank.Rows
    level_probabilities = staticmethod(_low_rank.level_probabilities)
    mean_ratings = staticmethod(_low_rank.mean_ratings)
    rank_by_rating = staticmethod(_low_rank.rank_by_rating)
    rank_by_liking = staticmethod(_low_rank.rank_by_liking)
    Inference = _low_rank.Inference

class _Maxent:
    Domain = _maxent.Domain
    score = staticmethod(_maxent.score)
    minimise_nonnegative = staticmethod(_maxent.minimise_nonnegative)

class _Mixture:
    Model = _mixture.Model
    Prior = _mixture.Prior
    Expectation = _mixture.Expectation
    Predictor = _mixture.Predictor
    count_margins = staticmethod(_mixture.count_margins)
    update_profiles = staticmethod(_mixture.update_profiles)
    repair_profiles = staticmethod(_mixture.repair_profiles)
    update_logit = staticmethod(_mixture.update_logit)

class _Piecewise:
    interpolate = staticmethod(_piecewise.interpolate)

class _Ranking:
    rank_scores = staticmethod(_ranking.rank_scores)
    rank_table = staticmethod(_ranking.rank_table)
    rank_products = staticmethod(_ranking.rank_products)

class _Ratings:
    factorize = staticmethod(_ratings.factorize)
    code_utf8 = staticmethod(_ratings.code_utf8)
    code_strings = staticmethod(_ratings.code_strings)
    renumber = staticmethod(_ratings.renumber)
    assemble = staticmethod(_ratings.assemble)
    locate = staticmethod(_ratings.locate)

class _Rbm:
    Settings = _rbm.Settings
    Trainer = _rbm.Trainer
    Predictor = _rbm.Predictor

class _Response:
    strip_width = _response.strip_width
    item_sums = staticmethod(_response.item_sums)
    gram_product = staticmethod(_response.gram_product)
    user_sums = staticmethod(_response.user_sums)
    pair_scores = staticmethod(_response.pair_scores)

class _Selection:
    n_factors = _selection.n_factors
    adjusted_outcomes = staticmethod(_selection.adjusted_outcomes)
    tastes = staticmethod(_selection.tastes)

class _Trees:
    missing_bin = _trees.missing_bin
    sum_leaves = staticmethod(_trees.sum_leaves)
    Growth = _trees.Growth
    extra_trees = staticmethod(_trees.extra_trees)
    boost = staticmethod(_trees.boost)

class Core:
    __name__: str
    has_openmp: bool

    choices: _Choices
    common: _Common
    dirichlet: _Dirichlet
    discriminant: _Discriminant
    donors: _Donors
    factors: _Factors
    gaussian: _Gaussian
    gibbs: _Gibbs
    low_rank: _LowRank
    maxent: _Maxent
    mixture: _Mixture
    piecewise: _Piecewise
    ranking: _Ranking
    ratings: _Ratings
    rbm: _Rbm
    response: _Response
    selection: _Selection
    trees: _Trees

    def allowed_threads(self) -> int:
        """What OpenMP allows the calling thread, by its settings and the process's affinity."""
