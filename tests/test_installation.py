"""What an installed fastsel must carry."""

import doctest
from pathlib import Path

import pytest

import fastsel
from fastsel.gpu import modules


def test_stubs_and_sources_are_shipped():
    package = Path(fastsel.__file__).parent
    for name in ("py.typed", "cython_api.pxd", "cpu/_baseline.pyi", "gpu/_kernels.pyi"):
        assert (package / name).is_file()
    assert (modules.SOURCES / "sort.cu").is_file()
    assert (modules.SOURCES / "keys.cuh").is_file()


@pytest.mark.parametrize("name", [name for name in fastsel.__all__ if name.islower()])
def test_docstring_examples(name):
    (examples,) = doctest.DocTestFinder().find(getattr(fastsel, name), globs={})
    assert examples.docstring
    assert doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE).run(examples).failed == 0
