"""The 50 likeliest next tokens at each position of a text, by distilbert/distilgpt2.

The first run needs `transformers` and saves the logits; later runs, on any machine, need only that file.
Usage: python examples/next_tokens.py logits.npz [cuda]
"""

import sys
from pathlib import Path
from timeit import repeat

import numpy as np

import fastsel

TEXT = (  # from Pride and Prejudice, by Jane Austen
    "It is a truth universally acknowledged, that a single man in possession of a good fortune, must be in want of "
    "a wife. However little known the feelings or views of such a man may be on his first entering a neighbourhood,"
)
path, device = Path(sys.argv[1]), sys.argv[2] if len(sys.argv) > 2 else None

if not path.exists():
    from transformers import AutoModelForCausalLM, AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained("distilbert/distilgpt2")
    model = AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2")
    output = model(**tokenizer(TEXT, return_tensors="pt")).logits[0].detach().numpy()
    with path.open("wb") as file:
        np.savez_compressed(file, logits=output, tokens=[tokenizer.decode(i) for i in range(output.shape[1])])

with np.load(path) as saved:
    logits, tokens = saved["logits"], saved["tokens"]
best = fastsel.top_k(logits, 50, device=device).indices
np.testing.assert_array_equal(best, np.argsort(-logits, kind="stable")[:, :50])
print("Equal to NumPy's stable sort. After the last word:", tokens[best[-1, :5]].tolist())
for name, function in (
    ("fastsel", lambda: fastsel.top_k(logits, 50, device=device)),
    ("np.argpartition", lambda: np.argpartition(logits, -50)),
):
    print(f"{name:16}{1e3 * min(repeat(function, number=1, repeat=30)):7.2f} ms for {logits.shape}")
