import io
import json
import zipfile

import numpy as np
import pandas as pd
import pytest
from numpy.lib import format as npy

import notatrandom as nar
from notatrandom._base.model_file import save_model
from tests.ratings.cases import CASES, fitted


@pytest.fixture
def path(tmp_path):
    fitted(CASES[0]).save(tmp_path / "model.nar")
    return tmp_path / "model.nar"


def rewrite(path, name, change):
    with zipfile.ZipFile(path) as archive:
        members = {member: archive.read(member) for member in archive.namelist()}
    members[name] = change(members[name])
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for member, content in members.items():
            archive.writestr(member, content)


def test_values_survive_a_round_trip(tmp_path):
    index = pd.MultiIndex.from_tuples([("a", 1), ("b", 2)], names=["x", None])
    table = pd.DataFrame(
        {"n": pd.array([1, None]), 7: pd.Categorical(["u", "v"]), "s": ["p", None]}, index
    )
    plain = [
        None,
        True,
        2**70,
        -0.5,
        np.inf,
        "Zoë",
        (1, [2]),
        {3: {"a"}},
        range(4),
        np.float32(0.1),
    ]
    arrays = [
        np.eye(2)[::-1].T,
        np.array([["a", 1]], object),
        np.array(["2020"], "M8[D]"),
        np.empty((0, 3)),
    ]
    save_model(
        [plain, arrays, table, table["n"], np.random.default_rng(1), np.random.RandomState(1)],
        tmp_path / "x",
    )
    back = nar.load(tmp_path / "x")
    assert repr(back[:2]) == repr([plain, arrays])
    pd.testing.assert_frame_equal(back[2], table)
    pd.testing.assert_series_equal(back[3], table["n"])
    assert back[4].random() == np.random.default_rng(1).random()
    assert back[5].rand() == np.random.RandomState(1).rand()


def test_what_is_not_data_is_refused_and_pointed_to_pickle(tmp_path):
    with pytest.raises(TypeError, match="pickle"):
        save_model([print], tmp_path / "x")
    assert not list(tmp_path.iterdir())


def test_any_truncation_or_flipped_byte_is_refused_or_harmless(path):
    whole, expected = path.read_bytes(), fitted(CASES[0]).predict(0, range(40))
    for place in np.linspace(0, len(whole) - 1, 60).astype(int):
        path.write_bytes(whole[:place])
        with pytest.raises(nar.ModelFileError, match="damaged"):
            nar.load(path)
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 0x10]) + whole[place + 1 :])
        try:
            model = nar.load(path)
        except nar.ModelFileError:
            continue
        assert (model.predict(0, range(40)) == expected).all()  # a field that ZIP does not use


def test_an_altered_array_is_refused(path):
    rewrite(path, "1.npy", lambda content: content[:-1] + bytes([content[-1] ^ 1]))
    with pytest.raises(nar.ModelFileError, match="checksum"):
        nar.load(path)


@pytest.mark.parametrize(("descr", "shape"), [("<f8", (10**12,)), ("|O", (1,))])
def test_a_header_that_claims_too_much_or_a_pickle_is_refused(path, descr, shape):
    header = io.BytesIO()
    npy.write_array_header_1_0(header, {"descr": descr, "fortran_order": False, "shape": shape})
    rewrite(path, "0.npy", lambda _: header.getvalue() + bytes(8))
    with pytest.raises(nar.ModelFileError, match="header describes"):
        nar.load(path)


def test_a_file_that_would_unpack_to_far_more_is_refused(path):
    rewrite(path, "0.npy", lambda _: bytes(2**25))
    with pytest.raises(nar.ModelFileError, match="claim to hold"):
        nar.load(path)


def test_a_newer_file_asks_for_an_upgrade(path):
    rewrite(path, "model.json", lambda text: json.dumps(json.loads(text) | {"version": 99}))
    with pytest.raises(nar.ModelFileError, match=r"version 99.*Upgrade"):
        nar.load(path)


@pytest.mark.parametrize("failure", [OSError(28, "No space left on device"), KeyboardInterrupt()])
def test_a_failed_save_leaves_the_old_file_whole(path, monkeypatch, failure):
    def fail(*_, **__):
        raise failure

    before = path.read_bytes()
    monkeypatch.setattr(npy, "write_array", fail)
    with pytest.raises(type(failure)):
        fitted(CASES[1]).save(path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]
