"""Merges the duplicate edges of a graph, and keeps each node's three strongest neighbours.

The graph joins words of the Zen of Python that share a line, more strongly the closer they stand.
Usage: python examples/graph_edges.py [cuda]
"""

import contextlib
import io
import itertools
import re
import sys

import numpy as np
import scipy.sparse

import fastsel

device = sys.argv[1] if len(sys.argv) > 1 else None
with contextlib.redirect_stdout(io.StringIO()) as zen:
    import this  # noqa: F401

lines = [re.findall(r"[a-z']+", line) for line in zen.getvalue().lower().splitlines()]
links = [(a, b, 1 / abs(i - j)) for line in lines for (i, a), (j, b) in itertools.permutations(enumerate(line), 2)]
words, nodes = fastsel.unique([link[:2] for link in links], return_inverse=True)
weights, shape = np.array([link[2] for link in links]), (len(words), len(words))

edges, strengths = fastsel.coalesce(nodes.T, weights, shape, device=device)
offsets = np.searchsorted(edges[0], np.arange(len(words) + 1))
best, kept, starts = fastsel.segment_top_k(strengths, offsets, 3, device=device)

dense = scipy.sparse.coo_array((weights, nodes.T), shape=shape).toarray()
np.testing.assert_allclose(best, np.concatenate([np.sort(row[row > 0])[:-4:-1] for row in dense]))
print(f"Equal to SciPy's sums. {len(links)} links became {len(strengths)} edges, and {len(kept)} were kept.")
for node in np.searchsorted(words, ["better", "explain", "never"]):
    print(f"  {words[node]}: {', '.join(words[edges[1, kept[starts[node] : starts[node + 1]]]])}")
