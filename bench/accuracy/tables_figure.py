"""Draw docs/images/imputed_values.png from a made-up survey whose older people skip questions."""

import numpy as np
import pandas as pd
from scipy.special import expit

import notatrandom as nar


def main() -> None:
    rng = np.random.default_rng(0)
    age = rng.integers(20, 70, 1000)
    seniority = (age - 45) / 15
    answers = pd.DataFrame(
        {
            "income": 30 * np.exp(0.4 * seniority + 0.3 * rng.normal(size=len(age))),
            "pressure": np.rint(125 + 10 * seniority + 8 * rng.normal(size=len(age))),
            "home": np.where(rng.random(len(age)) < expit(2 * seniority), "owns", "rents"),
        }
    )
    skipped = rng.random(answers.shape) < expit(seniority - 1)[:, None]
    table = answers.mask(skipped).assign(age=age)
    draws = nar.Imputer(random_state=0).fit(table).sample_imputations(table)
    figure = nar.plots.imputed_values(table, draws)[0].figure
    figure.savefig("docs/images/imputed_values.png", dpi=90)


if __name__ == "__main__":
    main()
