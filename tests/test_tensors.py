"""PyTorch tensors, on the host and on the GPU."""

import numpy as np
import pytest
import reference
import torch
from numpy.testing import assert_array_equal
from samples import sample

import fastsel


@pytest.fixture(params=["cpu", "cuda"])
def home(request):
    if request.param == "cuda":
        request.getfixturevalue("real_gpu")
    return request.param


@pytest.mark.parametrize("name", ["bool", "uint8", "int16", "int64", "float16", "bfloat16", "float32", "float64"])
def test_top_k_returns_tensors(home, name):
    tensor = torch.tensor(sample("few", "f4", (6, 700)) * 9, device=home).to(getattr(torch, name))
    values, indices = fastsel.top_k(tensor, 200)
    expected = tensor.double().sort(descending=True, stable=True).indices[:, :200]
    assert (values.dtype, values.device, indices.device) == (tensor.dtype, tensor.device, tensor.device)
    assert torch.equal(indices, expected)
    assert torch.equal(values, tensor.gather(1, expected))


def test_host_tensors_run_on_the_gpu(gpu):
    values, indices = fastsel.top_k(torch.tensor([1, 5, 3], dtype=torch.bfloat16), 2, device="cuda")
    assert (values.dtype, values.device.type, indices.tolist()) == (torch.bfloat16, "cpu", [1, 2])


@pytest.mark.parametrize("axis", [0, 1, 3, None])
def test_views_and_masks(home, axis):
    a, where = sample("few", "f4", (9, 8, 70, 600)), sample("random", bool, (8, 1, 600))
    tensor = torch.tensor(a, device=home)
    for view in (lambda x: x[1:, :, ::2, 1:], lambda x: x.swapaxes(0, 2)[..., 3:]):
        mask = where[..., : view(a).shape[-1]]
        for given in (None, mask, torch.tensor(mask, device=home)):
            indices = fastsel.top_k(view(tensor), 3, axis=axis, where=given).indices
            expected = reference.top_k(view(a), 3, axis=axis, where=None if given is None else mask)[1]
            assert_array_equal(indices.cpu().numpy(), expected)


def test_lazy_negation_is_honoured(home):
    tensor = torch.tensor([1j, 3j, 2j], device=home).conj().imag
    assert fastsel.top_k(tensor, 2).values.tolist() == [-1, -2]


def test_k_may_be_a_tensor(home):
    assert fastsel.top_k(torch.arange(5, device=home), torch.tensor(2, device=home)).values.tolist() == [4, 3]


@pytest.mark.parametrize("axis", [1, None])
def test_values_carry_the_gradient(home, axis):
    tensor = torch.tensor([[1.0, 5.0, 3.0]], device=home, requires_grad=True)
    fastsel.top_k(tensor, 2, axis=axis, index_dtype=torch.int32).values.sum().backward()
    assert tensor.grad.tolist() == [[0, 1, 1]]
    fastsel.top_k(tensor, 2, axis=axis, where=np.array([False, False, True])).values.nansum().backward()
    assert tensor.grad.tolist() == [[0, 1, 2]]


def test_out(home):
    tensor = torch.tensor([[1.0, 5.0, 3.0], [9.0, 7.0, 8.0]], device=home)
    out = torch.zeros(2, 2, device=home).T, torch.zeros(2, 2, dtype=torch.int32, device=home)
    assert fastsel.top_k(tensor, 2, out=out).values is out[0]
    assert (out[0].tolist(), out[1].tolist()) == ([[5, 3], [9, 8]], [[1, 2], [0, 2]])
    with pytest.raises(ValueError, match="overlaps the input"):
        fastsel.top_k(tensor, 2, out=(tensor[:, 1:], out[1]))
    with pytest.raises(ValueError, match="gradient"):
        fastsel.top_k(tensor.requires_grad_(), 2, out=out)


def test_unreadable_tensors_are_refused(home):
    with pytest.raises(TypeError, match="dense"):
        fastsel.top_k(torch.eye(3, device=home).to_sparse(), 1)
    with pytest.raises(TypeError, match="float8"):
        fastsel.top_k(torch.zeros(3, device=home, dtype=torch.float8_e5m2), 1)
    with pytest.raises(TypeError, match="meta"):
        fastsel.top_k(torch.zeros(3, device="meta"), 1)
    for transform in (torch.func.functionalize, torch.vmap):
        with pytest.raises(TypeError, match="no memory"):
            transform(lambda x: fastsel.top_k(x, 1).values)(torch.ones(2, 3))


def assert_tensors_equal(results, expected, home):
    for tensor, array in zip(results, expected, strict=True):
        assert tensor.device.type == home
        assert_array_equal(tensor.cpu().numpy(), array, strict=True)


@pytest.mark.parametrize("axis", [None, 0, 2])
def test_unique_returns_tensors(home, axis):
    a = sample("special", "f4", (40, 3, 50))
    for view in (lambda x: x, lambda x: x.swapaxes(0, 2), lambda x: x[1:, :, ::2]):
        tensor = view(torch.tensor(a, device=home))
        for options in ({}, {"sorted": False}, {"equal_nan": False}):
            expected = reference.unique(view(a), axis, **options)
            assert_tensors_equal(fastsel.unique(tensor, True, True, True, axis, **options), expected, home)
            assert_tensors_equal(fastsel.unique(tensor, False, True, False, axis, **options), expected[::2], home)
        expected = reference.unique_consecutive(view(a), axis)
        assert_tensors_equal(fastsel.unique_consecutive(tensor, True, True, True, axis), expected, home)


def test_bfloat16_tensors_stay_bfloat16(home):
    values, indices = torch.tensor([3, 1, 3], dtype=torch.bfloat16, device=home), torch.tensor([[1, 0, 1]], device=home)
    for result, expected in [
        (fastsel.unique(values), [1, 3]),
        (fastsel.unique(values[:, None], axis=0), [[1], [3]]),
        (fastsel.coalesce(indices, values, (2,)).values, [1, 6]),
        (fastsel.coalesce(indices, values, (2,), reduce="last").values, [1, 3]),
        (fastsel.segment_top_k(values, [0, 2, 3], 1).values, [3, 3]),
    ]:
        assert (result.dtype, result.device.type, result.tolist()) == (torch.bfloat16, home, expected)


def test_sparse_functions_return_tensors(home):
    points = torch.tensor([[1, 2], [0, 1], [1, 2]], device=home)
    flat = fastsel.flatten_indices(points.T, (2, 3))
    assert_tensors_equal([flat, fastsel.unflatten_indices(flat, (2, 3))], [[5, 1, 5], [[1, 0, 1], [2, 1, 2]]], home)
    values = torch.tensor([[1j, 2], [3, 4], [5j, 6]], dtype=torch.complex128, device=home)
    merged = fastsel.coalesce(points.unbind(1), values, (2, 3), reduce="prod")
    assert_tensors_equal(merged, [[[0, 1], [1, 2]], [[3 + 0j, 4], [-5, 12]]], home)
    with pytest.raises(ValueError, match=r"entry 0 of indices is \(1, 2\)"):
        fastsel.flatten_indices(points.T, (2, 2))


def test_pytorch_accepts_coalesced_entries(backend):
    shape, values = (300, 200), torch.arange(80_000.0, dtype=torch.float64)
    indices = torch.from_numpy(np.random.default_rng(0).integers(0, shape, (80_000, 2)).T.astype(np.int32, "C"))
    merged = backend.coalesce(indices, values, shape)
    tensor = torch.sparse_coo_tensor(*merged, shape, is_coalesced=True, check_invariants=True)
    assert_array_equal(tensor.to_dense(), values.new_zeros(shape).index_put_(tuple(indices), values, accumulate=True))


def test_a_gradient_is_never_dropped(backend):
    tensor = torch.ones(1, requires_grad=True)
    for call in (backend.unique, backend.unique_consecutive, lambda values: backend.coalesce([[0]], values, (2,))):
        with pytest.raises(ValueError, match="requires a gradient"):
            call(tensor)


def test_segment_values_carry_the_gradient(home):
    values = torch.tensor([1.0, 5.0, 3.0], device=home, requires_grad=True)
    fastsel.segment_top_k(values, torch.tensor([0, 2, 3], device=home), 1).values.sum().backward()
    assert values.grad.tolist() == [0, 1, 1]


@pytest.mark.parametrize("convert", [np.asarray, torch.from_numpy], ids=["NumPy", "PyTorch"])
def test_short_cuts_agree_with_the_general_steps(convert):
    """Naming the device takes a call past the short cuts."""
    rng = np.random.default_rng(0)
    a, points = rng.integers(0, 9, (6, 40)).astype(np.float32), rng.integers(0, 5, (2, 40))
    matrix, columns, mask, indices, numbers = map(convert, (a, a.T, a > 2, points, points[0].astype(np.uint8)))
    cube = indices.reshape(4, 5, 4)
    for name, arguments, options in [
        ("top_k", (matrix, 3), {"axis": 0, "where": mask}),
        ("top_k", (matrix, 3), {"index_dtype": np.int32}),
        ("top_k", ([3, 1.5, 3], 2), {}),
        ("unique", ((3, 1, 3), True), {}),
        ("unique", (cube, True, True), {}),
        ("unique", (cube.swapaxes(0, 2), True, True), {}),
        ("unique_consecutive", (cube[:, ::2], True, True), {}),
        *(("unique_all", (x,), {}) for x in (matrix, cube, convert(np.where(a > 7, np.nan, a)))),
        ("unique", (columns, False, True, True), {}),
        ("unique", (columns, True, True), {}),
        ("unique", (columns, True, True, True), {"sorted": False}),
        ("unique", (columns, False, True), {"sorted": False}),
        ("unique_consecutive", (columns, True, True, True), {}),
        ("flatten_indices", (indices, (5, 5)), {}),
        ("flatten_indices", ((cube, cube.swapaxes(0, 2)), [5, 5]), {}),
        ("flatten_indices", ([numbers, indices[1]], (5, 5)), {}),
        *(("flatten_indices", (point, (5, 5)), {}) for point in (indices[:, 7], (3, 4), (np.int8(3), 4), [[1], [2]])),
        *(("unflatten_indices", (flat, [2, 3]), {}) for flat in (numbers, indices.T, cube, numbers[3], 4, [4, 1])),
        ("coalesce", (tuple(indices), matrix[0], [5, 5]), {}),
        *(("coalesce", (indices, numbers, (5, 5)), {"reduce": reduce}) for reduce in ("sum", "mean", "last")),
        ("coalesce", (indices, matrix[0], (5, 1 << 40)), {"reduce": "first"}),
    ]:
        results = [getattr(fastsel, name)(*arguments, **options, device=device) for device in (None, "cpu")]
        for short, general in zip(*(x if isinstance(x, tuple) else [x] for x in results), strict=True):
            assert type(short) is type(general)
            np.testing.assert_array_equal(np.asarray(short), np.asarray(general), strict=True)
