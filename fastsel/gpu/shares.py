"""The host's side of cuda/kernels/shares.cuh."""

from typing import TYPE_CHECKING, Any, NamedTuple

from .arguments import ceil_div

if TYPE_CHECKING:
    from .queue import Queue

THREADS = 256
_WARPS = THREADS // 32
_TILE = 256  # 32 * IN_FLIGHT
_STATUS_WORDS = 3


class Shares(NamedTuple):
    blocks: int
    fields: tuple[int, int, int, int]
    extra_words: int  # the address of zeroed words after the status
    per_share: int  # the address of one more word for each share
    spare: int  # the address of the spare bytes that were asked for
    owner: Any

    def wait(self, queue: "Queue", extra_words: int = 0) -> list[int]:
        """The total, the spare status word and any extra words, once the first kernel is done."""
        return queue.read_words(self.fields[1] + 8, _STATUS_WORDS - 1 + extra_words)


def cut_shares(queue: "Queue", length: int, extra_words: int = 0, spare_bytes: int = 0) -> Shares:
    most_warps = 96 * queue.device.multiprocessors
    size = _TILE * max(1, ceil_div(length, _TILE * most_warps))
    blocks = max(1, ceil_div(length, size * _WARPS))
    zeroed = 8 * (_STATUS_WORDS + extra_words)
    (before, status, per_share, spare), owner = queue.carve(
        8 * (blocks * _WARPS + 1), zeroed, 8 * blocks * _WARPS, spare_bytes
    )
    queue.fill(status, 0, zeroed)
    return Shares(blocks, (before, status, length, size), status + 8 * _STATUS_WORDS, per_share, spare, owner)
