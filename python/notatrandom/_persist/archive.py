"""The saved-model file: an uncompressed ZIP of `model.json` and `.npy` arrays."""

import hashlib
import json
import math
import zipfile
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib import format as npy

from .._machine import memory_limit
from .atomic import PathLike, replacing
from .codec import ARRAY_KINDS, FORMAT_VERSION, decode, encode

_MANIFEST = "model.json"
# A large array of one of these types is stored in the narrower one, if that loses nothing.
_NARROWER = {"<f4": "<f2", "<i4": "<u2"}
_LARGE = 4096


class ModelFileError(ValueError):
    """A file is not a saved model, is damaged, or comes from a newer version.

    Examples
    --------
    >>> import notatrandom as nar
    >>> try:
    ...     nar.load(nar.__file__)
    ... except nar.ModelFileError:
    ...     print("not a model")
    not a model
    """


def save_model(model: Any, path: PathLike) -> None:
    arrays: list[np.ndarray] = []
    tree = encode(model, arrays)
    narrowed = [number for number, array in enumerate(arrays) if _can_narrow(array)]
    for number in narrowed:
        arrays[number] = arrays[number].astype(_NARROWER[arrays[number].dtype.str])
    manifest = {
        "format": "notatrandom",
        "version": FORMAT_VERSION,
        "release": version("notatrandom"),
        "arrays": len(arrays),
        "narrowed": narrowed,
        "sha256": _digest(tree, arrays),
        "model": tree,
    }
    with replacing(path) as draft, zipfile.ZipFile(draft, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_MANIFEST), json.dumps(manifest, allow_nan=False))
        for number, array in enumerate(arrays):
            with archive.open(zipfile.ZipInfo(f"{number}.npy"), "w", force_zip64=True) as member:
                npy.write_array(member, array, version=(1, 0), allow_pickle=False)


def load(path: PathLike) -> Any:
    """Read a model that `model.save` wrote. No code from the file is run.

    Parameters
    ----------
    path : str or path
        The file, from this release or an earlier one.

    Returns
    -------
    estimator
        The fitted model, of the class that was saved.

    Raises
    ------
    ModelFileError
        If the file is not a model, is damaged, or has a newer format.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> import notatrandom as nar
    >>> model = nar.FactorMixture(n_factors=0).fit([[1.0, 2.0], [3.0, None], [5.0, 4.0]])
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     model.save(pathlib.Path(folder, "model.nar"))
    ...     nar.load(pathlib.Path(folder, "model.nar"))
    FactorMixture(n_factors=0)
    """
    source = Path(path).expanduser()
    size = source.stat().st_size
    with source.open("rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                return _read_model(archive, size)
        except (ModelFileError, MemoryError) as error:
            raise type(error)(f"Cannot load {path}: {error}") from None
        except Exception as error:  # zipfile, json and NumPy each have their own ways to fail
            raise ModelFileError(
                f"Cannot load {path}: it is damaged, or is not a notatrandom model ({error}). "
                "Restore it from a copy, or fit and save the model again."
            ) from error


def _read_model(archive: zipfile.ZipFile, file_size: int) -> Any:
    claimed = sum(member.file_size for member in archive.infolist())
    # A file that someone zipped again may be compressed, but never a hundredfold.
    if claimed > max(100 * file_size, 2**24):
        raise ValueError(f"its {file_size:,} bytes claim to hold {claimed:,}")
    if claimed > (limit := memory_limit()):
        raise MemoryError(
            f"the model would need about {claimed / 1e9:,.1f} GB, and this process may use "
            f"{limit / 1e9:,.1f} GB. Load it on a larger machine."
        )
    manifest = json.loads(archive.read(_MANIFEST))
    if manifest["format"] != "notatrandom":
        raise ValueError(f"its format is {manifest['format']!r}")
    if manifest["version"] > FORMAT_VERSION:
        raise ModelFileError(
            f"it has format version {manifest['version']}, which is newer than this "
            f"release's {FORMAT_VERSION}. Upgrade notatrandom."
        )
    arrays = [_read_array(archive, f"{number}.npy") for number in range(manifest["arrays"])]
    if manifest["version"] < 1 or _digest(manifest["model"], arrays) != manifest["sha256"]:
        raise ValueError("its contents do not match their checksum")
    wider = {narrow: wide for wide, narrow in _NARROWER.items()}
    for number in manifest.get("narrowed", []):
        arrays[number] = arrays[number].astype(wider[arrays[number].dtype.str])
    return decode(manifest["model"], arrays, manifest["version"])


def _read_array(archive: zipfile.ZipFile, name: str) -> np.ndarray:
    with archive.open(name) as member:
        # Check the header first: NumPy allocates whatever it claims.
        if npy.read_magic(member) != (1, 0):
            raise ValueError(f"{name} has an unexpected header")
        shape, _, dtype = npy.read_array_header_1_0(member)
        stored = archive.getinfo(name).file_size - member.tell()
        if dtype.kind not in ARRAY_KINDS or math.prod(shape) * dtype.itemsize != stored:
            raise ValueError(f"{name} does not hold the array that its header describes")
        member.seek(0)
        return npy.read_array(member, allow_pickle=False)


def _can_narrow(array: np.ndarray) -> bool:
    if array.size < _LARGE or (narrow := _NARROWER.get(array.dtype.str)) is None:
        return False
    with np.errstate(over="ignore"):  # the first few settle most cases
        return all(np.array_equal(x.astype(narrow), x) for x in (array.flat[:64], array))


def _digest(tree: Any, arrays: list[np.ndarray]) -> str:
    digest = hashlib.sha256(json.dumps(tree).encode())
    for array in arrays:
        digest.update(json.dumps([array.dtype.str, array.shape]).encode())
        digest.update(array.ravel().view(np.uint8).data)
    return digest.hexdigest()
