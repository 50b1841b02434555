"""Launches a top-k plan."""

from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

from .._keys import Key
from .arguments import ceil_div, order_fields, pack
from .array import DeviceArray
from .sort import sort_rows
from .top_k_plan import Plan, plan_top_k

if TYPE_CHECKING:
    from .driver import Device
    from .queue import Queue

_ROW_STATE_BYTES = 32
_Sizes = tuple[int, ...]


class Prepared(NamedTuple):
    plan: Plan
    rows: int
    k: int
    fields: bytes  # the kernels' argument after its pointers


def _around(sizes: _Sizes, axis: int, missing: int) -> tuple[int, int, int]:
    """(outer, along, inner) of at most three dimensions. The last that is not `axis` is the inner one."""
    others = (missing, missing, *sizes[:axis], *sizes[axis + 1 :])
    return others[-2], sizes[axis], others[-1]


@lru_cache(1024)
def prepare(
    shape: _Sizes, strides: tuple[_Sizes, ...], axis: int, k: int, key: Key, index_bytes: int, method: str,
    device: "Device", shortest: int = 0,
) -> Prepared:  # fmt: skip
    """`strides` are those of the source, the mask, the values and the indices."""
    outer, n, inner = _around(shape, axis, 1)
    layouts = [_around(of_array, axis, 0) for of_array in strides]
    adjacent = inner > 1 and abs(layouts[0][2]) < abs(layouts[0][1])
    rows = outer * inner
    plan = plan_top_k(
        rows, n, k, key.width, adjacent, method, device.multiprocessors, device.shared_bytes, shortest or n
    )
    fields = pack(
        *(stride for layout in layouts for stride in layout), rows, inner, n, k, n.bit_length(), index_bytes,
        *order_fields(key), plan.sample_rounds, plan.sample_rank, plan.blocks_per_row, plan.candidate_slots,
    )  # fmt: skip
    return Prepared(plan, rows, k, fields)


def launch_plan(queue: "Queue", prepared: Prepared, arrays: tuple[int, ...], ordered: bool) -> None:
    """`arrays` are the first seven pointers of the kernels' argument."""
    plan, rows, k, fields = prepared
    if plan.kernel != "grid":
        queue.launch(plan.module, "top_k_" + plan.kernel, plan.blocks, pack(*arrays, 0, 0, 0) + fields)
        return

    candidate_bytes = rows * plan.candidate_slots * plan.entry_bytes
    (candidates, spare, counts, states), _owner = queue.carve(
        candidate_bytes, 0 if plan.finisher else candidate_bytes, 8 * rows, _ROW_STATE_BYTES * rows
    )
    argument = pack(*arrays, candidates, counts, states) + fields
    queue.launch(plan.module, "guess_limit", rows, argument)
    queue.launch(plan.module, "filter_candidates", plan.blocks, argument)
    if plan.finisher:
        queue.launch(plan.finisher, "top_k_of_candidates", rows, argument)
        return
    slots = (0 if ordered else k - 1, k)
    candidates = sort_rows(
        queue, candidates, spare, rows, plan.candidate_slots, plan.entry_bytes, lengths=counts, slots=slots
    )
    blocks = rows * ceil_div(queue.blocks_for(rows * k, 4 * plan.module.threads), rows)
    queue.launch(plan.module, "write_candidates", blocks, pack(*arrays, candidates, counts, states) + fields)


def top_k(
    queue: "Queue", source: DeviceArray, mask: DeviceArray | None, values: DeviceArray, indices: DeviceArray,
    axis: int, key: Key, ordered: bool, method: str, _threads: int,
) -> None:  # fmt: skip
    strides = (source.strides, (mask or source).strides, values.strides, indices.strides)
    prepared = prepare(
        source.shape, strides, axis, values.shape[axis], key, indices.dtype.itemsize, method, queue.device
    )
    arrays = (source.pointer, 0 if mask is None else mask.pointer, values.pointer, indices.pointer, 0, 0, 0)
    launch_plan(queue, prepared, arrays, ordered)
