import numpy as np
import pandas as pd
import pytest

import notatrandom as nar
from notatrandom.ratings._evaluation import _experiment
from notatrandom.ratings._evaluation._protocols import separate, user_folds

pytestmark = pytest.mark.filterwarnings("ignore::notatrandom.NotAtRandomWarning")


@pytest.fixture(scope="module")
def ratings():
    return nar.simulate_ratings(
        160, 20, response_probabilities=[0.1, 0.2, 0.4, 0.6, 0.8], noise=0.4, random_state=0
    )


def test_the_best_size_is_picked_on_validation_ratings_of_the_kind_tested(ratings):
    entry, sizes = _experiment.ENTRIES[0], (1, 2, 12)
    shares = {"test_size": 0.2, "anchor_size": 0.1, "validation_size": 0.02}
    picks = set()
    for fold in user_folds(*separate(*ratings), n_folds=4, seed=0, **shares):
        models = [entry.fit(fold, size, random_state=0) for size in sizes]
        rows = pd.DataFrame(_experiment._model_rows(entry, fold, sizes, random_state=0))
        for kind, given in (("chosen", "rated"), ("random", "unrated")):
            errors = [nar.evaluate(m, fold.validation[kind], given=given)["mae"] for m in models]
            pick = str(sizes[np.argmin(errors)])
            weak = rows[(rows["protocol"] == "weak") & (rows["tested_on"] == kind)].set_index(
                "size"
            )
            assert weak.loc["best", "picked"] == pick
            assert weak.loc["best", "mae"] == weak.loc[pick, "mae"]
            picks.add(pick)
    assert len(picks) > 1
