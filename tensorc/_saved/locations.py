"""Takes the author's folders and source lines out of a saved program.

/any/project/model.py:12   ->   <saved>/model.py:12

A bare name would make an error quote whatever `model.py` the loading process has.
"""

from __future__ import annotations

import os
import re
from typing import Any

from ..ir import Block, Check, Function, Location, Op, errors

_DESCRIBED = re.compile(r"\n  (.+):(\d+) in (.+)(?:\n    .*)?")  # as `errors.describe` writes it


def _shortened(location: Location) -> Location:
    return location._replace(file=f"<saved>/{os.path.basename(location.file)}")


class Scrubber:
    def __init__(self, function: Function) -> None:
        self._files = {op.location.file for op in function.body.walk() if op.location}

    def text(self, text: str) -> str:
        def shorten(found: re.Match[str]) -> str:
            is_location = found[1] in self._files or os.path.isabs(found[1])
            return errors.describe(_shortened(Location(found[1], int(found[2]), found[3]))) if is_location else found[0]

        return _DESCRIBED.sub(shorten, text)

    def function(self, function: Function) -> Function:
        """A copy to print. Its values still belong to the original."""
        return function.with_body(self._block(function.body))

    def _block(self, block: Block) -> Block:
        return Block(block.params, list(map(self._op, block.ops)), block.results)

    def _op(self, op: Op) -> Op:
        changes: dict[str, Any] = {n: self._block(b) for n, b in zip(op.block_names, op.blocks)}
        if isinstance(op, Check):
            changes["message"] = self.text(op.message)
        new = op.replace(**changes)
        new.results, new.location = op.results, op.location and _shortened(op.location)
        return new
