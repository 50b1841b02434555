"""Order-preserving unsigned keys: the one definition of NaN, signed zero and direction.

For an item whose bits spell the integer x (sign and magnitude for floats, so both zeros are 0),

    key = clamp(shift + (-x if descending else x)  mod 2**bits,  lowest, highest)

and the lower key comes first. The shift rotates the NaNs of both signs to one end, where the clamp
makes them equal.
"""

from typing import Any, NamedTuple

import numpy as np

# NumPy has no bfloat16; this dtype carries PyTorch's and DLPack's through the package.
BFLOAT16 = np.dtype([("fastsel_bfloat16", np.uint16)])
INT32, INT64, BOOL = np.dtype(np.int32), np.dtype(np.int64), np.dtype(np.bool_)

# By DLPack's type code << 8 | bits.
DLPACK_DTYPES: dict[int, "np.dtype[Any]"] = {
    code << 8 | 8 * dtype.itemsize: dtype
    for code, types in enumerate(["i1 i2 i4 i8", "u1 u2 u4 u8", "f2 f4 f8", "", "", "c8 c16", "?"])
    for dtype in map(np.dtype, types.split())
} | {4 << 8 | 16: BFLOAT16}

_INFINITY_BITS = {2: 0x7C00, 4: 0x7F80_0000, 8: 0x7FF0_0000_0000_0000}
_BFLOAT16_INFINITY_BITS = 0x7F80


class Key(NamedTuple):
    width: int
    floating: bool
    descending: bool
    shift: int
    lowest: int
    highest: int
    nan: int  # the key of NaN or NaT, for types that have one
    filler: int  # the bits of NaN or NaT, or zero for types without one


class Element(NamedTuple):
    """What the kernels need to know about a fast dtype."""

    ascending: Key  # NaN last
    descending: Key  # NaN last
    descending_nan_first: Key
    has_nan: bool


def _float_element(width: int, infinity: int) -> Element:
    top = (1 << 8 * width) - 1
    nan_last, nan_first = 2 * infinity + 1, top - 2 * infinity - 1
    quiet_nan = infinity | infinity >> 1
    return Element(
        Key(width, True, False, infinity, 0, nan_last, nan_last, quiet_nan),
        Key(width, True, True, infinity, 0, nan_last, nan_last, quiet_nan),
        Key(width, True, True, top - infinity, nan_first, top, nan_first, quiet_nan),
        has_nan=True,
    )


def _integer_element(width: int, signed: bool) -> Element:
    top = (1 << 8 * width) - 1
    zero = (top + 1) // 2 if signed else 0
    descending = Key(width, False, True, top - zero, 0, top, top, 0)
    return Element(Key(width, False, False, zero, 0, top, top, 0), descending, descending, has_nan=False)


def _time_element() -> Element:
    nat, top = 1 << 63, (1 << 64) - 1
    return Element(
        Key(8, False, False, nat - 1, 0, top, top, nat),
        Key(8, False, True, nat - 1, 0, top, top, nat),
        Key(8, False, True, nat, 0, top, 0, nat),
        has_nan=True,
    )


class _Elements(dict["np.dtype[Any]", Element | None]):
    def __missing__(self, dtype: "np.dtype[Any]") -> Element | None:
        if dtype.kind in "SUTOc":  # the usual ones without a key, which every call looks up anew
            return None
        if dtype.type.__name__ == "bfloat16" or (dtype.names and dtype == BFLOAT16):  # `dtype.name` is slow
            element = _float_element(2, _BFLOAT16_INFINITY_BITS)
        elif dtype.kind in "iub":
            element = _integer_element(dtype.itemsize, dtype.kind == "i")
        elif dtype.char in "efd":
            element = _float_element(dtype.itemsize, _INFINITY_BITS[dtype.itemsize])
        elif dtype.kind in "mM":
            element = _time_element()
        else:
            return None
        self[dtype] = element
        return element


# Maps a dtype to its Element, or to None if it is not a fast dtype.
ELEMENTS = _Elements()


def dtype_name(dtype: "np.dtype[Any]") -> str:
    return "bfloat16" if dtype == BFLOAT16 else str(dtype)
