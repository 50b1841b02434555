"""From a layout and k to a GPU algorithm and its launch shape."""

from functools import lru_cache
from math import ceil, log2, sqrt
from typing import NamedTuple

from .modules import Module, module
from .variants import SLOTS, entry_bytes_for, sort_space_bytes

# Insertion costs a thread k steps an item, and the entries must fit its registers.
_MOST_THREAD_K = 16
_LONGEST_INSERTED_ROW = 1 << 31  # its entries have 32 bits for an index
_SHORTEST_WARP_ROW = 33
# So few rows leave the card idle, and a warp ends each sooner than a thread that takes more steps than these.
_MOST_IDLING_ROWS, _MOST_IDLING_STEPS = 2048, 24
# With fewer adjacent rows than these, one thread for each leaves the card idle, and so do sixteen.
_FEWEST_THREAD_ROWS = 1 << 15
_FEWEST_WARPS_ROWS = 1536
# Segments make up for that, if the call is long enough to repay the launch that merges them.
_FEWEST_SEGMENTED_ITEMS = 1_500_000
_SHORTEST_SEGMENT = 256
# A warp holds its row in registers, and its 32 minima make a tight limit only for small k.
_LONGEST_WARP_ROW = 512
_MOST_WARP_K = 16
_LONGEST_RANKED_ROW = 128  # for any k, by comparing all pairs
# Beyond this, even the least k gains more from a block's wide loads than it loses at its barriers.
_LONGEST_LANES_ROW = 8192
# In few rows it needs no guess. That repays its single loads, and its steps up to about this many.
_MOST_SEGMENT_K, _MOST_SEGMENT_STEPS = 4, 40_000_000
_LONGEST_WHOLE_ROW = 40_000  # a block then takes as long as the launch that merges segments
# A row this short is read a second time from the L1 cache, which beats sampling it.
_FOLDED_ROW_BYTES = 32 << 10
# One block reads this much in the time that the grid's two further launches take.
_LONGEST_BLOCK_ROW_BYTES = 1 << 20
# The share of shared memory that k may take, leaving room for the error of a guess.
_BLOCK_FILL = 0.6
_GUESS_THREADS = 512
# A block's bad guess costs one more read of its row. The grid's costs one block several reads.
_BLOCK_SIGMAS, _GRID_SIGMAS = 3.5, 5.5


class Plan(NamedTuple):
    kernel: str
    module: Module
    blocks: int
    sample_rounds: int = 0
    sample_rank: int = 0
    blocks_per_row: int = 1
    candidate_slots: int = 0
    finisher: Module | None = None  # for the grid's candidates; without one they are sorted
    entry_bytes: int = 8
    lane_bits: int = 0


def _power_of_two(at_least: float) -> int:
    return 1 << (ceil(at_least) - 1).bit_length()


def _entry_bytes(n: int, width: int) -> int:
    return entry_bytes_for(8 * width + n.bit_length())


def _row_constants(n: int, width: int) -> dict[str, int]:
    return {"ITEM_BYTES": width, "ENTRY_BYTES": _entry_bytes(n, width), "LONG_ROWS": int(n >= 1 << 30)}


def register_module(source: str, held: float, n: int, width: int, threads: int = 128) -> Module:
    return module(source, threads, HELD=_power_of_two(held), **_row_constants(n, width))


def filter_module(source: str, threads: int, n: int, width: int) -> Module:
    return module(source, threads, sort_space_bytes(threads, _entry_bytes(n, width)), **_row_constants(n, width))


def _sample_rank(share: float, sigmas: float, threads: int, draws_each: int) -> int:
    """Which of the threads' minima is behind the best `share` of a row; 0 if none is."""
    draws = threads * draws_each
    drawn = share * draws + sigmas * sqrt(share * draws) + sigmas * sigmas / 6
    # Some draws meet in one thread and count once.
    return ceil(threads * (1 - (1 - drawn / draws) ** draws_each)) if drawn <= min(1.2 * threads, 0.9 * draws) else 0


def _segments_pay(rows: int, n: int, k: int, width: int) -> bool:
    """For few adjacent rows: picoseconds an item on an H100, against a block for each row."""
    inserting = (1.2 + 0.55 * _power_of_two(k)) * (2.4 if width == 8 else 1) * 32 * ceil(rows / 32) / rows
    return inserting < 12 and rows * n >= _FEWEST_SEGMENTED_ITEMS * (1 + k // 4)


def _long_segments_pay(rows: int, n: int, k: int, width: int, multiprocessors: int) -> bool:
    if k == 1 and width >= 4:  # as fast as memory
        return rows <= 2 * multiprocessors
    few_steps = rows * n * k * (2.5 if width == 8 else 1) <= _MOST_SEGMENT_STEPS
    return (
        few_steps and k <= _MOST_SEGMENT_K and rows <= multiprocessors // 4 and (k == 1 or n > 2 * _LONGEST_WHOLE_ROW)
    )


def _plan_threads(rows: int, n: int, k: int, width: int, multiprocessors: int) -> Plan:
    # A block with little to do ends sooner than the next can start.
    blocks = min(ceil(rows / 256), max(16 * multiprocessors, rows * n // 4096))
    return Plan("top_k_thread", register_module("top_k_insert", k, n, width, 256), blocks)


def _lanes_pay(n: int, k: int, width: int, fits_warp: bool) -> bool:
    """For many rows: picoseconds an item on an H100, against a warp or a block for each row."""
    inserting = 1.4 + 1.6 * _power_of_two(k) if width == 8 else 1.1 + 0.5 * _power_of_two(k)
    selecting = (
        (1.5 + 390 / n) * (1.7 if width == 8 else 1) if fits_warp else (1.6 + 3500 / n) * (2.2 if width == 8 else 1)
    )
    return n < _SHORTEST_WARP_ROW or (inserting < selecting and n <= _LONGEST_LANES_ROW)


def _plan_lanes(rows: int, n: int, k: int, width: int, multiprocessors: int) -> Plan:
    """More lanes for each row read it in wider pieces and fill the card sooner, but take longer to merge."""
    lanes = max(sqrt(n * width / (24 + 8 * k)), min(512 * multiprocessors / rows, n / 8), 2 if k >= 8 > width else 1)
    lane_bits, variant = min(5, round(log2(lanes))), register_module("top_k_insert", k, n, width, 256)
    if not lane_bits:
        return _plan_threads(rows, n, k, width, multiprocessors)
    return Plan("top_k_lanes", variant, ceil((rows << lane_bits) / variant.threads), lane_bits=lane_bits)


def _plan_segments(kernel: str, tiles: int, most_segments: int, n: int, k: int, width: int) -> Plan:
    """Each block takes a segment of a tile of rows."""
    variant, segments = register_module("top_k_insert", k, n, width, 512), max(1, most_segments)
    return Plan(kernel, variant, tiles * segments, 0, 0, segments, segments * k, None, _entry_bytes(n, width))


def _plan_block(
    rows: int, n: int, k: int, width: int, threads: int, variant: Module, limited: bool, shortest: int
) -> Plan:
    if not limited or n <= max(1.5 * k, threads):
        return Plan("top_k_block", variant, rows)
    if (n * width <= _FOLDED_ROW_BYTES or 64 * k <= threads) and k <= 0.7 * min(threads, n * width // 16):
        return Plan("top_k_block", variant, rows, sample_rounds=0, sample_rank=k)
    # The smallest sample after which little more than k items, or few at all, are likely to pass.
    plan = Plan("top_k_block", variant, rows)
    for rounds in (1, 2, 4, 8, 16):
        drawn = rounds * threads * 16 // width
        rank = _sample_rank(k / shortest, _BLOCK_SIGMAS, threads, drawn // threads)
        if not rank or drawn > shortest or (rounds > 1 and 8 * drawn > n):
            break
        plan = Plan("top_k_block", variant, rows, rounds, rank)
        if rank * n / drawn <= 1.2 * k + 2 * threads:
            break
    return plan


def _plan_grid(
    rows: int, n: int, k: int, width: int, multiprocessors: int, variant: Module, limited: bool, shortest: int
) -> Plan:
    threads = variant.threads
    rounds = max(1, min(32, n // (64 * threads), int(0.6 * shortest / k)))
    rank = _sample_rank(k / shortest, _GRID_SIGMAS, threads, rounds) if limited else 0
    slots = n
    if rank:
        most_minima = rank + _GRID_SIGMAS * sqrt(rank) + _GRID_SIGMAS**2 / 2
        if most_minima < threads:
            slots = min(n, max(k, ceil(n * (1 - (1 - most_minima / threads) ** (1 / rounds)))))
    tiles = ceil(n * width / (64 * threads))
    blocks_per_row = max(1, min(tiles, 8 * multiprocessors // rows))
    return Plan("filter_candidates", variant, rows * blocks_per_row, rounds * bool(rank), rank, blocks_per_row, slots)


@lru_cache(1024)
def plan_top_k(
    rows: int,
    n: int,
    k: int,
    width: int,
    adjacent: bool,
    method: str,
    multiprocessors: int,
    shared_limit: int,
    shortest: int,
) -> Plan:
    """`adjacent` says that neighbouring rows lie closer in memory than a row's own items.

    Ragged rows have lengths from `shortest` to `n`.
    """
    if method == "heap":
        raise ValueError("method 'heap' is not available on the GPU; use 'auto', 'select' or 'sort'")
    entry_bytes = _entry_bytes(n, width)
    free = method in ("auto", "select")
    # In a long row, more than half as many 64-bit entries cost more to insert than the transposed reads save.
    inserts = free and k <= _MOST_THREAD_K // (2 if width == 8 and n > _LONGEST_WARP_ROW else 1)
    inserts &= n <= _LONGEST_INSERTED_ROW
    fits_warp = n <= (_LONGEST_WARP_ROW if k <= _MOST_WARP_K else _LONGEST_RANKED_ROW)
    idling_rows = _MOST_IDLING_ROWS * (min(8, max(1, n * k // 64)) if adjacent and n <= 64 else 1)
    inserts &= not (fits_warp and rows <= idling_rows and n * k > _MOST_IDLING_STEPS)
    by_thread = adjacent and (rows >= _FEWEST_THREAD_ROWS or n <= 64)
    if method == "thread" or (inserts and by_thread):
        return _plan_threads(rows, n, k, width, multiprocessors)
    segmented = _segments_pay(rows, n, k, width)
    if method == "warps" or (
        inserts and adjacent and (segmented or rows >= min(max(_FEWEST_WARPS_ROWS, 256 * k), n // 2))
    ):
        tiles = ceil(rows / 32)
        segments = min(2 * multiprocessors // tiles, n // _SHORTEST_SEGMENT) if segmented or method == "warps" else 1
        return _plan_segments("top_k_warps", tiles, segments, n, k, width)
    fills_card = n < _SHORTEST_WARP_ROW or rows >= max(8 * multiprocessors, n // 4)
    if method == "lanes" or (inserts and fills_card and not adjacent and _lanes_pay(n, k, width, fits_warp)):
        return _plan_lanes(rows, n, k, width, multiprocessors)
    if method == "warp" or (free and fits_warp):
        return Plan("top_k_warp", register_module("top_k_warp", n / 32, n, width), ceil(rows / 4))
    if method == "segments" or (inserts and not adjacent and _long_segments_pay(rows, n, k, width, multiprocessors)):
        segments = min(2 * multiprocessors // rows, n // 8192) if n > _LONGEST_WHOLE_ROW else 1
        return _plan_segments("top_k_segment", rows, segments, n, k, width)

    limited = method != "sort"
    most_threads = max(t for t in (256, 512, 1024) if sort_space_bytes(t, entry_bytes) <= shared_limit)
    threads = max(64, _power_of_two((min(n, k / _BLOCK_FILL) if limited else n) / SLOTS))
    fits = threads <= most_threads
    # An adjacent row's items are loaded one by one, each at the cost of a vector.
    long_rows = n * (16 if adjacent else width) > _LONGEST_BLOCK_ROW_BYTES and rows < 2 * multiprocessors
    if method == "block" or (fits and not long_rows and method != "grid"):
        # Long rows want more threads, and so do few rows, as long as all of them stay resident.
        for_length = _power_of_two(n * width / 256)
        for_rows = _power_of_two((1024 * multiprocessors // rows + 1) / 2)
        threads = min(most_threads, max(threads, min(for_length, max(256, for_rows))))
        if limited and k <= 128 and 8 * k <= n <= _FOLDED_ROW_BYTES // width:
            threads = max(threads, _power_of_two(2 * k))
        if rows <= multiprocessors and n <= min(8 * k, 4096):  # sorting the whole row then ends sooner
            threads, limited = max(threads, min(most_threads, 512, _power_of_two(n / 2))), False
        return _plan_block(
            rows, n, k, width, threads, filter_module("top_k_block", threads, n, width), limited, shortest
        )

    variant = filter_module("top_k_grid", min(most_threads, _GUESS_THREADS), n, width)
    finisher = filter_module("top_k_block", most_threads, n, width) if fits and limited else None
    plan = _plan_grid(rows, n, k, width, multiprocessors, variant, limited, shortest)
    return plan._replace(finisher=finisher, entry_bytes=entry_bytes)
