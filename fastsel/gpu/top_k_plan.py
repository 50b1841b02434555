"""From a layout and k to a GPU algorithm and its launch shape."""

from functools import lru_cache
from math import ceil, log2, sqrt
from typing import NamedTuple

from .modules import Module, module
from .variants import SLOTS, sort_space_bytes

TUNE = 16
_LANES = 32
# Insertion costs a thread k steps an item, and the entries must fit its registers.
_MOST_THREAD_K = 16
_LONGEST_INSERTED_ROW = 1 << 31  # its entries have 32 bits for an index
_SHORTEST_WARP_ROW = 33
_LONGEST_THREAD_ROW = 64  # of adjacent rows, however few
# So few rows leave the card idle, and a warp ends each sooner than a thread that takes more steps than these.
_MOST_IDLING_ROWS, _MOST_IDLING_STEPS = 2048, 24
# With fewer adjacent rows than these, one thread for each leaves the card idle, and so do sixteen.
_FEWEST_THREAD_ROWS = 1 << 15
_FEWEST_WARPS_ROWS = 1536
# Segments make up for that, if the call is long enough to repay the launch that merges them.
_FEWEST_SEGMENTED_ITEMS = 1_500_000
_SHORTEST_SEGMENT = 256
_LONGEST_WARPS_ROW = 1024  # for sixteen threads, if the card has little else to do
# A warp holds its row in registers, and its 32 minima make a tight limit only for small k.
_LONGEST_WARP_ROW = 512
_MOST_WARP_K = 28
_LONGEST_RANKED_ROW = 128  # for any k, by comparing all pairs
_FEWEST_TILED_ROWS = 1 << 14
# Beyond this, even the least k gains more from a block's wide loads than it loses at its barriers.
# k = 1 has wide loads of its own, and goes three times as far.
_LONGEST_LANES_ROW = 8192
# In few rows, a small k needs no guess. That repays its single loads, and its steps up to about this many.
_MOST_SEGMENT_K, _MOST_SEGMENT_STEPS = 4, 40_000_000
_LONGEST_WHOLE_ROW = 40_000  # a block then takes as long as the launch that merges segments
# A row this short is read a second time from the L1 cache, which beats sampling it.
_FOLDED_ROW_BYTES = 32 << 10
# One block reads this much in the time that the grid's two further launches take.
_LONGEST_BLOCK_ROW_BYTES = 1 << 20
_LONGEST_LONE_ROW_BYTES = 400_000  # the same where rows are so few that the grid spreads each widely
# The share of shared memory that k may take, leaving room for the error of a guess.
_BLOCK_FILL = 0.6
_COUNT_FILL = 0.9  # or for the band around the k-th
_GUESS_THREADS = 512
_FINELY_GUESSED_SHARE = 0.05  # of a row; from here on, each thread keeps several minima
_FEWEST_SPARED_ITEMS = 400_000  # sorting fewer more takes no longer than a fine guess
_HIGHEST_RANK = 0.75  # of the minima; a limit beyond it spares the sort too little
# A block's bad guess costs one more read of its row. The grid's costs one block several reads.
_BLOCK_SIGMAS, _GRID_SIGMAS = 3.5, 5.5
# A block counts a row of up to so many items in the time that sampling it and sorting what passes take.
_LONGEST_COUNTED_ROW, _LONGEST_CROWDED_COUNTED_ROW = 8192, 2400  # the latter where rows fill the card
_LONGEST_LONE_COUNTED_ROW = 30_000  # in the time of the grid's launches
_COUNTED_EACH = 32  # items for a thread
_DIGIT_TILE = 4096
_MOST_RECOUNTED_TILES = 12  # a multiprocessor counts so many in the time of two more launches
_FEW_DIGIT_ITEMS = 3_000_000  # up to here, launches take most of the time, and digits need the fewest
_FEWEST_THREAD_ROWS_PER_ITEM = 120  # short rows need fewer to keep a thread for each busy
_LONGEST_TILED_ROW = 48  # for any k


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


def _power_of_two(at_least: float) -> int:
    return 1 << (ceil(at_least) - 1).bit_length()


class _Call(NamedTuple):
    rows: int
    n: int
    k: int
    width: int
    adjacent: bool
    multiprocessors: int
    shared_limit: int
    shortest: int
    ordered: bool

    def entry_bytes(self, index_bits: int = 0) -> int:
        bits = 8 * self.width + (index_bits or self.n.bit_length())
        return 4 if bits <= 32 else 8 if bits <= 64 else 16

    def module(self, source: str, threads: int, shared_bytes: int, entry_bytes: int, **constants: int) -> Module:
        return module(
            source, threads, shared_bytes, ITEM_BYTES=self.width, ENTRY_BYTES=entry_bytes,
            LONG_ROWS=int(self.n >= 1 << 30), RAGGED=int(self.shortest < self.n), **constants,
        )  # fmt: skip

    def register_module(self, source: str, held: float, threads: int) -> Module:
        return self.module(source, threads, 0, self.entry_bytes(32), HELD=_power_of_two(held))

    def filter_module(self, source: str, threads: int, **constants: int) -> Module:
        entry_bytes = self.entry_bytes()
        return self.module(source, threads, sort_space_bytes(threads, entry_bytes), entry_bytes, **constants)

    @property
    def most_threads(self) -> int:
        """Of a block that sorts."""
        return max(t for t in (256, 512, 1024) if sort_space_bytes(t, self.entry_bytes()) <= self.shared_limit)

    @property
    def capacity(self) -> int:
        return SLOTS * self.most_threads

    @property
    def fits_warp(self) -> bool:
        return self.n <= (_LONGEST_WARP_ROW if self.k <= _MOST_WARP_K else _LONGEST_RANKED_ROW)


def _sample_rank(share: float, sigmas: float, threads: int, draws_each: int) -> int:
    """Which of the threads' minima is behind the best `share` of a row; 0 if none is."""
    draws = threads * draws_each
    drawn = share * draws + sigmas * sqrt(share * draws) + sigmas * sigmas / 6
    # Some draws meet in one thread and count once.
    return ceil(threads * (1 - (1 - drawn / draws) ** draws_each)) if drawn <= min(1.2 * threads, 0.9 * draws) else 0


def _insertion_for_adjacent_rows(call: _Call) -> str | None:
    rows, n, k, width = call[:4]
    if n <= _LONGEST_THREAD_ROW:
        return "thread"
    # More than half as many 64-bit entries cost more to insert than the transposed reads save.
    if width == 8 and 2 * k > _MOST_THREAD_K:
        return None
    if 4 * k >= _MOST_THREAD_K and call.fits_warp and rows < _FEWEST_THREAD_ROWS:
        return None
    if rows >= min(_FEWEST_THREAD_ROWS, _FEWEST_THREAD_ROWS_PER_ITEM * n):
        return "thread"
    if _adjacent_segments_pay(call) or rows >= min(max(_FEWEST_WARPS_ROWS, 256 * k), n * (1 + k // 4) // 2):
        return "warps"
    if k == 1 and not call.fits_warp:  # which needs no guess
        return "warps" if n <= _LONGEST_WARPS_ROW else "segments"
    return "segments" if rows * width <= 32 and _long_segments_pay(call) else None  # a sector holds them all


def _adjacent_segments_pay(call: _Call) -> bool:
    """For few adjacent rows: picoseconds an item on an H100, against a block for each row."""
    rows, n, k, width = call[:4]
    inserting = (1.2 + 0.55 * _power_of_two(k)) * (2.4 if width == 8 else 1) * 32 * ceil(rows / 32) / rows
    return inserting < 12 and rows * n >= _FEWEST_SEGMENTED_ITEMS * (1 + k // 4)


def _lanes_pay(call: _Call) -> bool:
    """For many rows: picoseconds an item on an H100, against a warp or a block for each row."""
    rows, n, k, width = call[:4]
    if n < _SHORTEST_WARP_ROW:
        return width < 8 or n * k < 180
    inserting = 1.4 + 1.6 * _power_of_two(k) if width == 8 else 1.1 + 0.5 * _power_of_two(k)
    selecting, factor = (1.5 + 390 / n, 1.7) if call.fits_warp else (1.6 + 3500 / n, 2.2)
    fills_card = rows >= max(8 * call.multiprocessors, n * width // 16 if k == 1 else n // 4)
    return (
        fills_card
        and n <= _LONGEST_LANES_ROW * (3 if k == 1 else 1)
        and inserting < selecting * (factor if width == 8 else 1)
    )


def _long_segments_pay(call: _Call) -> bool:
    rows, n, k, width = call[:4]
    if call.fits_warp or k > _MOST_SEGMENT_K:
        return False
    if k == 1 and (width >= 4 or not call.adjacent):  # as fast as memory
        return rows <= 2 * call.multiprocessors or n > _LONGEST_LANES_ROW
    few_steps = rows * n * k * (2.5 if width == 8 else 1) <= _MOST_SEGMENT_STEPS
    return few_steps and rows <= call.multiprocessors // 4 and (k == 1 or n > 2 * _LONGEST_WHOLE_ROW)


def _tile_pays(call: _Call) -> bool:
    """Ranking all pairs costs less than a warp's scattered loads and stores, or the warp would do so too."""
    rows, n, k, width = call[:4]
    ranks_cheaply = n <= _LANES if width == 8 else n <= _LONGEST_TILED_ROW or (k > _LANES and n <= _LONGEST_RANKED_ROW)
    return call.adjacent and rows >= _FEWEST_TILED_ROWS and ranks_cheaply


def _choose_in_registers(call: _Call) -> str | None:
    rows, n, k = call[:3]
    short_and_adjacent = call.adjacent and n <= _LONGEST_THREAD_ROW
    idling_rows = _MOST_IDLING_ROWS * (min(8, max(1, n * k // 64)) if short_and_adjacent else 1)
    idles = call.fits_warp and rows <= idling_rows and n * k > _MOST_IDLING_STEPS
    method = None
    if k <= _MOST_THREAD_K and n <= _LONGEST_INSERTED_ROW and not idles:
        if call.adjacent:
            method = _insertion_for_adjacent_rows(call)
        else:
            method = "lanes" if _lanes_pay(call) else "segments" if _long_segments_pay(call) else None
    return method or ("tile" if _tile_pays(call) else "warp" if call.fits_warp else None)


def _digits_pay(call: _Call) -> bool:
    """Sorting whole rows by digits, against selecting first and sorting entries."""
    rows, n, k, width = call[:4]
    if width > 2 or call.shortest < n or n >= 1 << 30:
        return False
    if rows * n > _FEW_DIGIT_ITEMS:
        least_share = (0.2 if call.ordered else 0.5) if width == 1 else (0.6 if call.ordered else 2)
        return n > 2 * _DIGIT_TILE and k >= least_share * n
    if width == 1:
        return n > _DIGIT_TILE and (16 * k >= n or k > _DIGIT_TILE)
    return n > _LONGEST_LONE_COUNTED_ROW and k > _DIGIT_TILE and 16 * k >= n


def _counting_pays(call: _Call) -> bool:
    rows, n, k, width = call[:4]
    if call.ordered and (
        k > _COUNT_FILL * call.capacity or (n <= call.capacity and k > (0.35 if width == 8 else 0.6) * n)
    ):
        return False  # the block has no room, or might as well sort the whole row
    if call.ordered and width == 8 and _LONGEST_WARP_ROW < n <= call.capacity:
        return False
    if n <= (_LONGEST_COUNTED_ROW if rows <= 2 * call.multiprocessors else _LONGEST_CROWDED_COUNTED_ROW):
        return (12 if width == 8 else 32) * k >= n
    if n * max(1, width // 2 - 1) <= _LONGEST_LONE_COUNTED_ROW:
        return (7 if width <= 2 else 3.5) * k >= n
    return 2 * rows >= call.multiprocessors and 2.5 * k >= n


def _choose(call: _Call) -> str:
    if method := _choose_in_registers(call):
        return method
    if _digits_pay(call) and (call.width == 1 or not _counting_pays(call)):
        return "digits"
    if _counting_pays(call):
        return "count"
    rows, n, k = call[:3]
    guesses_finely = k > _BLOCK_FILL * call.capacity and k >= _FINELY_GUESSED_SHARE * n
    return "sort" if guesses_finely and rows * (n - k) < _FEWEST_SPARED_ITEMS else "select"


def _plan_threads(call: _Call) -> Plan:
    # A block with little to do ends sooner than the next can start.
    blocks = min(ceil(call.rows / 256), max(16 * call.multiprocessors, call.rows * call.n // 4096))
    return Plan("top_k_thread", call.register_module("top_k_insert", call.k, 256), blocks)


def _plan_tiles(call: _Call) -> Plan:
    longest, entry_bytes = 32 * ceil(call.n / 32), call.entry_bytes(8)
    variant = call.module("top_k_tile", 256, 32 * longest * (entry_bytes + 1), entry_bytes, LONGEST=longest)
    return Plan("top_k_tile", variant, ceil(call.rows / 32))


def _plan_lanes(call: _Call) -> Plan:
    """More lanes for each row read it in wider pieces and fill the card sooner, but take longer to merge."""
    rows, n, k, width = call[:4]
    filling, writing = min(512 * call.multiprocessors / rows, n / 8), 2 if k >= 8 > width else 1
    lane_bits = min(5, round(log2(max(sqrt(n * width / (24 + 8 * k)), filling, writing))))
    if not lane_bits:
        return _plan_threads(call)
    variant = call.register_module("top_k_insert", k, 256)
    return Plan("top_k_lanes", variant, ceil((rows << lane_bits) / variant.threads), lane_bits=lane_bits)


def _plan_segments(call: _Call, kernel: str, tiles: int, most_segments: int) -> Plan:
    """Each block takes a segment of a tile of rows."""
    variant, segments = call.register_module("top_k_insert", call.k, 512), max(1, most_segments)
    return Plan(kernel, variant, tiles * segments, 0, 0, segments, segments * call.k, None, call.entry_bytes(32))


def _plan_warps(call: _Call, segmented: bool) -> Plan:
    tiles = ceil(call.rows / 32)
    segments = min(2 * call.multiprocessors // tiles, call.n // _SHORTEST_SEGMENT) if segmented else 1
    return _plan_segments(call, "top_k_warps", tiles, segments)


def _plan_long_segments(call: _Call) -> Plan:
    resident = 2 * call.multiprocessors
    # Rows that leave a large part of one round of blocks idle are spread over several rounds.
    rounds = 6 if call.k == 1 and 8 * call.rows > resident else 1
    segments = min(rounds * resident // call.rows, call.n // (8192 if rounds == 1 else _LONGEST_WHOLE_ROW))
    return _plan_segments(call, "top_k_segment", call.rows, segments if call.n > _LONGEST_WHOLE_ROW else 1)


def _plan_block(call: _Call, threads: int, most_threads: int, limited: bool) -> Plan:
    """With at least `threads`."""
    rows, n, k, width = call[:4]
    # Long rows want more threads, and so do few rows, as long as all of them stay resident.
    for_length = _power_of_two(n * (max(width, TUNE) if rows <= 2 * call.multiprocessors else width) / 256)
    for_rows = _power_of_two((1024 * call.multiprocessors // rows + 1) / 2)
    threads = min(most_threads, max(threads, min(for_length, max(256, for_rows))))
    if limited and k <= 128 and 8 * k <= n <= _FOLDED_ROW_BYTES // width:
        folds = k <= 0.7 * (n * width // 16)  # or else it has too few vectors, and is sorted whole
        threads = max(threads, _power_of_two(2 * k if folds else min(2 * k, n / SLOTS)))
    if rows <= call.multiprocessors and n <= min(8 * k, 4096):  # sorting the whole row then ends sooner
        threads, limited = max(threads, min(most_threads, 512, _power_of_two(n / 2))), False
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


def _guess_ranks(call: _Call, minima: int, draws_each: int, splits: bool) -> tuple[int, int, int]:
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


def _plan_grid(call: _Call, threads: int, finisher: Module | None, limited: bool) -> Plan:
    rows, n, k, width = call[:4]
    fine = finisher is None and k >= _FINELY_GUESSED_SHARE * n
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


def _plan_count(call: _Call) -> Plan:
    rows, n, k = call[:3]
    for_rows = _power_of_two(1024 * call.multiprocessors / rows)
    threads = max(64, min(_power_of_two(n / 2), max(for_rows, _power_of_two(n / _COUNTED_EACH))))
    if call.ordered:
        threads = max(threads, _power_of_two(k / _COUNT_FILL / SLOTS))
    variant = call.filter_module("top_k_count", min(threads, call.most_threads), ORDERED=int(call.ordered))
    return Plan("top_k_count", variant, rows)


def _plan_digits(call: _Call) -> Plan:
    rows, n = call[:2]
    tiles = ceil(n / _DIGIT_TILE)
    tiles_each = ceil(tiles / max(1, 6 * call.multiprocessors // rows))
    shares = ceil(tiles / tiles_each)
    counts_first = shares > 1 and tiles * ceil(rows * shares / call.multiprocessors) > _MOST_RECOUNTED_TILES
    variant = call.module("top_k_digits", 512, 0, 8)
    kernel = "count_digits" if counts_first else "place_digits"
    return Plan(kernel, variant, rows * shares, blocks_per_row=shares, share=tiles_each * _DIGIT_TILE)


def _plan_filter(call: _Call, method: str) -> Plan:
    limited = method != "sort"
    most_threads = call.most_threads
    threads = max(64, _power_of_two((min(call.n, call.k / _BLOCK_FILL) if limited else call.n) / SLOTS))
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
    call = _Call(rows, n, k, width, adjacent, multiprocessors, shared_limit, shortest, ordered)
    chosen = _choose(call) if method in ("auto", "select") else method
    if chosen == "thread":
        return _plan_threads(call)
    if chosen == "lanes":
        return _plan_lanes(call)
    if chosen == "warps":
        return _plan_warps(call, method == "warps" or _adjacent_segments_pay(call))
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
