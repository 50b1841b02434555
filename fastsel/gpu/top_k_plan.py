"""The launch shape of each GPU algorithm for top-k."""

from functools import lru_cache
from math import ceil, log2, sqrt
from typing import NamedTuple

from .modules import Module
from .top_k_call import BLOCK_FILL, COUNT_FILL, DIGIT_TILE, FINELY_GUESSED_SHARE, LONGEST_WHOLE_ROW, Call, power_of_two
from .top_k_choice import adjacent_segments_pay, choose_method
from .variants import SLOTS

_SHORTEST_SEGMENT = 256
# A row this short is read a second time from the L1 cache, which beats sampling it.
_FOLDED_ROW_BYTES = 32 << 10
# One block reads this much in the time that the grid's two further launches take.
_LONGEST_BLOCK_ROW_BYTES = 1 << 20
_LONGEST_LONE_ROW_BYTES = 400_000  # the same where rows are so few that the grid spreads each widely
_GUESS_THREADS = 512
_HIGHEST_RANK = 0.75  # of the minima; a limit beyond it spares the sort too little
# A block's bad guess costs one more read of its row. The grid's costs one block several reads.
_BLOCK_SIGMAS, _GRID_SIGMAS = 3.5, 5.5
_COUNTED_EACH = 32  # items for a thread
_MOST_RECOUNTED_TILES = 12  # a multiprocessor counts so many in the time of two more launches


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
    sure_rank: int = 0
    share: int = 0  # of a row, for each block of a sort by digits


def _sample_rank(share: float, sigmas: float, threads: int, draws_each: int) -> int:
    """Which of the threads' minima is behind the best `share` of a row; 0 if none is."""
    draws = threads * draws_each
    drawn = share * draws + sigmas * sqrt(share * draws) + sigmas * sigmas / 6
    # Some draws meet in one thread and count once.
    return ceil(threads * (1 - (1 - drawn / draws) ** draws_each)) if drawn <= min(1.2 * threads, 0.9 * draws) else 0


def _plan_threads(call: Call) -> Plan:
    # A block with little to do ends sooner than the next can start.
    blocks = min(ceil(call.rows / 256), max(16 * call.multiprocessors, call.rows * call.n // 4096))
    return Plan("top_k_thread", call.register_module("top_k_insert", call.k, 256), blocks)


def _plan_tiles(call: Call) -> Plan:
    longest, entry_bytes = 32 * ceil(call.n / 32), call.entry_bytes(8)
    variant = call.module("top_k_tile", 256, 32 * longest * (entry_bytes + 1), entry_bytes, LONGEST=longest)
    return Plan("top_k_tile", variant, ceil(call.rows / 32))


def _plan_lanes(call: Call) -> Plan:
    """More lanes for each row read it in wider pieces and fill the card sooner, but take longer to merge."""
    rows, n, k, width = call[:4]
    filling, writing = min(512 * call.multiprocessors / rows, n / 8), 2 if k >= 8 > width else 1
    lane_bits = min(5, round(log2(max(sqrt(n * width / (24 + 8 * k)), filling, writing))))
    if not lane_bits:
        return _plan_threads(call)
    variant = call.register_module("top_k_insert", k, 256)
    return Plan("top_k_lanes", variant, ceil((rows << lane_bits) / variant.threads), lane_bits=lane_bits)


def _plan_segments(call: Call, kernel: str, tiles: int, most_segments: int) -> Plan:
    """Each block takes a segment of a tile of rows."""
    variant, segments = call.register_module("top_k_insert", call.k, 512), max(1, most_segments)
    return Plan(kernel, variant, tiles * segments, 0, 0, segments, segments * call.k, None, call.entry_bytes(32))


def _plan_warps(call: Call, segmented: bool) -> Plan:
    tiles = ceil(call.rows / 32)
    segments = min(2 * call.multiprocessors // tiles, call.n // _SHORTEST_SEGMENT) if segmented else 1
    return _plan_segments(call, "top_k_warps", tiles, segments)


def _plan_long_segments(call: Call) -> Plan:
    resident = 2 * call.multiprocessors
    # Rows that leave a large part of one round of blocks idle are spread over several rounds.
    rounds = 6 if call.k == 1 and 8 * call.rows > resident else 1
    segments = min(rounds * resident // call.rows, call.n // (8192 if rounds == 1 else LONGEST_WHOLE_ROW))
    return _plan_segments(call, "top_k_segment", call.rows, segments if call.n > LONGEST_WHOLE_ROW else 1)


def _plan_block(call: Call, threads: int, most_threads: int, limited: bool) -> Plan:
    """With at least `threads`."""
    rows, n, k, width = call[:4]
    # Long rows want more threads, and so do few rows, as long as all of them stay resident.
    for_length = power_of_two(n * (8 if rows <= call.multiprocessors else width) / 256)
    threads = min(most_threads, max(threads, min(for_length, max(256, call.resident_threads))))
    if limited and k <= 128 and 8 * k <= n <= _FOLDED_ROW_BYTES // width:
        folds = k <= 0.7 * (n * width // 16)  # or else it has too few vectors, and is sorted whole
        threads = max(threads, power_of_two(2 * k if folds else min(2 * k, n / SLOTS)))
    if rows <= call.multiprocessors and n <= min(8 * k, 4096):  # sorting the whole row then ends sooner
        threads, limited = max(threads, min(most_threads, 512, power_of_two(n / 2))), False
    plan = Plan("top_k_block", call.filter_module("top_k_block", threads), rows)
    if not limited or n <= max(1.5 * k, threads):
        return plan
    if (n * width <= _FOLDED_ROW_BYTES or 64 * k <= threads) and k <= 0.7 * min(threads, n * width // 16):
        return plan._replace(sample_rank=k)
    # The smallest sample after which little more than k items, or few at all, are likely to pass.
    for rounds in (1, 2, 4, 8, 16):
        drawn = rounds * threads * 16 // width
        rank = _sample_rank(k / call.shortest, _BLOCK_SIGMAS, threads, drawn // threads)
        if not rank or drawn > call.shortest or (rounds > 1 and 8 * drawn > n):
            break
        plan = plan._replace(sample_rounds=rounds, sample_rank=rank)
        if rank * n / drawn <= 1.2 * k + 2 * threads:
            break
    return plan


def _likely_minima(minima: int, chance: float, sign: int) -> float:
    """The most (1) or the fewest (-1) of so many that meet a share of the row, if each does by this `chance`."""
    return minima * chance + sign * (_GRID_SIGMAS * sqrt(minima * chance * (1 - chance)) + _GRID_SIGMAS**2 / 6)


def _guess_ranks(call: Call, minima: int, draws_each: int, splits: bool) -> tuple[int, int, int]:
    """The minimum that is behind the best k, one that is among them, and room for what lies between. 0 if none is."""
    n, k = call.n, call.k
    rank = ceil(_likely_minima(minima, 1 - (1 - min(1, k / call.shortest)) ** draws_each, 1))
    sure_rank = max(0, int(_likely_minima(minima, 1 - (1 - k / n) ** draws_each, -1))) if splits else 0
    rank = rank if rank < (1 if sure_rank else _HIGHEST_RANK) * minima else 0

    def share_before(rank: int, sign: int) -> float:
        chance = (_likely_minima(minima, rank / minima, sign) + sign * _GRID_SIGMAS**2 / 3) / minima
        return float(1 - (1 - min(1, max(0, chance))) ** (1 / draws_each))

    room = ceil(n * ((share_before(rank, 1) if rank else 1) - share_before(sure_rank, -1)))
    return rank, sure_rank, min(n, max(room, 1 if sure_rank else k))


def _plan_grid(call: Call, threads: int, finisher: Module | None, limited: bool) -> Plan:
    rows, n, k, width = call[:4]
    fine = finisher is None and k >= FINELY_GUESSED_SHARE * n
    held = SLOTS if fine else 1
    draws_each = max(1, min(2 if fine else 32, n // (64 * threads * held), int(0.6 * call.shortest / k)))
    splits = fine and not call.ordered
    limited &= not call.adjacent or 2 * k <= n  # the filter loads a tile again whenever shared memory fills
    rank, sure_rank, slots = _guess_ranks(call, held * threads, draws_each, splits) if limited else (0, 0, n)
    rounds = held * draws_each if rank or sure_rank else 0
    tiles = ceil(max(n * width / 32, k * fine) / (2 * threads)) if rounds else ceil(n / (4 * threads))
    blocks_per_row = max(1, min(tiles, 8 * call.multiprocessors // rows))
    shape = (rows * blocks_per_row, rounds, rank, blocks_per_row, slots, finisher, call.entry_bytes())
    variant = call.filter_module("top_k_grid", threads, MINIMA=held, SPLITS=int(sure_rank > 0))
    return Plan("filter_candidates", variant, *shape, sure_rank=sure_rank)


def _plan_count(call: Call) -> Plan:
    n, k = call.n, call.k
    threads = max(64, min(power_of_two(n / 2), max(call.resident_threads, power_of_two(n / _COUNTED_EACH))))
    if call.ordered:
        threads = max(threads, power_of_two(k / COUNT_FILL / SLOTS))
    variant = call.filter_module("top_k_count", min(threads, call.most_threads), ORDERED=int(call.ordered))
    return Plan("top_k_count", variant, call.rows)


def _plan_digits(call: Call) -> Plan:
    rows, n = call[:2]
    tiles = ceil(n / DIGIT_TILE)
    tiles_each = ceil(tiles / max(1, 6 * call.multiprocessors // rows))
    shares = ceil(tiles / tiles_each)
    counts_first = shares > 1 and tiles * ceil(rows * shares / call.multiprocessors) > _MOST_RECOUNTED_TILES
    variant = call.module("top_k_digits", 512, 0, 8)
    kernel = "count_digits" if counts_first else "place_digits"
    return Plan(kernel, variant, rows * shares, blocks_per_row=shares, share=tiles_each * DIGIT_TILE)


def _plan_filter(call: Call, method: str) -> Plan:
    limited = method != "sort"
    most_threads = call.most_threads
    threads = max(64, power_of_two((min(call.n, call.k / BLOCK_FILL) if limited else call.n) / SLOTS))
    fits = threads <= most_threads
    # An adjacent row's items are loaded one by one, each at the cost of a vector. Narrow ones cost as much as words.
    row_bytes = call.n * (16 if call.adjacent else max(call.width, 4))
    longest = _LONGEST_LONE_ROW_BYTES if 4 * call.rows <= call.multiprocessors else _LONGEST_BLOCK_ROW_BYTES
    wants_grid = row_bytes > longest and call.rows < (4 if call.adjacent else 2) * call.multiprocessors
    if method == "block" or (fits and method != "grid" and not wants_grid):
        return _plan_block(call, threads, most_threads, limited)
    finisher = call.filter_module("top_k_block", most_threads) if fits and limited else None
    return _plan_grid(call, min(most_threads, _GUESS_THREADS), finisher, limited)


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
    ordered: bool = True,
) -> Plan:
    """`adjacent` says that neighbouring rows lie closer in memory than a row's own items.

    Ragged rows have lengths from `shortest` to `n`.
    """
    if method == "heap":
        raise ValueError("method 'heap' is not available on the GPU; use 'auto', 'select' or 'sort'")
    call = Call(rows, n, k, width, adjacent, multiprocessors, shared_limit, shortest, ordered)
    chosen = choose_method(call) if method in ("auto", "select") else method
    if chosen == "thread":
        return _plan_threads(call)
    if chosen == "lanes":
        return _plan_lanes(call)
    if chosen == "warps":
        return _plan_warps(call, method == "warps" or adjacent_segments_pay(call))
    if chosen == "segments":
        return _plan_long_segments(call)
    if chosen == "warp":
        return Plan("top_k_warp", call.register_module("top_k_warp", n / 32, 128), ceil(rows / 4))
    if chosen == "tile":
        return _plan_tiles(call)
    if chosen == "count":
        return _plan_count(call)
    if chosen == "digits":
        return _plan_digits(call)
    return _plan_filter(call, chosen)
