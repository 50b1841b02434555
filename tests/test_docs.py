"""The examples in the manual, and the scripts in examples/, run and print what they say."""

import doctest
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize("page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda page: page.name)
def test_manual(page):
    if page.name == "dask.md":
        pytest.importorskip("dask.array")
    text = page.read_text().replace("```", "")
    examples = doctest.DocTestParser().get_doctest(text, {}, page.name, str(page), 0)
    assert doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE).run(examples).failed == 0


@pytest.mark.parametrize("name", ["nearest_neighbours", "voxels", "colours", "graph_edges"])
@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_scripts(name, device, request):
    if device == "cuda":
        request.getfixturevalue("real_gpu")
    finished = subprocess.run(
        [sys.executable, ROOT / "examples" / f"{name}.py", device], capture_output=True, text=True
    )
    assert finished.returncode == 0, finished.stderr
    assert finished.stdout.startswith("Equal to")
