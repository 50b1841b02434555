"""The ten nearest neighbours of each of scikit-learn's 1797 digit images.

Distances are integers, so many tie; fastsel breaks ties as a stable sort does.
Usage: python examples/nearest_neighbours.py [cuda]
"""

import sys
from timeit import repeat

import numpy as np
from sklearn.datasets import load_digits

import fastsel

device = sys.argv[1] if len(sys.argv) > 1 else None
pixels, labels = load_digits(return_X_y=True)
norms = (pixels**2).sum(axis=1)
distances = (norms[:, None] + norms - 2 * pixels @ pixels.T).astype(np.int32)
np.fill_diagonal(distances, np.iinfo(np.int32).max)


def with_fastsel() -> np.ndarray:
    return fastsel.top_k(distances, 10, mode="smallest", device=device).indices


def with_numpy() -> np.ndarray:
    """The fastest way in NumPy, which breaks ties arbitrarily."""
    nearest = np.argpartition(distances, 9)[:, :10]
    return np.take_along_axis(nearest, np.take_along_axis(distances, nearest, 1).argsort(), 1)


neighbours = with_fastsel()
np.testing.assert_array_equal(neighbours, np.argsort(distances, kind="stable")[:, :10])
print(f"Equal to NumPy's stable sort. {np.mean(labels[neighbours] == labels[:, None]):.1%} show the same digit.")
for name, function in (("fastsel", with_fastsel), ("NumPy", with_numpy)):
    print(f"{name:8}{1e3 * min(repeat(function, number=1, repeat=30)):7.2f} ms")
