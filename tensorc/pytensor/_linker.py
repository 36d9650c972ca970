"""From a rewritten graph to the callable that a PyTensor function runs."""

from __future__ import annotations

import copy
import operator
from collections.abc import Callable
from typing import Any

from pytensor.compile import SharedVariable
from pytensor.graph.basic import Constant
from pytensor.link.basic import JITLinker
from pytensor.scalar import ScalarType

from .._function import Builtin
from .._options import Options
from .._updates import write_updates
from ._replay import is_generator, is_numeric, replay
from ._traced import Array, Value, wrap

_LARGEST_LITERAL = 4096  # elements; a larger constant is passed as an argument
_content = operator.itemgetter(0)


def _exported(variable: Any, result: Any) -> Any:
    if not isinstance(result, Value):
        return result
    return wrap(result) if isinstance(variable.type, ScalarType) else Array.of(result)


class TensorcLinker(JITLinker):
    required_rewrites = ("minimum_compile", "scan_save_mem_no_prealloc")
    # Fusion, work in place and the choice of a product's kernel are the compiler's.
    incompatible_rewrites = (
        "cxx_only", "BlasOpt", "fusion", "inplace", "scan_save_mem_prealloc",
        # These bring in LU factors, which have no rule.
        "reuse_decomposition_multiple_solves", "scan_split_non_sequence_decomposition_and_solve",
    )  # fmt: skip

    def _arguments(self) -> list[Any]:
        used = dict.fromkeys(x for node in self.fgraph.toposort() for x in node.inputs if isinstance(x, Constant))
        return [*self.fgraph.inputs, *[x for x in used if is_numeric(x) and x.data.size > _LARGEST_LITERAL]]

    def create_thunk_inputs(self, storage_map: dict[Any, list[Any]]) -> list[Any]:
        return [storage_map[x] for x in self._arguments()]

    def fgraph_convert(self, fgraph: Any, **options: Any) -> Callable[..., Any]:
        variables = self._arguments()

        # By output, the shared variable that it updates. PyTensor lets a function overwrite those.
        targets = {
            k: place
            for k, place in (fgraph.update_mapping or {}).items()
            if isinstance(variables[place], SharedVariable) and is_numeric(variables[place])
        }

        def graph(*arguments: Any) -> list[Any]:
            results = replay(fgraph, arguments, variables)
            unwritten = write_updates(arguments, {place: results[k] for k, place in targets.items()})
            written = {k: arguments[place] for k, place in targets.items() if place not in unwritten}
            return [written[k] if k in written else _exported(fgraph.outputs[k], y) for k, y in enumerate(results)]

        return graph

    def jit_compile(self, fn: Callable[..., Any]) -> Any:
        return Builtin(fn, Options())

    def create_jitable_thunk(
        self, compute_map: Any, order: Any, input_storage: Any, output_storage: Any, storage_map: Any
    ) -> tuple[list[Any], list[Any], Any]:
        """A sampler calls this for microseconds of work, so it does as little as it can."""
        fgraph = self.fgraph
        compiled = self.jit_compile(self.fgraph_convert(fgraph))
        inputs, outputs = self.create_thunk_inputs(storage_map), [storage_map[y] for y in fgraph.outputs]
        numbered = list(enumerate(outputs))
        # A draw changes its generator, which only an update permits.
        updated = set((fgraph.update_mapping or {}).values())
        kept = [k for k, x in enumerate(fgraph.inputs) if is_generator(x) and k not in updated]

        def on_copies(*arguments: Any) -> Any:
            return compiled(*[copy.deepcopy(x) if k in kept else x for k, x in enumerate(arguments)])

        run = on_copies if kept else compiled

        def thunk() -> Any:
            results = run(*map(_content, inputs))
            for k, cell in numbered:
                cell[0] = results[k]
            return results

        vars(thunk).update(inputs=inputs, outputs=outputs, lazy=False)
        return [thunk], [y.owner for y in fgraph.outputs if y.owner][:1], compiled
