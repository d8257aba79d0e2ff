import io

import pandas as pd
import pytest
from numpy.testing import assert_allclose

import notatrandom as nar
from tests.ratings.test_exposures import store


@pytest.mark.parametrize("as_counts", [False, True])
def test_a_stores_averages_are_those_of_the_library(command, as_counts):
    bought, reviews = (x.assign(item=x["item"].map("{:03}".format))[::3] for x in store(1000))
    exposures = pd.concat([bought, reviews])[["user", "item"]].drop_duplicates()
    if as_counts:
        exposures = exposures["item"].value_counts()
    reviews.to_csv("reviews.csv", index=False)
    exposures.to_csv("orders.csv", index=as_counts)
    assert command("fit reviews.csv --exposures orders.csv --n-sweeps 20 -o m.nar").status == 0
    status, printed, _ = command("averages reviews.csv --exposures orders.csv --model m.nar")
    assert status == 0
    table = pd.read_csv(io.StringIO(printed), dtype={"item": str}, index_col="item")
    expected = nar.item_averages(reviews, exposures=exposures, model=nar.load("m.nar"))
    assert_allclose(table, expected.loc[table.index], atol=1e-4)
    assert table["rank"].is_monotonic_increasing
    assert "--exposures" in command("averages reviews.csv --model m.nar").refusal()


def test_the_output_may_not_be_the_exposures(command):
    assert (
        "would be lost"
        in command("averages ratings.csv --exposures table.csv -o table.csv").refusal()
    )
