"""A file whose contents are wrong but whose checksum is right must not take the process down.

`make sanitize` also shows that the core then stays within its arrays.
"""

from contextlib import suppress

import numpy as np
import pytest

from notatrandom._persist.codec import decode, encode
from tests.every_model.specimens import each, fitted

FORGERIES_PER_MODEL = 80


def with_one(array, value):
    changed = array.copy()
    changed.flat[changed.size // 2 :: max(1, changed.size // 2 - 1)] = value
    return changed


def forged_arrays(array):
    yield from (array.ravel()[:0], array[None], array.T)
    for axis in range(array.ndim):
        yield np.delete(array, slice(-1, None), axis)
        yield np.concatenate([array, array], axis)
        yield np.flip(array, axis)
    if array.dtype.kind in "iu":
        limits = np.iinfo(array.dtype)
        yield from (with_one(array, x) for x in (limits.min, limits.max, array.max(initial=0) + 1))
        yield from (array * 0, array - 1, array + 1, array * 2)
    elif array.dtype.kind == "f":
        yield from (with_one(array, x) for x in (np.nan, np.inf, -np.inf, 1e30))
        yield from (array * 0, -array, array * np.nan)


def numbers_in(node):
    """Each list in a tree, with the positions of the numbers in it."""
    if isinstance(node, dict):
        node = next(iter(node.values()))
    for place, item in enumerate(node if isinstance(node, list) else []):
        if type(item) in (int, float):
            yield node, place
        else:
            yield from numbers_in(item)


def forgeries(tree, arrays):
    """Changes, as a list, a position in it and a new value."""
    for place, array in enumerate(arrays):
        yield from ((arrays, place, forged) for forged in forged_arrays(array))
    for node, place in numbers_in(tree):
        yield from ((node, place, x) for x in (-1, 0, node[place] + 1, 300, {"float": ["nan"]}))


@each()
@pytest.mark.filterwarnings("ignore")
def test_a_forged_model_raises_or_answers(specimen):
    arrays = []
    tree = encode(fitted(specimen), arrays)
    data = specimen.draw(0).iloc[::7]
    changes = list(forgeries(tree, arrays))
    chosen = np.random.default_rng(0).permutation(len(changes))[:FORGERIES_PER_MODEL]
    answered = 0
    for holder, place, value in (changes[i] for i in chosen):
        original, holder[place] = holder[place], value
        with suppress(Exception):
            model = decode(tree, arrays)
            with suppress(Exception):
                specimen.answers(model, data)
                answered += 1
            specimen.exercise(model, data)
        holder[place] = original
    assert 0 < answered < len(chosen)
