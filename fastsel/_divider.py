"""Division by a constant as a multiplication, for both back ends."""

from functools import lru_cache


@lru_cache(256)
def divider(radix: int) -> tuple[int, int]:
    """(m, s) such that `x // radix == 2 * x * m >> 64 + s` for every x below 2**63."""
    shift = (radix - 1).bit_length()
    return -(-(1 << 63 + shift) // radix), shift
