"""Run the examples in the manual of an earlier release, on the installed package.

    python -m tests.released_manual [REVISION]

It needs the repository's history. Warnings are allowed, since a release may add some.
"""

import contextlib
import io
import os
import re
import subprocess
import sys
import tempfile
import traceback
import warnings
from pathlib import Path

LAST_RELEASE = "9728e6e"
ROOT = Path(__file__).resolve().parent.parent


def git(*arguments):
    return subprocess.check_output(["git", "-C", ROOT, *arguments], encoding="utf-8")


def pages(revision):
    """Each page that has examples, with them in order."""
    for name in git("ls-tree", "-r", "--name-only", revision, "README.md", "docs").splitlines():
        text = git("show", f"{revision}:{name}") if name.endswith(".md") else ""
        if examples := re.findall(r"^```python\n(.*?)^```", text, re.MULTILINE | re.DOTALL):
            yield name, examples


def runs(name, examples):
    names = {"__name__": "example"}
    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.chdir(folder),
        contextlib.redirect_stdout(io.StringIO()),
        warnings.catch_warnings(action="ignore"),
    ):
        try:
            for example in examples:
                exec(compile(example, name, "exec"), names)
        except Exception:
            traceback.print_exc()
            return False
    return True


def main(revision=LAST_RELEASE):
    os.environ.setdefault("MPLBACKEND", "Agg")
    n_failed = 0
    for name, examples in pages(revision):
        passed = runs(name, examples)
        n_failed += not passed
        print(f"{'ok' if passed else 'FAILED':6} {name}: {len(examples)} example(s)", flush=True)
    return int(n_failed > 0)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
