"""Render saved results as Markdown tables and a chart."""

from __future__ import annotations

import argparse
from pathlib import Path

from benchmarks.results import Run
from benchmarks.tables import speed_ups, tables

BEGIN, END = "<!-- begin results -->", "<!-- end results -->"


def markdown(run: Run) -> str:
    return "\n\n".join([f"Measured on {run.machine}, by `{run.command}`.", *(t.markdown() for t in tables(run))])


def replace_results(page: str, results: str) -> str:
    before, begin, rest = page.partition(BEGIN)
    _, end, after = rest.partition(END)
    if not end:
        raise ValueError(f"the page needs the lines {BEGIN} and {END}")
    return f"{before}{begin}\n{results}\n{end}{after}"


def draw_chart(run: Run, path: Path) -> None:
    """One bar per workload, growing from 1 on a logarithmic axis, so that losses point left."""
    from matplotlib.figure import Figure

    ratios = speed_ups(run, "tensorc")
    if not ratios:
        raise ValueError("a chart needs results for tensorc and at least one peer")
    figure = Figure(figsize=(7, 1.2 + 0.22 * len(ratios)), layout="constrained")
    axes = figure.subplots()
    for family in dict.fromkeys(run.families[name] for name in ratios):
        members = {name: ratio for name, ratio in ratios.items() if run.families[name] == family}
        bars = axes.barh(list(members), [ratio - 1 for ratio in members.values()], left=1, label=family)
        axes.bar_label(bars, [f"{ratio:.2f}" for ratio in members.values()], padding=3, fontsize=8)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_xscale("log", base=2)
    axes.set_xlim(min(1, *ratios.values()) / 1.5, max(1, *ratios.values()) * 1.5)
    axes.set_ylim(len(ratios) - 0.3, -0.7)
    axes.xaxis.set_major_formatter("{x:g}")
    axes.set_xlabel("fastest peer / tensorc (above 1, tensorc is faster)")
    figure.legend(loc="outside upper center", ncols=5, frameon=False)
    figure.savefig(path, dpi=150)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.render", description=__doc__)
    parser.add_argument("results", type=Path, help="a file saved by benchmarks.run --json")
    parser.add_argument("--chart", type=Path, metavar="FILE", help="draw the chart, as .svg or .png")
    parser.add_argument("--into", type=Path, metavar="PAGE", help=f"replace the text from {BEGIN} to {END}")
    options = parser.parse_args()
    try:
        run = Run.load(options.results)
        if options.chart:
            draw_chart(run, options.chart)
        if options.into:
            options.into.write_text(replace_results(options.into.read_text(), markdown(run)))
        else:
            print(markdown(run))
    except (OSError, ValueError) as error:
        parser.error(str(error))


if __name__ == "__main__":
    main()
