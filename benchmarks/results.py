"""What a run measures, and the file it is saved in."""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

FAILURES = ("wrong", "error", "crashed")


@dataclass
class Result:
    workload: str
    impl: str
    status: str = "ok"  # or "-" (no version), "not installed", "no reference", or one of FAILURES
    ms: float = 0.0
    first_call_ms: float = 0.0
    detail: str = ""  # the function that ran, or what went wrong
    cached_call_ms: float | None = None  # the first call in a new process with a warm disk cache
    peak_mb: float | None = None
    queued_ms: float = 0.0  # on a GPU, if the host does not wait between calls
    least_bytes: int = 0  # moved, if each input is read once and each result written once

    def cell(self, measure: str) -> str:
        return number(getattr(self, measure)) if self.status == "ok" else self.status


@dataclass
class Run:
    command: str
    machine: str
    scale: float
    families: dict[str, str]  # by workload, in the order of the tables
    results: list[Result] = field(default_factory=list)
    import_ms: dict[str, float] = field(default_factory=dict)
    copy_bandwidth: float = 0.0  # of a GPU, in bytes each second

    def result(self, workload: str, impl: str) -> Result:
        """The last result added for this pair."""
        found = (r for r in reversed(self.results) if (r.workload, r.impl) == (workload, impl))
        return next(found, Result(workload, impl, "-"))

    def save(self, path: Path) -> None:
        path.write_text(json.dumps(asdict(self), indent=1) + "\n")

    @classmethod
    def load(cls, path: Path) -> Run:
        fields = json.loads(path.read_text())
        return cls(**fields | {"results": [Result(**r) for r in fields["results"]]})


def number(value: float | None) -> str:
    if value is None:
        return "-"
    return f"{value:.0f}" if value >= 99.95 else f"{value:#.3g}"
