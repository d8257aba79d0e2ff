import datetime
import enum
import io
import json
import pickle
import uuid
import zipfile
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from numpy.lib import format as npy

import notatrandom as nar
from notatrandom._persist import archive as model_file
from notatrandom._persist.archive import save_model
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


def test_levels_of_every_kind_are_saved(tmp_path):
    pairs = {
        "date": [datetime.date(2020, 1, day) for day in (1, 2)],
        "time": [datetime.time(hour) for hour in (9, 17)],
        "moment": pd.date_range("2020", periods=2, tz="Europe/Oslo"),
        "duration": pd.to_timedelta([1, 2], unit="ns"),
        "band": pd.cut([1, 9], 2),
        "month": pd.period_range("2020-01", periods=2, freq="M"),
        "price": [Decimal("0.10"), Decimal("2")],
        "bytes": [b"\xff", b"no"],
        "key": [uuid.UUID(int=1), uuid.UUID(int=2)],
        "tags": [frozenset("a"), frozenset("ab")],
    }
    whole = pd.concat([pd.DataFrame(pairs)] * 10, ignore_index=True)
    table = whole.mask(np.eye(*whole.shape, dtype=bool))
    nar.LatentClass(2, random_state=0).fit(table).save(tmp_path / "x")
    pd.testing.assert_frame_equal(nar.load(tmp_path / "x").impute(table), whole)


@pytest.mark.parametrize("zone", [None, "UTC", "+02:00", "Asia/Tokyo", "dateutil/Etc/GMT-9"])
def test_times_in_any_zone_are_loaded(zone, tmp_path):
    times = pd.date_range("2020", periods=2, tz=zone)
    spans = pd.IntervalIndex.from_breaks(times)
    save_model([times[0], times, spans], tmp_path / "x")
    first, both, (span,) = nar.load(tmp_path / "x")
    assert [first, *both, span.left, span.right] == [times[0], *times, *times]


SITES = pd.DataFrame({"rain": np.arange(12.0), "soil": [1, 2, 2] * 4})
SEEN = [0, 0, 1] * 4
TEXT = getattr(np.dtypes, "StringDType", str)


@pytest.mark.parametrize(
    "names",
    [pd.array(["soil"]), pl.Series(["soil"]), {"soil": 1}.keys(), np.array(["soil"], TEXT)],
    ids=lambda names: type(names).__name__,
)
def test_a_setting_that_stands_for_a_list_is_saved(names, tmp_path):
    nar.Maxent(categorical=names).fit(SITES, SEEN).save(tmp_path / "x")
    assert list(nar.load(tmp_path / "x").categorical) == ["soil"]


def test_a_request_for_metadata_does_not_prevent_saving(tmp_path):
    with sklearn.config_context(enable_metadata_routing=True):
        model = nar.Maxent().set_fit_request(background_weight=True).fit(SITES, SEEN)
        model.save(tmp_path / "x")
        assert model.get_metadata_routing().fit.requests == {"background_weight": True}
    assert nar.load(tmp_path / "x").score(SITES, SEEN) == model.score(SITES, SEEN)


def test_enum_levels_are_saved_only_if_they_equal_plain_values(tmp_path):
    def sites_with(kind):
        return SITES.assign(soil=SITES["soil"].map(kind).astype(object))

    with pytest.raises(TypeError, match=r"Soil\.clay.*names or values"):
        nar.Maxent().fit(sites_with(enum.Enum("Soil", "clay sand")), SEEN).save(tmp_path / "x")
    words = enum.StrEnum("Soil", {"clay": "1", "sand": "2"})
    sites = sites_with(lambda code: words(str(code)))
    model = nar.Maxent().fit(sites, SEEN)
    model.save(tmp_path / "x")
    assert nar.load(tmp_path / "x").score(sites, SEEN) == model.score(sites, SEEN)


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


def test_a_write_that_the_system_cuts_short_leaves_the_old_file_whole(path):
    resource = pytest.importorskip("resource")
    before, limits = path.read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    model = fitted(CASES[1])
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(before) // 2, limits[1]))
    try:
        with pytest.raises(OSError, match="too large"):
            model.save(path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


def test_a_model_larger_than_memory_is_refused_before_it_is_read(tmp_path, monkeypatch):
    save_model([np.zeros(2**24)], tmp_path / "x")
    monkeypatch.setattr(model_file, "memory_limit", lambda: 1e8)
    monkeypatch.delattr(npy, "read_array")
    with pytest.raises(MemoryError, match=r"0\.1 GB.*larger machine"):
        nar.load(tmp_path / "x")


@pytest.mark.parametrize("content", [b"", b"user,item\n", pickle.dumps(print)])
def test_another_kind_of_file_is_refused(tmp_path, content):
    (tmp_path / "x").write_bytes(content)
    with pytest.raises(nar.ModelFileError, match="not a notatrandom model"):
        nar.load(tmp_path / "x")
