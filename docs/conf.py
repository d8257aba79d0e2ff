"""Sphinx's settings. `make docs` builds the site in build/docs/html."""

import doctest
import textwrap
from fnmatch import fnmatch
from typing import Any

from sphinx.application import Sphinx

import notatrandom

project = "notatrandom"
release = notatrandom.__version__
extensions = [
    "matplotlib.sphinxext.plot_directive",
    "myst_parser",
    "numpydoc",
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "sphinx_copybutton",
]
templates_path = ["_templates"]
exclude_patterns = ["_templates"]
highlight_language = "none"
smartquotes = False  # settings are quoted strings
default_role = "py:obj"  # so `Imputer` in a docstring is a link

myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 4

autodoc_typehints = "none"  # the docstrings give the types in words
add_module_names = False
maximum_signature_line_length = 100
toc_object_entries_show_parents = "hide"
numpydoc_show_class_members = False
plot_formats = [("png", 110)]
plot_html_show_formats = plot_html_show_source_link = False
plot_rcparams = {"savefig.bbox": "tight"}
copybutton_exclude = ".linenos, .gp, .go"

html_theme = "furo"
html_title = project
html_static_path = ["_static"]
html_css_files = ["site.css"]
html_show_copyright = html_copy_source = False

RATING_MODELS = [
    "tilt",
    "ordinal-factors",
    "*posterior",
    "response",
    "mixture",
    "dirichlet-process",
    "rbm",
]
# The sidebar. A page takes the first place that matches it, so a new one needs no entry.
CONTENTS = {
    "Start": ["installing", "choosing", "changelog"],
    "Ratings": ["ratings", "selection", "recommending", "clicks", "scaling"],
    "Tables": [
        "mechanisms",
        "tables",
        "multiple-imputation",
        "pooling",
        "trials",
        "not-at-random",
        "classification",
    ],
    "Presence-only data": ["presence", "species", "maps"],
    "Look-up": ["reference", "files", "command-line", "file-format", "limits"],
    "Models": ["mathematics", *(f"models/{name}" for name in RATING_MODELS), "models/*"],
    "Results": ["results/ratings", "results/*", "speed"],
    "More": ["*"],
}


def add_contents(app: Sphinx, page: str, source: list[str]) -> None:
    if page != "index":
        return
    left = {name for name in app.env.found_docs if not name.startswith("api/")} - {page}
    for caption, patterns in CONTENTS.items():
        source[0] += f"\n```{{toctree}}\n:caption: {caption}\n:hidden:\n\n"
        for pattern in patterns:
            found = sorted(name for name in left if fnmatch(name, pattern))
            left.difference_update(found)
            source[0] += "".join(f"{name}\n" for name in found)
        source[0] += "```\n"


def draw_example(
    app: Sphinx, what: str, name: str, thing: Any, options: Any, lines: list[str]
) -> None:
    """Show what a plotting function's example draws."""
    if name.startswith("notatrandom.plots.") and ">>>" in (thing.__doc__ or ""):
        code = "".join(step.source for step in doctest.DocTestParser().get_examples(thing.__doc__))
        lines += ["", ".. plot::", "", *textwrap.indent(code, "   ").splitlines(), ""]


def own_methods(kind: str, names: list[str]) -> list[str]:
    """The public methods and properties that a class does not owe to another library."""
    bases = getattr(notatrandom, kind).__mro__
    ours = {name for base in bases if base.__module__.startswith(project) for name in vars(base)}
    # scikit-learn adds set_fit_request and its kin to each estimator's own class.
    public = [name for name in names if name in ours and not name.startswith(("_", "set_"))]
    return sorted(public, key=lambda name: name != "fit")


autosummary_context = {"own_methods": own_methods}
suppress_warnings = ["config.cache"]  # that a function cannot be pickled


def setup(app: Sphinx) -> None:
    app.connect("source-read", add_contents)
    app.connect("autodoc-process-docstring", draw_example, priority=600)  # after numpydoc
