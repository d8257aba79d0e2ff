"""`notatrandom diagnose`."""

import io
from argparse import Namespace
from pathlib import Path

from .._base.checks import import_extra
from .._persist import replacing
from ..missingness import diagnose
from ..plots import missing_patterns
from ._console import show
from ._inputs import check_apart, table_of

_IMAGE_FORMATS = ("png", "svg", "pdf", "jpg", "jpeg", "eps")


def run(arguments: Namespace) -> None:
    if arguments.plot is not None:
        check_apart(arguments.plot, arguments.table)
        image_format = _image_format(arguments.plot)
    source, categorical = table_of(arguments)
    report = diagnose(source.frame, categorical=categorical, verbose=arguments.verbose)
    try:
        if arguments.plot is not None:
            figure = missing_patterns(source.frame).figure
            image = io.BytesIO()  # matplotlib's PDF writer does not survive a full disk
            figure.savefig(image, format=image_format, dpi=150)
            with replacing(arguments.plot) as draft:
                draft.write_bytes(image.getvalue())
    finally:
        show(report)


def _image_format(name: str) -> str:
    suffix = Path(name).suffix[1:].lower()
    if suffix not in _IMAGE_FORMATS:
        raise ValueError(f"Cannot write {name}. End the name in .png, .svg or .pdf.")
    import_extra("matplotlib", "plot")
    return suffix
