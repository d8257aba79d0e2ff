import numpy as np
import pytest
from numpy.testing import assert_array_equal

import notatrandom as nar

SAMPLES = "species,dd long,dd lat,rain,soil\nfern,1.5,2,900,peat\nfern,3,4,-9999.0,-9999\n"
BACKGROUND = "species,x,y,soil,rain\nbackground,5,6,clay,100\nbackground,7,8,peat,-9999\n"


@pytest.fixture
def read(tmp_path):
    def write_and_read(samples=SAMPLES, background=BACKGROUND, **options):
        (tmp_path / "samples.csv").write_text(samples)
        (tmp_path / "background.csv").write_text(background)
        return nar.read_swd(tmp_path / "samples.csv", tmp_path / "background.csv", **options)

    return write_and_read


def test_layers_are_matched_by_name_and_missing_values_are_kept(read):
    X, y = read()
    assert y.tolist() == [1, 1, 0, 0]
    assert X.index.tolist() == [(1.5, 2), (3, 4), (5, 6), (7, 8)]
    assert_array_equal(X["rain"], [900, np.nan, 100, np.nan])
    assert X["soil"].fillna("?").tolist() == ["peat", "?", "clay", "peat"]
    assert read(SAMPLES.replace(",", ";").replace(".", ","))[0].equals(X)


def test_one_of_several_species(read):
    several = SAMPLES + "7,9,9,50,sand\n"
    assert read(several, species=7)[0]["rain"].iloc[0] == 50
    with pytest.raises(ValueError, match=r"several species.*'fern', '7'"):
        read(several)
    with pytest.raises(ValueError, match="no species 'moss'"):
        read(species="moss")


def test_files_that_do_not_fit_are_named(read):
    with pytest.raises(ValueError, match=r"samples.csv lacks \['wet'\].*background.csv lacks"):
        read(background=BACKGROUND.replace("rain", "wet"))
    with pytest.raises(ValueError, match=r"RasterStack\.sample"):
        read("species,x,y\nfern,1,2\n")


def test_the_maxent_tutorial(data_folder):
    folder = data_folder / "species/bradypus"
    X, y = nar.read_swd(folder / "bradypus_swd.csv", folder / "background.csv")
    assert X.shape == (10_000 + y.sum(), 14)
    assert X["pre6190_l1"].iloc[[0, y.sum()]].tolist() == [84, 92]
    assert nar.Maxent(categorical=["ecoreg"]).fit(X, y).score(X, y) > 1 - np.log(len(X))


def test_swapped_files_are_refused(read):
    with pytest.raises(ValueError, match="samples file first"):
        read(BACKGROUND, SAMPLES)


def test_untidy_samples_give_the_same_layers(read):
    expected = read()[0].to_csv().splitlines()[1:]
    assert read(SAMPLES.replace("rain", "RAIN"))[0].to_csv().splitlines()[1:] == expected
    with pytest.warns(nar.DataWarning, match=r"lacks the columns \['note'\]"):
        X, _ = read(SAMPLES.replace("\n", ",note\n"))
    assert X.to_csv().splitlines()[1:] == expected
    with pytest.warns(nar.DataWarning, match="Skipped 1 row"):
        assert read(SAMPLES + "fern,,,,\n")[1].sum() == 2


@pytest.mark.filterwarnings("ignore:.*was read as text")  # the reader says so too
def test_a_word_among_numbers_is_named(read):
    with pytest.raises(ValueError, match=r"coordinate 'dd lat'.*'4 S'"):
        read(SAMPLES.replace(",4,", ",4 S,"))
    typed = SAMPLES.replace("900", "wet")
    with pytest.raises(ValueError, match=r"'rain' holds 'wet'.*text_columns"):
        read(typed)
    assert read(typed, text_columns=["rain"])[0]["rain"].iloc[[0, 2]].tolist() == ["wet", "100"]


def test_latitude_may_come_first(read):
    swapped = (
        SAMPLES.replace("dd long,dd lat", "Lat,Long")
        .replace("1.5,2", "2,1.5")
        .replace("3,4", "4,3")
    )
    assert read(swapped)[0].equals(read()[0])


@pytest.mark.parametrize("species", [None, "Acer rubrum", "Acer_rubrum"])
def test_a_space_in_a_name_is_an_underscore(read, species):
    samples = SAMPLES.replace("fern", "Acer rubrum", 1).replace("fern", "Acer_rubrum")
    assert read(samples, species=species)[1].sum() == 2
