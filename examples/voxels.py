"""Thins a point cloud to one point for each voxel: the centroid of those inside it.

Usage: python examples/voxels.py [cuda]
"""

import sys
from timeit import timeit

import numpy as np
from sklearn.datasets import make_swiss_roll

import fastsel

device = sys.argv[1] if len(sys.argv) > 1 else None
points, _ = make_swiss_roll(500_000, noise=0.1, random_state=0)
cells = np.floor(points / 0.25).astype(np.int32)

voxels, inverse = fastsel.unique(cells, return_inverse=True, axis=0, device=device)
centroids = fastsel.coalesce([inverse], points, len(voxels), reduce="mean", device=device).values

np.testing.assert_array_equal(voxels, np.unique(cells, axis=0))
print(f"Equal to np.unique. {len(points)} points became {len(centroids)} centroids.")
print(f"fastsel {1e3 * timeit(lambda: fastsel.unique(cells, False, True, axis=0, device=device), number=1):7.1f} ms")
print(f"NumPy   {1e3 * timeit(lambda: np.unique(cells, False, True, axis=0), number=1):7.1f} ms")
