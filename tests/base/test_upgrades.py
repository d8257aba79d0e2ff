import pytest

from notatrandom._saving import Upgrade, codec, registry, retired, savable


@pytest.fixture(autouse=True)
def own_registry(monkeypatch):
    for name in ("SAVED_NAMES", "_CLASSES", "_RETIRED"):
        monkeypatch.setattr(registry, name, {})


def saved(name, **attributes):
    return {"instance": [name, {"dict": [list(pair) for pair in attributes.items()]}]}


def test_a_step_runs_on_older_files_only():
    def convert(attributes):
        attributes["area"] = attributes["side"] ** 2

    step = Upgrade(
        to=2, renamed={"s": "side"}, added={"tags": []}, convert=convert, removed=["junk"]
    )
    savable("Square", step)(type("Square", (), {}))
    first, second = codec.decode([saved("Square", s=3, junk=0)] * 2, [], version=1)
    assert vars(first) == {"side": 3, "tags": [], "area": 9}
    assert first.tags is not second.tags
    assert vars(codec.decode(saved("Square", s=3), [], version=2)) == {"s": 3}


def test_an_outer_step_sees_the_successor_of_a_retired_class():
    retired("Pair")(lambda attributes: (attributes["a"], attributes["b"]))
    step = Upgrade(to=2, convert=lambda attributes: attributes.update(total=sum(attributes["p"])))
    savable("Holder", step)(type("Holder", (), {}))
    assert codec.decode(saved("Holder", p=saved("Pair", a=1, b=2)), [], version=1).total == 3


def test_a_name_is_used_once_and_a_step_needs_its_format():
    retired("Once")(dict)
    with pytest.raises(ValueError, match="Two classes"):
        savable("Once")(type("Once", (), {}))
    with pytest.raises(ValueError, match="FORMAT_VERSION"):
        Upgrade(to=99)


def test_an_unfitted_estimator_gains_only_settings():
    step = Upgrade(to=2, added={"tilt": "off", "tilt_": None, "_cache": None})
    savable("Estimator", step)(type("Estimator", (), {"fit": None}))
    bare, fitted = codec.decode([saved("Estimator", k=1), saved("Estimator", k_=1)], [], version=1)
    assert vars(bare) == {"k": 1, "tilt": "off"}
    assert vars(fitted).keys() == {"k_", "tilt", "tilt_", "_cache"}
