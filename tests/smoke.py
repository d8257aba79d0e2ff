"""The main job, on an installed package with none of the extras. Run it as a script."""

import sys
import tempfile
from importlib.resources import files
from pathlib import Path

import notatrandom as nar

package = files("notatrandom")
assert not Path(str(package)).is_relative_to(Path(__file__).resolve().parent.parent)
assert (package / "py.typed").is_file()

chosen, random = nar.simulate_ratings(300, 30, random_state=0)
test, anchor = random.split(0.2, random_state=0)
ignoring = nar.MultinomialMixture(selection="ignore", random_state=0).fit(chosen)
with tempfile.TemporaryDirectory() as folder:
    path = Path(folder, "model.nar")
    nar.RatingEnsemble(random_state=0).fit(chosen, random_ratings=anchor).save(path)
    ensemble = nar.load(path)
errors = [nar.evaluate(model, test)["mae"] for model in (ensemble, ignoring)]
assert errors[0] < 0.9 * errors[1], errors
assert len(ensemble.recommend([0, 1], n=3)) == 6

build = nar.build_info()
assert set(sys.argv[1:]) <= {build["build"], "openmp" if build["openmp"] else "no-openmp"}, build
print(f"Python {sys.version.split()[0]}, {build}: MAE {errors[0]:.3f}, ignoring {errors[1]:.3f}")
