"""Device arrays of each library, streams, threads and failures. These need a real GPU."""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import reference
import torch
from numpy.testing import assert_array_equal
from processes import run_python
from samples import sample

import fastsel

pytestmark = pytest.mark.usefixtures("real_gpu")
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

ROWS = sample("few", "f4", (7, 9000))
EXPECTED = reference.top_k(ROWS, 30)


def test_cupy():
    cupy = pytest.importorskip("cupy")
    for array, axis in ((cupy.asarray(ROWS), 1), (cupy.asarray(ROWS[:, ::-1])[:, ::-1], 1)):
        for actual, expected in zip(fastsel.top_k(array, cupy.asarray(30), axis=axis), EXPECTED):
            assert isinstance(actual, cupy.ndarray)
            assert_array_equal(actual.get(), expected)
    out = cupy.empty((7, 30), "f4"), cupy.empty((7, 30), "i4")
    fastsel.top_k(cupy.asarray(ROWS), 30, out=out)
    assert_array_equal(out[1].get(), EXPECTED[1])


def test_cupy_unique_and_coalesce():
    cupy = pytest.importorskip("cupy")
    for axis in (None, 1):
        results = fastsel.unique(cupy.asarray(ROWS).T, False, True, True, axis)
        values, _, *others = reference.unique(ROWS.T, axis)
        for actual, expected in zip(results, (values, *others)):
            assert_array_equal(actual.get(), expected)
    merged, sums = fastsel.coalesce(cupy.asarray([[1, 0, 1]]), cupy.asarray([1j, 2, 3]), (2,))
    assert (merged.tolist(), sums.tolist()) == ([[0, 1]], [2, 3 + 1j])


def test_jax():
    jnp = pytest.importorskip("jax.numpy")
    values, indices = fastsel.top_k(jnp.asarray(ROWS), 30)
    assert_array_equal(np.asarray(jnp.from_dlpack(values)), EXPECTED[0])
    assert_array_equal(torch.from_dlpack(indices).cpu(), EXPECTED[1])
    assert_array_equal(torch.as_tensor(indices, device="cuda").cpu(), EXPECTED[1])
    assert_array_equal(torch.from_dlpack(fastsel.unique(jnp.asarray(ROWS))).cpu(), np.unique(ROWS))
    halves = fastsel.top_k(jnp.asarray([1, 3, 2], jnp.bfloat16), 2).values
    assert (torch.from_dlpack(halves).dtype, torch.from_dlpack(halves).tolist()) == (torch.bfloat16, [3, 2])


@pytest.mark.parametrize("context", ["autoinit", "autoprimaryctx"])
def test_pycuda(context):
    finished = run_python(f"""if True:
        import pycuda.{context}, pycuda.gpuarray, numpy, fastsel
        from concurrent.futures import ThreadPoolExecutor
        array = pycuda.gpuarray.to_gpu(numpy.arange(3_000_000, dtype="f4"))
        values, indices = fastsel.top_k(array, 2)
        threaded = ThreadPoolExecutor().submit(fastsel.top_k, array[::2], 2).result()
        print(type(values).__name__, (values + 1).get().tolist(), threaded.indices.get().tolist())
    """)
    assert (finished.stdout, finished.stderr) == ("GPUArray [3000000.0, 2999999.0] [1499999, 1499998]\n", "")


def test_array_interface_alone():
    class Exported:
        tensor = torch.tensor(ROWS, device="cuda")
        __cuda_array_interface__ = tensor.__cuda_array_interface__

    assert_array_equal(torch.from_dlpack(fastsel.top_k(Exported(), 30).indices).cpu(), EXPECTED[1])


def _on_own_torch_stream(seed):
    with torch.cuda.stream(torch.cuda.Stream()):
        a = torch.zeros(3_000_000, device="cuda")
        torch.cuda._sleep(20_000_000)  # work on any other stream would now run too early
        a[seed : seed + 1].fill_(1)
        return [fastsel.top_k(a, k).indices[0].item() for k in (1, 20_000)]


def test_torch_streams_and_threads():
    assert _on_own_torch_stream(5) == [5, 5]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(_on_own_torch_stream, range(1, 9))) == [[i, i] for i in range(1, 9)]


def test_threads_get_their_own_reports_and_staging():
    def count(seed):
        a = np.arange(300_000 + seed) % (1000 * seed + 7)
        with torch.cuda.stream(torch.cuda.Stream()):
            tensor = torch.tensor(a, device="cuda")
            sizes = {len(fastsel.unique(tensor[:n])) for _ in range(50) for n in (seed + 1, None)}
            with pytest.raises(ValueError, match=f"entry {seed + 1} of"):
                fastsel.flatten_indices(tensor[None], (seed + 1,))
        assert_array_equal(fastsel.unique(a, return_inverse=True, device="cuda")[1], a)
        return sizes

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(count, range(12))) == [{seed + 1, 1000 * seed + 7} for seed in range(12)]


def test_results_of_few_items_own_their_tensors():
    values, counts = fastsel.unique(torch.tensor([4, 4, 2] * 100, device="cuda"), return_counts=True)
    assert (values.tolist(), counts.tolist(), values._base, counts.is_contiguous()) == ([2, 4], [100, 200], None, True)


@pytest.mark.parametrize("distinct", [3, 60_000, 100_000])
def test_results_keep_little_room_to_spare(distinct):
    a = np.arange(100_000) * 7919 % distinct << 40
    for function in ("unique", "unique_consecutive"):
        given = a if function == "unique" else np.sort(a)
        results = getattr(fastsel, function)(torch.tensor(given, device="cuda"), True, True, True)
        for result, expected in zip(results, getattr(reference, function)(given), strict=True):
            assert_array_equal(result.cpu(), expected)
            assert result.untyped_storage().nbytes() <= 2 * result.nbytes


def test_transfers_of_any_size():
    for size in (9000, (1 << 18) + 1, 3_000_001, 70_000_003):
        a = np.random.default_rng(0).integers(0, 256, size, np.uint8)
        assert_array_equal(fastsel.top_k(a[1:, None], 1, index_dtype="i4", device="cuda").values[:, 0], a[1:])


def test_cupy_stream():
    cupy = pytest.importorskip("cupy")
    with cupy.cuda.Stream(non_blocking=True) as stream:
        a = cupy.zeros(3_000_000)
        for position in (7, 5):  # the first round loads the kernels, which waits for the device
            with torch.cuda.stream(torch.cuda.ExternalStream(stream.ptr)):
                torch.cuda._sleep(20_000_000)
            a[position : position + 1].fill(1)
            assert fastsel.top_k(a, 1).indices.item() == position


def test_graph_capture():
    a = torch.zeros(2, 2_000_000, device="cuda")
    fastsel.top_k(a, 3)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        indices = fastsel.top_k(a, 3).indices
    a[1, 77] = 1
    graph.replay()
    assert indices.tolist() == [[0, 1, 2], [77, 0, 1]]


def test_out_of_memory_is_recoverable():
    tensor = torch.zeros(1, device="cuda")
    with pytest.raises(MemoryError):
        fastsel.top_k(tensor.expand(1 << 38), 1 << 38)
    with pytest.raises(MemoryError):
        fastsel.top_k(np.broadcast_to(np.zeros(1, "f4"), (1 << 18, 1 << 18)), 1 << 18, device="cuda")
    assert fastsel.top_k(tensor, 1).indices.tolist() == fastsel.top_k([0], 1, device="cuda").indices.tolist() == [0]


def test_device_must_agree_with_the_array():
    tensor = torch.zeros(3, device="cuda")
    with pytest.raises(ValueError, match="array on the GPU"):
        fastsel.top_k(tensor, 1, device="cpu")
    with pytest.raises(ValueError, match="cuda:99"):
        fastsel.top_k(tensor, 1, device="cuda:99")
    with pytest.raises(ValueError, match="cuda:99"):
        fastsel.top_k([1], 1, device="cuda:99")
    with pytest.raises(TypeError, match="complex64"):
        fastsel.top_k(tensor.to(torch.complex64), 1)


def test_missing_nvcc_is_explained(tmp_path):
    code = "import fastsel; fastsel.top_k([1], 1, device='cuda')"
    assert "install the CUDA Toolkit" in run_python(code, PATH="", FASTSEL_CACHE_DIR=str(tmp_path)).stderr
