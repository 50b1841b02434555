"""Draws docs/speedups.svg and docs/scaling.svg from the tables in docs/benchmarks.md. Needs matplotlib."""

from pathlib import Path

import matplotlib.pyplot as plt

DOCS = Path(__file__).parents[1] / "docs"
FAMILIES = {"top-k": "#1f77b4", "unique": "#d95f02", "sparse": "#2ca02c"}


def table(heading: str) -> list[list[str]]:
    section = (DOCS / "benchmarks.md").read_text().split(f"## {heading}\n")[1].split("\n## ")[0]
    rows = [[cell.strip() for cell in line.strip("|").split("|")] for line in section.splitlines() if line[:1] == "|"]
    return [row for row in rows if row[0] in FAMILIES]


def main() -> None:
    plt.rcParams.update({"font.size": 8, "svg.fonttype": "none", "svg.hashsalt": "fastsel"})
    figure, sides = plt.subplots(1, 2, figsize=(11, 5.5), layout="constrained")
    for axes, heading in zip(sides, ("CPU", "GPU")):
        rows = [row for row in table(heading) if not row[1].startswith("†")]
        ratios = [float(row[-1]) for row in rows]
        bars = axes.barh([row[1] for row in rows], ratios, color=[FAMILIES[row[0]] for row in rows])
        axes.bar_label(bars, fmt="%.1f×", padding=2)
        axes.axvline(1, color="black", linewidth=0.8)
        axes.set(title=f"{heading}: speed-up over the fastest peer", xlim=(0, 1.17 * max(ratios)), ylim=(len(rows), -1))
        axes.legend([plt.Rectangle((0, 0), 1, 1, color=colour) for colour in FAMILIES.values()], FAMILIES)
    figure.savefig(DOCS / "speedups.svg", metadata={"Date": None})

    figure, axes = plt.subplots(figsize=(5, 3.5), layout="constrained")
    threads = [1, 2, 4, 8, 16]
    for family, _, *times in table("Scaling"):
        axes.plot(threads, [float(times[0]) / float(time) for time in times], color=FAMILIES[family], alpha=0.6)
    axes.plot(threads, threads, "k:")
    axes.set(xlabel="threads", ylabel="speed-up over one thread", xticks=threads)
    axes.legend([plt.Line2D([], [], color=colour) for colour in FAMILIES.values()], FAMILIES)
    figure.savefig(DOCS / "scaling.svg", metadata={"Date": None})


if __name__ == "__main__":
    main()
