"""Has a program's parts translated on several threads, some while the rest is still being written."""

from __future__ import annotations

import collections
import contextlib
import hashlib
import itertools
import threading
from collections.abc import Iterable, Iterator
from typing import Any, Self, TypeAlias

from . import translation
from .background import in_background
from .partition import LEAST_SPLIT, Part, part_of, partition, ready_functions
from .target import Target
from .writer import Module

# The versions of a function share many kernels, and programs share routines such as `transpose`.
RECENT_PARTS, RECENT_BYTES = 512, 32 << 10
_recent: dict[bytes, Any] = {}  # the code of small parts, the latest last
_Machines: TypeAlias = dict[int, Any]  # of one thread, by effort
_idle_machines: dict[Target, list[_Machines]] = collections.defaultdict(list)  # after Ctrl-C, some may still be at work


class Translator:
    """For one program. The `with` block ends by waiting for the helpers."""

    def __init__(self, target: Target, threads: int, assembly: bool = False) -> None:
        self._target, self._assembly = target, assembly
        self._early: set[str] = set()  # the functions that have been started on
        self._parts: dict[bytes, Any] = {}  # the code or the job of each
        self._pending: collections.deque[tuple[Part, translation.Job]] = collections.deque()
        self._helpers, self._vacancies = contextlib.ExitStack(), threading.Semaphore(threads - 1)

    def __enter__(self) -> Self:
        self._machines = self._take_machines()
        return self

    def __exit__(self, *error: object) -> None:
        self._stop()
        _idle_machines[self._target].append(self._machines)

    def start_on(self, module: Module) -> None:
        """Take what the module has so far, if that is enough for a part. The program cannot then be interleaved."""
        entities = module.declarations | module.definitions
        if names := ready_functions(entities, self._early):
            self._early.update(names)
            self._share(self._jobs([part_of(names, entities)], interleave=False))

    def finish(self, text: str, optimise: bool, interleave: bool) -> list[Any]:
        """The code of every part, given the whole module."""
        assert not (interleave and self._early)
        jobs = self._jobs(partition(text, optimise, self._early), interleave)
        with translation.ignoring_register_pressure() if interleave else contextlib.nullcontext():
            try:
                costliest = list(itertools.islice(jobs, 1))  # it stays here, as a helper may have to share its CPU
                self._share(jobs)
                _run(itertools.chain(costliest, self._taken()), self._machines)
            finally:
                self._stop()
        code = {key: x.result() if isinstance(x, translation.Job) else x for key, x in self._parts.items()}
        _recent.update({key: each for key, each in code.items() if len(each) <= RECENT_BYTES})
        for key in list(_recent)[:-RECENT_PARTS]:
            del _recent[key]
        return list(code.values())

    def _jobs(self, parts: Iterable[Part], interleave: bool) -> Iterator[tuple[Part, translation.Job]]:
        for part in parts:
            settings = self._target, interleave, self._assembly, part.pipeline
            if (key := hashlib.sha256(f"{settings} {part.text}".encode()).digest()) in _recent:
                self._parts[key] = _recent.pop(key)
            else:
                self._parts[key] = translation.Job(part.text, self._machines[0], part.pipeline, self._assembly)
                yield part, self._parts[key]

    def _share(self, jobs: Iterable[tuple[Part, translation.Job]]) -> None:
        for part, job in jobs:
            self._pending.append((part, job))
            if part.text.count("\n") >= LEAST_SPLIT // 2 and self._vacancies.acquire(blocking=False):
                self._helpers.callback(in_background(self._help, self._take_machines()))

    def _help(self, machines: _Machines) -> None:
        _run(self._taken(), machines)
        _idle_machines[self._target].append(machines)
        self._vacancies.release()

    def _taken(self) -> Iterator[tuple[Part, translation.Job]]:
        with contextlib.suppress(IndexError):  # none is left
            while True:
                yield self._pending.popleft()

    def _stop(self) -> None:
        self._pending.clear()
        translation.let_go_of_the_lock()
        self._helpers.close()

    def _take_machines(self) -> _Machines:
        if idle := _idle_machines[self._target]:
            return idle.pop()
        cpu, features = self._target.cpu, self._target.features
        return {effort: translation.machine.__wrapped__(cpu, features, effort) for effort in (0, 3)}


def _run(jobs: Iterable[tuple[Part, translation.Job]], machines: _Machines) -> None:
    for part, job in jobs:
        job.run(machines[0 if part.pipeline == "cold" else 3])
