"""The colour histogram of a photograph that ships with scikit-learn, and its commonest colours.

Usage: python examples/colours.py [cuda]
"""

import sys
from timeit import timeit

import numpy as np
from sklearn.datasets import load_sample_image

import fastsel

device = sys.argv[1] if len(sys.argv) > 1 else None
pixels = load_sample_image("china.jpg").reshape(-1, 3)
colours, counts = fastsel.unique(pixels, return_counts=True, axis=0, device=device)

for ours, numpys in zip((colours, counts), np.unique(pixels, return_counts=True, axis=0)):
    np.testing.assert_array_equal(ours, numpys)
print(f"Equal to np.unique. {len(pixels)} pixels have {len(colours)} colours; the commonest:")
for count, colour in zip(*fastsel.top_k(counts, 3)):
    print(f"  #{colours[colour].tobytes().hex()} {count}")
print(f"fastsel {1e3 * timeit(lambda: fastsel.unique(pixels, False, False, True, 0, device=device), number=1):7.1f} ms")
print(f"NumPy   {1e3 * timeit(lambda: np.unique(pixels, False, False, True, 0), number=1):7.1f} ms")
