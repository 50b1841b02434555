"""Variants of the CUDA sources: compiled on first use, and cached in memory and on disk."""

import contextlib
import hashlib
import os
import tempfile
import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import platformdirs

_PACKAGE = Path(__file__).parent
# In a checkout the sources are not inside the package.
SOURCES = _PACKAGE / "kernels" if (_PACKAGE / "kernels").is_dir() else _PACKAGE.parents[1] / "cuda" / "kernels"
_DIGEST_BYTES = 32

type Compiler = Callable[[str, list[str], str, Path], bytes]


@dataclass(frozen=True, eq=False)
class Module:
    """One source file with one set of compile-time constants. `module` makes each once, so it hashes by identity."""

    source: str
    threads: int
    shared_bytes: int = 0
    constants: tuple[tuple[str, int], ...] = ()

    def options(self) -> list[str]:
        constants = (("THREADS", self.threads), ("SHARED_BYTES", self.shared_bytes), *self.constants)
        return ["-std=c++17", *(f"-D{name}={value}" for name, value in constants)]


@cache
def module(source: str, threads: int, shared_bytes: int = 0, **constants: int) -> Module:
    return Module(source, threads, shared_bytes, tuple(constants.items()))


def cache_directory() -> Path:
    return Path(os.environ.get("FASTSEL_CACHE_DIR") or platformdirs.user_cache_dir("fastsel"))


@cache
def _sources_digest() -> str:
    return hashlib.sha256(b"".join(path.read_bytes() for path in sorted(SOURCES.glob("*.cu*")))).hexdigest()


def cached_image(variant: Module, architecture: str, compile_source: Compiler) -> bytes:
    """The variant's machine code. A cache file ends in its checksum, so a damaged one is compiled again."""
    identity = repr((_sources_digest(), variant.source, variant.options(), architecture))
    path = cache_directory() / f"{variant.source}-{hashlib.sha256(identity.encode()).hexdigest()[:24]}.cubin"
    with contextlib.suppress(OSError):
        stored = path.read_bytes()
        if hashlib.sha256(stored[:-_DIGEST_BYTES]).digest() == stored[-_DIGEST_BYTES:]:
            return stored[:-_DIGEST_BYTES]
    image = compile_source(f'#include "{variant.source}.cu"\n', variant.options(), architecture, SOURCES)
    # A cache that cannot be written costs only time. The rename hides partial files from other processes.
    with contextlib.suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:
            draft = Path(folder, path.name)
            draft.write_bytes(image + hashlib.sha256(image).digest())
            draft.replace(path)
    return image


def cached_images(wanted: list[Module], architecture: str, compile_source: Compiler) -> list[bytes]:
    """Those that need it are compiled side by side."""
    images: dict[Module, bytes] = {}

    def fetch(variant: Module) -> None:
        with contextlib.suppress(Exception):  # a second try raises it in the caller's thread
            images[variant] = cached_image(variant, architecture, compile_source)

    # An executor would refuse them once the main thread has ended.
    threads = [threading.Thread(target=fetch, args=[variant]) for variant in wanted[1:]]
    for thread in threads:
        thread.start()
    images[wanted[0]] = cached_image(wanted[0], architecture, compile_source)
    for thread in threads:
        thread.join()
    return [images.get(variant) or cached_image(variant, architecture, compile_source) for variant in wanted]
