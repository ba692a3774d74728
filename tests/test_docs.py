"""Every example runs: those of the manual, the README, the docstrings and the gallery."""

import doctest
import inspect
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

import quotamatch as qm

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
SCRIPTS = sorted(ROOT.glob("examples/*.py"))
MODULES = qm, qm.cluster, qm.ot, qm.paper, qm.plot, qm.stats
PUBLIC_OBJECTS = [getattr(module, name) for module in MODULES for name in module.__all__]


def find_code_blocks(page, language):
    text = page.read_text(encoding="utf-8")
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL)


def run_doctest(test):
    return not doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE).run(test).failed


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page(page, tmp_path):
    """A page's `pycon` blocks are one session, and its `python` blocks are one script."""
    session = "\n".join(find_code_blocks(page, "pycon"))
    assert run_doctest(doctest.DocTestParser().get_doctest(session, {}, page.name, None, 0))
    if script := "\n".join(find_code_blocks(page, "python")):
        subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)


@pytest.mark.parametrize(
    "public_object", PUBLIC_OBJECTS, ids=lambda public_object: public_object.__name__
)
def test_docstring(public_object):
    assert inspect.getdoc(public_object)
    assert all(map(run_doctest, doctest.DocTestFinder().find(public_object, globs={})))


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda script: script.name)
def test_gallery(script, monkeypatch):
    monkeypatch.setenv("MPLBACKEND", "agg")
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda *_, **__: None)
    runpy.run_path(str(script))
    assert f"examples/{script.name}" in (ROOT / "docs" / "gallery.md").read_text(encoding="utf-8")
