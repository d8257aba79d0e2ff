"""Compare every model on two machines, such as x86-64 and an emulated ARM.

    python -m tests.across_machines write FOLDER    # on one
    python -m tests.across_machines check FOLDER    # on the other

A saved model must answer as it did. A new fit must come close: it rounds differently at each step.
"""

import pickle
import platform
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import notatrandom as nar
from tests.every_model.specimens import SPECIMENS

LOADED_TOLERANCE = 1e-4
REFITTED_TOLERANCE = 1e-2


def write(folder):
    folder.mkdir(parents=True, exist_ok=True)
    for specimen in SPECIMENS:
        data = specimen.draw(0)
        model = specimen.fit(data)
        model.save(folder / f"{specimen.name}.nar")
        answers = {method: x.tolist() for method, x in specimen.answers(model, data).items()}
        (folder / f"{specimen.name}.pickle").write_bytes(pickle.dumps(answers))
    return 0


def distance(answers, expected):
    """The largest difference, over 1 + |expected|. For labels, the share that differ."""
    differences = [0.0]
    for method, answer in expected.items():
        actual, wanted = (pd.DataFrame(x).infer_objects() for x in (answers[method], answer))
        for column, values in wanted.items():
            if values.dtype.kind == "f":
                errors = (actual[column] - values).abs() / (1 + values.abs())
                differences.append(errors.max(skipna=False))
            else:
                differences.append((actual[column] != values).mean())
    return np.max(differences)


def check(folder):
    print(f"{platform.machine()}, {nar.build_info()}\n{'':28}{'loaded':>9}{'refitted':>10}")
    n_failed = 0
    for specimen in SPECIMENS:
        data = specimen.draw(0)
        expected = pickle.loads((folder / f"{specimen.name}.pickle").read_bytes())
        models = nar.load(folder / f"{specimen.name}.nar"), specimen.fit(data, n_jobs=2)
        loaded, refitted = (distance(specimen.answers(model, data), expected) for model in models)
        passed = loaded <= LOADED_TOLERANCE and refitted <= REFITTED_TOLERANCE
        n_failed += not passed
        print(f"{specimen.name:28}{loaded:9.1e}{refitted:10.1e}", "" if passed else "FAILED")
    return int(n_failed > 0)


if __name__ == "__main__":
    warnings.simplefilter("ignore", nar.NotAtRandomWarning)
    step, folder = sys.argv[1:]
    sys.exit({"write": write, "check": check}[step](Path(folder)))
