"""Checks a gather's indices as it goes, rather than in a pass of their own.

high, low = parallel i, max, min { rows[i] }         parallel i {
check high < n;  check low >= -n               ->      check -n <= rows[i] < n
parallel i { y[i] = x[rows[i]] }                       y[i] = x[rows[i]] }
"""

from __future__ import annotations

from collections.abc import Sequence

from ...ir import Block, Builder, Cast, Check, Constant, Empty, Iota, Load, Op, Parallel, Size, Value, sizes
from ...passes.analysis.effects import written_by
from ...passes.loops.steps import step
from ...passes.remarks import Transformation
from ...passes.rewrite import Rewriter
from .site import Site


@step(None, Block)
def check_while_gathering(block: Block, site: Site) -> list[Op]:
    """A gather that writes to an argument keeps its pass, for it must not start and fail."""
    ops, scans = list(block.ops), list(filter(_finds_extremes, block.ops))
    users = _users(block) if scans else {}
    for scan in scans:
        start = ops.index(scan)
        end = next(
            (k for k in range(start + 1, len(ops)) if not isinstance(ops[k], Check | Constant | Empty | Iota)), 0
        )
        gather, between = ops[end], ops[start + 1 : end]
        checks = [op for op in between if isinstance(op, Check) and not op.operands.keys().isdisjoint(scan.results)]
        of_shapes = [op for op in between if isinstance(op, Check) and op not in checks]
        assert isinstance(scan, Parallel)
        if not (end and isinstance(gather, Parallel) and _reads_in_step(gather, scan, of_shapes)):
            continue
        its_own = {user for result in scan.results for user in users.get(result, ())} == set(checks)
        # Only within one statement may a bad shape be reported before a bad index.
        its_own &= all(op.location == check.location for op in of_shapes for check in checks)
        if its_own and not any(array in site.function.writes for array in written_by(gather)):
            Transformation.CHECK_FUSION.acted(gather.location)
            ops[start : end + 1] = [*(op for op in between if op not in checks), _with_checks(gather, scan, checks)]
    return ops


def _users(block: Block) -> dict[Value, list[Op | None]]:
    users: dict[Value, list[Op | None]] = {value: [None] for value in block.results}
    for op in block.ops:
        for value in op.uses:
            users.setdefault(value, []).append(op)
    return users


def _finds_extremes(op: Op) -> bool:
    if not isinstance(op, Parallel) or op.combine != ("maximum", "minimum") or len(set(op.body.results)) != 1:
        return False
    return [type(inner) for inner in op.body.ops] in ([Load], [Load, Cast])


def _reads_in_step(gather: Parallel, scan: Parallel, passed: list[Check]) -> bool:
    """Whether each iteration reads just its own index. One that takes a whole row has little to gain."""
    load = scan.body.ops[0]
    assert isinstance(load, Load)
    own = load.array, tuple(sizes.substitute(c, {scan.index: gather.index.size}) for c in load.position)
    reads = [op for op in gather.body.ops if load.array in op.operands]
    gap = gather.count - scan.count
    flat = not any(op.blocks or isinstance(op, Check) for op in gather.body.ops)
    return (
        flat
        and not _finds_extremes(gather)
        and (gap == 0 or any({gap, -gap} <= set(check.holds) for check in passed))
        and bool(reads)
        and all(op.fields == own for op in reads)
    )


def _unclamped(size: Size, extremes: Sequence[Value]) -> Size:
    """`max(high, -1)` and `min(low, 0)` let an empty array pass, and a single index needs neither."""
    high, low = (value.size for value in extremes)
    plain = {sizes.maximum(high, -1): high, sizes.minimum(low, 0): low}
    return sizes.evaluate(
        size, lambda symbol: symbol.size, lambda fn, *args: plain.get(made := sizes.CALLS[fn](*args), made)
    )


def _with_checks(gather: Parallel, scan: Parallel, checks: Sequence[Check]) -> Op:
    b = Builder()

    def body(i: Size) -> Sequence[Value]:
        writer = Rewriter(b)
        writer.bind(scan.results, writer.inline(scan.body, i))
        for check in checks:
            b.location = check.location
            holds = [writer.size(_unclamped(size, scan.results)) for size in check.holds]
            b.check(holds, check.error, check.message, writer.shape(check.details))
        writer.bind([gather.index], [b.scalar(i)])
        for op in gather.body.ops:
            if isinstance(op, Load) and op.array is scan.body.ops[0].fields[0]:
                writer.bind(op.results, [writer.value(scan.body.ops[0].result)])
            else:
                writer.ops([op])
        return list(map(writer.value, gather.body.results))

    b.location = gather.location
    b.parallel(gather.count, body, gather.combine)
    return b.block.ops[-1].defining(gather.results)
