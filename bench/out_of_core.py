"""top_k and unique on an on-disk array four times the memory of a Dask cluster.

Run `python -m bench.out_of_core`. It writes the array to a temporary folder.
"""

import argparse
import tempfile
import time
from pathlib import Path
from typing import Any

import dask
import dask.array as da
import distributed
import numpy as np

import fastsel

from .data import draw, keys

WORKERS = 2
CHUNK_BYTES = 32 << 20


def on_disk(folder: Path, chunks: int, make: Any) -> Any:
    for number in range(chunks):
        chunk = make(number)
        np.save(folder / f"{number}.npy", chunk)
    return da.map_blocks(
        lambda block_id=None: np.load(folder / f"{block_id[0]}.npy"), chunks=((chunk.size,) * chunks,), meta=chunk[:0]
    )


def timed(client: distributed.Client, name: str, arrays: Any) -> tuple[float, Any]:
    def moved() -> int:
        return sum(client.run(lambda dask_worker: dask_worker.transfer_outgoing_bytes_total).values())

    workers, before, start = set(client.nthreads()), moved(), time.perf_counter()
    results = dask.compute(*arrays)
    seconds = time.perf_counter() - start
    assert set(client.nthreads()) == workers, "a worker was killed"
    print(f"  {name:28}{seconds:8.2f} s{(moved() - before) / 1e6:10.1f} MB sent by workers", flush=True)
    return seconds, results


def compare(client: distributed.Client, ours: Any, peer: str, theirs: Any, compared: int) -> None:
    our_seconds, our_results = timed(client, "fastsel", ours)
    their_seconds, their_results = timed(client, peer, theirs)
    np.testing.assert_array_equal(our_results[:compared], their_results[:compared])
    print(f"  ratio {their_seconds / our_seconds:.1f}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--worker-mib", type=int, default=768, help="each worker's memory limit")
    parser.add_argument("--distinct", action="store_true", help="also find values that outgrow a worker's memory")
    arguments = parser.parse_args()
    limit = arguments.worker_mib << 20
    chunks = 4 * WORKERS * limit // CHUNK_BYTES
    options = {"threads_per_worker": 1, "memory_limit": limit, "host": "127.0.0.1", "dashboard_address": None}
    with (
        tempfile.TemporaryDirectory() as name,
        distributed.LocalCluster(n_workers=WORKERS, **options) as cluster,
        distributed.Client(cluster) as client,
    ):
        folder = Path(name)
        client.run(lambda: fastsel.unique([0]))  # so that no timing includes an import
        print(f"{chunks * CHUNK_BYTES / 2**30:.1f} GiB on disk, {WORKERS} workers of {arguments.worker_mib} MiB")
        print("top 1000 of normal float32")
        a = on_disk(folder, chunks, lambda seed: draw("normal", CHUNK_BYTES // 4, seed=seed))
        compare(client, fastsel.top_k(a, 1000), "topk and argtopk", (da.topk(a, 1000), da.argtopk(a, 1000)), 1)

        print("counts of 100 distinct int64")
        pool = keys(100, 100)
        a = on_disk(folder, chunks, lambda seed: np.random.default_rng(seed).choice(pool, CHUNK_BYTES // 8))
        compare(client, fastsel.unique_counts(a), "dask.array.unique", da.unique(a, return_counts=True), 2)

        if arguments.distinct:
            print("number of distinct int64, nearly all distinct")
            a = on_disk(folder, chunks // 4, lambda seed: keys(CHUNK_BYTES // 8, CHUNK_BYTES // 8, seed))
            _, (found,) = timed(client, "fastsel", [(fastsel.unique(a) >= 0).sum()])
            print(f"  {found} of {a.size}")


if __name__ == "__main__":
    main()
