"""Launches cuda/kernels/columns.cu, and the gathers of copy.cu."""

from typing import TYPE_CHECKING

from .._groups import ascending_key
from .._keys import INT64, Key
from .._packing import Digit
from .arguments import ceil_div, order_fields
from .arguments import pack as pack_fields
from .array import DeviceArray
from .modules import copy_module, module

if TYPE_CHECKING:
    from .queue import Queue

MODULE = module("columns", 256)
_TILE = 4 * MODULE.threads
_MOST_DIGITS = 16
_DIGIT_BYTES = 8 * 17
_ALL_BITS = (1 << 64) - 1


def _column(array: DeviceArray, key: Key) -> tuple[int, ...]:
    return array.pointer, array.strides[0], key.width, *order_fields(key, 8)


def _launch(queue: "Queue", name: str, keys: DeviceArray, digits: list[Digit], *fields: int) -> None:
    first_bad, resume, cells, rest = fields
    key = ascending_key(keys)
    packed = [*_column(keys, key), first_bad, keys.size, len(digits), resume, key.shift, cells, rest]
    for digit in digits:
        packed += (*_column(digit.column, digit.key), digit.least, digit.span, digit.radix, digit.dropped, digit.mask)
        packed += digit.divider()
    unused = bytes(_DIGIT_BYTES * (_MOST_DIGITS - len(digits)))
    queue.launch(MODULE, name, ceil_div(keys.size, _TILE), pack_fields(*packed) + unused)


def _first_bad(queue: "Queue", address: int) -> int:
    inverted = queue.read_words(address, 1)[0] if address else 0
    return inverted ^ _ALL_BITS if inverted else -1


def pack(queue: "Queue", digits: list[Digit], keys: DeviceArray, checked: bool, _threads: int) -> int:
    first_bad, _owner = queue.zeros(8) if checked else (0, None)
    for start in range(0, max(1, len(digits)), _MOST_DIGITS):
        _launch(queue, "pack_columns", keys, digits[start : start + _MOST_DIGITS], first_bad, start, 0, 0)
    return _first_bad(queue, first_bad)


def unpack(queue: "Queue", digits: list[Digit], keys: DeviceArray, cells: int, checked: bool, _threads: int) -> int:
    first_bad, _owner = queue.zeros(8) if checked else (0, None)
    while len(digits) > _MOST_DIGITS:
        rest = queue.scratch(keys.shape, INT64)
        _launch(queue, "unpack_columns", keys, digits[-_MOST_DIGITS:], first_bad, 0, cells, rest.pointer)
        keys, digits = rest, digits[:-_MOST_DIGITS]
    _launch(queue, "unpack_columns", keys, digits, first_bad, 0, cells, 0)
    return _first_bad(queue, first_bad)


def _survey(matrix: DeviceArray, key: Key, results: int, index: int = 0, inverse: int = 0) -> bytes:
    return pack_fields(*_column(matrix, key), *matrix.shape, matrix.strides[1], results, index, inverse)


def column_ranges(queue: "Queue", matrix: DeviceArray, key: Key, _threads: int) -> list[tuple[int, int, int]]:
    rows, columns = matrix.shape
    results, _owner = queue.zeros(24 * columns)
    blocks = columns * min(ceil_div(rows, _TILE), ceil_div(8 * queue.device.multiprocessors, columns))
    queue.launch(MODULE, "measure_columns", blocks, _survey(matrix, key, results))
    words = queue.read_words(results, 3 * columns)
    return [(low ^ _ALL_BITS, high, varying) for low, high, varying in zip(words[::3], words[1::3], words[2::3])]


def first_difference(
    queue: "Queue", matrix: DeviceArray, key: Key, index: DeviceArray, inverse: DeviceArray, _threads: int
) -> int:
    result, _owner = queue.zeros(8)
    argument = _survey(matrix, key, result, index.pointer, inverse.pointer)
    queue.launch(MODULE, "find_difference", queue.blocks_for(matrix.shape[0], MODULE.threads), argument)
    return matrix.shape[1] - queue.read_words(result, 1)[0]


def take(queue: "Queue", source: DeviceArray, index: DeviceArray, out: DeviceArray, _threads: int) -> None:
    variant, matrix = copy_module(source.dtype.itemsize), source if source.ndim == 2 else source[:, None]
    argument = pack_fields(
        source.pointer, index.pointer, out.pointer, index.size, matrix.shape[1], *matrix.strides, 0, source.shape[0] - 1
    )
    queue.launch(variant, "take_rows", queue.blocks_for(out.size, variant.threads), argument)


def put_numbers(queue: "Queue", out: DeviceArray, index: DeviceArray, first: int, _threads: int) -> None:
    variant, argument = copy_module(8), pack_fields(0, index.pointer, out.pointer, index.size, 1, 0, 0, first, 0)
    queue.launch(variant, "put_numbers", queue.blocks_for(index.size, variant.threads), argument)
