"""Which GPU algorithm serves a top-k call. The thresholds were measured on an H100."""

from math import ceil, inf

from .top_k_call import (
    BLOCK_FILL,
    COUNT_FILL,
    DIGIT_TILE,
    FINELY_GUESSED_SHARE,
    LONGEST_RANKED_ROW,
    LONGEST_WARP_ROW,
    LONGEST_WHOLE_ROW,
    Call,
    power_of_two,
)

_LANES = 32
# Insertion costs a thread k steps an item, and the entries must fit its registers.
_MOST_THREAD_K = 16
_LONGEST_INSERTED_ROW = 1 << 31  # its entries have 32 bits for an index
_MOST_WIDE_STEPS = 180  # a short row's length times k, for 64-bit items
_LONGEST_THREAD_ROW = 64  # of adjacent rows, however few
# So few rows leave the card idle, and a warp ends each sooner than a thread that takes more steps than these.
_MOST_IDLING_ROWS, _MOST_IDLING_STEPS = 2048, 24
# With fewer adjacent rows than these, one thread for each leaves the card idle, and so do sixteen.
_FEWEST_THREAD_ROWS, _FEWEST_THREAD_ROWS_PER_ITEM = 1 << 15, 120
_FEWEST_WARPS_ROWS = 1536
# Segments make up for that, if the call is long enough to repay the launch that merges them.
_FEWEST_SEGMENTED_ITEMS = 1_500_000
_LONGEST_WARPS_ROW = 1024  # for sixteen threads, if the card has little else to do
_FEWEST_TILED_ROWS, _LONGEST_TILED_ROW = 1 << 14, 48
# Beyond this, even the least k gains more from a block's wide loads than it loses at its barriers.
# k = 1 has wide loads of its own, and goes three times as far.
_LONGEST_LANES_ROW = 8192
# In few rows, a small k needs no guess. That repays its single loads, and its steps up to about this many.
_MOST_SEGMENT_K, _MOST_SEGMENT_STEPS = 4, 40_000_000
# A block counts a row of up to so many items in the time that sampling it and sorting what passes take.
_LONGEST_COUNTED_ROW, _LONGEST_CROWDED_COUNTED_ROW = 8192, 2400  # the latter where rows fill the card
_LONGEST_LONE_COUNTED_ROW = 30_000  # in the time of the grid's launches
_FEW_DIGIT_ITEMS = 3_000_000  # up to here, launches take most of the time, and digits need the fewest
_FEWEST_SPARED_ITEMS = 400_000  # sorting so many more takes as long as a fine guess


def _insertion_for_adjacent_rows(call: Call) -> str | None:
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
    if adjacent_segments_pay(call) or rows >= min(max(_FEWEST_WARPS_ROWS, 256 * k), n * (1 + k // 4) // 2):
        return "warps"
    if k == 1 and not call.fits_warp:  # which needs no guess
        return "warps" if n <= _LONGEST_WARPS_ROW else "segments"
    return "segments" if rows * width <= 32 and _long_segments_pay(call) else None  # a sector holds them all


def adjacent_segments_pay(call: Call) -> bool:
    """For few adjacent rows: picoseconds an item on an H100, against a block for each row."""
    rows, n, k, width = call[:4]
    inserting = (1.2 + 0.55 * power_of_two(k)) * (2.4 if width == 8 else 1) * 32 * ceil(rows / 32) / rows
    return inserting < 12 and rows * n >= _FEWEST_SEGMENTED_ITEMS * (1 + k // 4)


def _lanes_pay(call: Call) -> bool:
    """For many rows: picoseconds an item on an H100, against a warp or a block for each row."""
    rows, n, k, width = call[:4]
    if n <= _LANES:
        return width < 8 or n * k < _MOST_WIDE_STEPS
    inserting = 1.4 + 1.6 * power_of_two(k) if width == 8 else 1.1 + 0.5 * power_of_two(k)
    selecting, factor = (1.5 + 390 / n, 1.7) if call.fits_warp else (1.6 + 3500 / n, 2.2)
    fills_card = rows >= max(8 * call.multiprocessors, n * width // 16 if k == 1 else n // 4)
    return (
        fills_card
        and n <= _LONGEST_LANES_ROW * (3 if k == 1 else 1)
        and inserting < selecting * (factor if width == 8 else 1)
    )


def _long_segments_pay(call: Call) -> bool:
    rows, n, k, width = call[:4]
    if call.fits_warp or k > _MOST_SEGMENT_K:
        return False
    if k == 1 and (width >= 4 or not call.adjacent):  # as fast as memory
        return rows <= 2 * call.multiprocessors or n > _LONGEST_LANES_ROW
    few_steps = rows * n * k * (2.5 if width == 8 else 1) <= _MOST_SEGMENT_STEPS
    return few_steps and rows <= call.multiprocessors // 4 and (k == 1 or n > 2 * LONGEST_WHOLE_ROW)


def _tile_pays(call: Call) -> bool:
    """Ranking all pairs costs less than a warp's scattered loads and stores, or the warp would do so too."""
    rows, n, k, width = call[:4]
    ranks_cheaply = n <= _LANES if width == 8 else n <= _LONGEST_TILED_ROW or (k > _LANES and n <= LONGEST_RANKED_ROW)
    return call.adjacent and rows >= _FEWEST_TILED_ROWS and ranks_cheaply


def _choose_in_registers(call: Call) -> str | None:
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


def _digits_pay(call: Call) -> bool:
    """Sorting whole rows by digits, against selecting first and sorting entries."""
    rows, n, k, width = call[:4]
    if width > 2 or call.shortest < n or n >= 1 << 30:
        return False
    if rows * n > _FEW_DIGIT_ITEMS:
        least_share = (0.2 if call.ordered else 0.5) if width == 1 else (0.6 if call.ordered else inf)
        return n > 2 * DIGIT_TILE and k >= least_share * n
    if width == 1:
        return n > DIGIT_TILE and (16 * k >= n or k > DIGIT_TILE)
    return n > _LONGEST_LONE_COUNTED_ROW and k > DIGIT_TILE and 16 * k >= n


def _spreads_bytes(call: Call) -> bool:
    """One pass by digits then ends sooner than a block for each row."""
    return call.width == 1 and call.n > _LONGEST_COUNTED_ROW and 4 * call.rows <= call.multiprocessors


def _least_counted_share(call: Call) -> float:
    """The part of a row from which counting finds the best k sooner than a guess."""
    rows, n, _, width = call[:4]
    if width == 1 and n <= _LONGEST_LONE_COUNTED_ROW:  # a guess errs most where a vector holds many items
        return 1 / 12 if _spreads_bytes(call) else 1 / 40
    if n <= (_LONGEST_COUNTED_ROW if rows <= 2 * call.multiprocessors else _LONGEST_CROWDED_COUNTED_ROW):
        return 1 / 12 if width == 8 else 1 / 32
    if n * (3 if width == 8 else 1) <= _LONGEST_LONE_COUNTED_ROW:
        return 1 / 7 if width <= 2 else 2 / 7
    return 0.4 if 2 * rows >= call.multiprocessors else inf


def _counting_pays(call: Call) -> bool:
    _, n, k, width = call[:4]
    # Where most of a row is sorted in any case, or its entries are wide, counting first spares too little.
    sorts_soon = k > 0.6 * n or (width == 8 and (k > 0.35 * n or n > LONGEST_WARP_ROW))
    if call.ordered and (k > COUNT_FILL * call.capacity or (n <= call.capacity and sorts_soon)):
        return False
    return k >= _least_counted_share(call) * n


def choose_method(call: Call) -> str:
    if method := _choose_in_registers(call):
        return method
    if _digits_pay(call) and (_spreads_bytes(call) or not _counting_pays(call)):
        return "digits"
    if _counting_pays(call):
        return "count"
    rows, n, k = call[:3]
    guesses_finely = k > BLOCK_FILL * call.capacity and k >= FINELY_GUESSED_SHARE * n
    return "sort" if guesses_finely and rows * (n - k) < _FEWEST_SPARED_ITEMS else "select"
