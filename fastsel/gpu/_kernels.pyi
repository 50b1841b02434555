"""Besides these, it has the functions of cpu/_baseline.pyi, each with a queue as its first argument."""

from collections.abc import Iterable
from typing import Any

from numpy.typing import NDArray

from .modules import Module

FEWEST_CHECKED: int
FEWEST_LOOKED_BYTES: int
FEWEST_PAIRED: int
FEWEST_WIDE_STARTS: int
FEWEST_WITHOUT_STARTS: int
PIECE_BYTES: int
LIGHT_PARTS: tuple[int, float]
PACKED_PARTS: tuple[int, float]
COMPARED_ROWS_PER_KEY: int
MOST_COUNTED_UNSEEN: int
MOST_FAN: int
MOST_SAMPLED_ROWS: int
SPREAD_LEAVES: int
FEWEST_WINDOWED: int

class DeviceArray:
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: Any
    @property
    def __cuda_array_interface__(self) -> dict[str, Any]: ...
    def __dlpack_device__(self) -> tuple[int, int]: ...
    def __dlpack__(
        self, *, stream: Any = None, max_version: Any = None, dl_device: Any = None, copy: Any = None
    ) -> Any: ...

class Card:
    kernels: dict[tuple[Module, str], Any]  # those launched so far

class Queue: ...

def current_ordinal() -> int: ...
def get_card(ordinal: int) -> Card: ...
def synchronize(stream: int) -> None: ...
def array_from_dlpack(capsule: Any, ordinal: int) -> DeviceArray: ...
def begin_flatten(queue: Queue, columns: DeviceArray, sizes: tuple[int, ...], keys: DeviceArray) -> None: ...
def first_bad_row(queue: Queue) -> int: ...
def upload(queue: Queue, array: NDArray[Any]) -> DeviceArray: ...
def download(queue: Queue, arrays: Iterable[DeviceArray | None]) -> list[NDArray[Any] | None]: ...
