"""The main job, on an installed package with none of the extras. Run it as a script."""

import sys
import tempfile
from importlib.resources import files
from pathlib import Path

import numpy as np
from sklearn.cluster import KMeans

import notatrandom as nar

checkout = Path(__file__).resolve().parent.parent
package = Path(str(files("notatrandom")))
assert not package.is_relative_to(checkout)
assert (package / "py.typed").is_file()
for stub in ("__init__.pyi", *(p.name for p in checkout.glob("python/*/_core/*.pyi"))):
    assert (package / "_core" / stub).is_file(), stub


def use_the_other_openmp():
    """scikit-learn has a runtime of its own, and the two must work in one process."""
    KMeans(2, n_init=1).fit(np.random.default_rng(0).random((2000, 2)))


use_the_other_openmp()
chosen, random = nar.simulate_ratings(300, 30, random_state=0)
ignoring = nar.MultinomialMixture(selection="ignore", random_state=0).fit(chosen)
with tempfile.TemporaryDirectory() as folder:
    path = Path(folder, "model.nar")
    nar.OrdinalFactors(random_state=0).fit(chosen).save(path)
    model = nar.load(path)
use_the_other_openmp()
errors = [nar.evaluate(fitted, random)["mae"] for fitted in (model, ignoring)]
assert errors[0] < 0.9 * errors[1], errors
assert len(model.recommend([0, 1], n=3, by="liked")) == 6

build = nar.build_info()
assert set(sys.argv[1:]) <= {build["build"], "openmp" if build["openmp"] else "no-openmp"}, build
print(f"Python {sys.version.split()[0]}, {build}: MAE {errors[0]:.3f}, ignoring {errors[1]:.3f}")
