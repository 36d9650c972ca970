"""The tables that sum up a run, as plain text or Markdown."""

from __future__ import annotations

import statistics
from dataclasses import dataclass

from benchmarks.peers import IMPLS, OURS
from benchmarks.results import Result, Run, number


@dataclass
class Table:
    title: str
    rows: list[list[str]]  # the first is the header

    def text(self) -> str:
        widths = [max(map(len, column)) for column in zip(*self.rows, strict=True)]
        lines = ["  ".join([first.ljust(widths[0]), *map(str.rjust, rest, widths[1:])]) for first, *rest in self.rows]
        return "\n".join([self.title, *lines])

    def markdown(self) -> str:
        header, *body = self.rows
        rule = ["---"] + ["---:"] * (len(header) - 1)
        return "\n".join([f"### {self.title}", "", *(f"| {' | '.join(row)} |" for row in [header, rule, *body])])


def impls_of(run: Run) -> list[str]:
    return [impl for impl in IMPLS if any(r.impl == impl for r in run.results)]


def fastest_peer(run: Run, workload: str) -> Result | None:
    peers = [run.result(workload, impl) for impl in IMPLS if impl not in OURS]
    return min((r for r in peers if r.status == "ok"), key=lambda r: r.ms, default=None)


def speed_ups(run: Run, impl: str) -> dict[str, float]:
    """Fastest peer / `impl`, for the workloads that both ran correctly."""
    pairs = {name: (fastest_peer(run, name), run.result(name, impl)) for name in run.families}
    return {name: peer.ms / own.ms for name, (peer, own) in pairs.items() if peer and own.status == "ok"}


def first_calls(run: Run) -> Table:
    columns = {impl: (impl, "first_call_ms") for impl in impls_of(run) if not impl.startswith("symbolic")}
    if any(r.cached_call_ms is not None for r in run.results):
        columns["tensorc, warm cache"] = ("tensorc", "cached_call_ms")

    def median(impl: str, measure: str) -> str:
        results = [run.result(name, impl) for name in run.families]
        times = [getattr(r, measure) for r in results if r.status == "ok" and getattr(r, measure) is not None]
        return number(statistics.median(times) if times else None)

    rows = [[name, *(run.result(name, impl).cell(what) for impl, what in columns.values())] for name in run.families]
    medians = ["median", *(median(*column) for column in columns.values())]
    return Table("First call, compilation included (ms)", [["workload", *columns], *rows, medians])


def steady_times(run: Run) -> Table:
    impls = impls_of(run)
    ratios = {impl: speed_ups(run, impl) for impl in impls if impl in OURS}
    rows = [["workload", *impls, "fastest peer", *(f"peer/{impl}" for impl in ratios)]]
    for name in run.families:
        peer = fastest_peer(run, name)
        times = [run.result(name, impl).cell("ms") for impl in impls]
        versus = [f"{ratio[name]:.2f}" if name in ratio else "-" for ratio in ratios.values()]
        rows.append([name, *times, peer.impl if peer else "-", *versus])
    return Table("Steady median (ms)", rows)


def geomeans(run: Run) -> Table:
    ratios = {impl: speed_ups(run, impl) for impl in impls_of(run)}
    rows = [["family", *ratios]]
    for group in [*dict.fromkeys(run.families.values()), "all"]:
        members = [name for name, family in run.families.items() if group in (family, "all")]
        found = [[ratio[name] for name in members if name in ratio] for ratio in ratios.values()]
        cells = [f"{statistics.geometric_mean(v):.2f} ({len(v)}/{len(members)})" if v else "-" for v in found]
        rows.append([group, *cells])
    return Table("Geomean of fastest peer / implementation; higher is better (workloads run / total)", rows)


def peak_memory(run: Run) -> Table:
    impls = ("numpy", "tensorc")
    rows = [[name, *(run.result(name, impl).cell("peak_mb") for impl in impls)] for name in run.families]
    return Table("Peak memory above the inputs (MiB)", [["workload", *impls], *rows])


def import_times(run: Run) -> Table:
    rows = [[module, number(ms)] for module, ms in run.import_ms.items()]
    return Table("Import time, tensorc after NumPy", [["module", "ms"], *rows])


def tables(run: Run) -> list[Table]:
    found = [first_calls(run), steady_times(run), geomeans(run)]
    if any(r.peak_mb is not None for r in run.results):
        found.append(peak_memory(run))
    if run.import_ms:
        found.append(import_times(run))
    return found
