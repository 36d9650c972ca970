"""Forward mode: each operation is followed by the code for its tangent. A loop carries both, and keeps nothing.

    %y = exp %x                     %dy = multiply %dx, %y
    %s = reduce add, %y, (0)   ->   %ds = reduce add, %dy, (0)

No derivative is written here. A linear operation is its own, and an elementwise rule serves both modes. Any other
operation's backward code is linear in the cotangent, so its transpose gives the tangent.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from ...ir import (
    Block,
    Builder,
    Cast,
    Checkpoint,
    Copy,
    CustomGradient,
    Elementwise,
    If,
    Index,
    LibraryCall,
    Loop,
    Op,
    Reduce,
    Scan,
    SetSubtensor,
    Subtensor,
    Value,
)
from . import library_calls
from .activity import Activity, NoGradient, analyse, curved_results, is_linear, with_one_sided_abs
from .cotangents import Cotangents
from .derivatives import NOT_HOLOMORPHIC, RULES, SINGULAR
from .lengths import is_length
from .primals import Primals
from .rules import formula, pass_back, saturates, without_second_derivative
from .sweep import pull_back
from .terms import Term, apply, where, zeros_like


def push_forward(
    ops: list[Op], seeds: Mapping[Value, Value], outputs: Sequence[Value], again: bool
) -> tuple[list[Op], list[Value]]:
    """Operations that define all that `ops` do, and the tangents of `outputs`, given those in `seeds`.

    `again` says that the result may be differentiated in its turn.
    """
    activity = analyse(ops, seeds, outputs, outputs_are_nonlinear=False, again=again)
    activity = with_one_sided_abs(Block(), ops, activity) if again else activity
    forward = _Forward(activity, curved_results(ops, activity.active), dict(seeds))
    block = forward.block(Block((), ops), outputs)
    return block.ops, list(block.results)


class _Forward:
    def __init__(self, activity: Activity, curved: set[Value], tangents: dict[Value, Value]) -> None:
        self.activity, self.active, self.curved, self.tangents = activity, activity.active, curved, tangents
        self.b = Builder()
        self.ops: set[Op] = set()  # those of the present block

    def get(self, value: Value) -> Value:
        return self.tangents.get(value) or zeros_like(self.b, value.dtype, value.shape)

    def block(self, old: Block, wanted: Sequence[Value], params: Sequence[Value] = ()) -> Block:
        """With further `params`, and the tangents of the `wanted` values as further results."""
        outer = self.b, self.ops
        self.b, self.ops = b, _ = Builder(), set(old.ops)
        for op in old.ops:
            b.location = op.location
            if self.active.isdisjoint(op.results):
                b.append(op)
            elif isinstance(op, Loop | If):
                self.region(op)
            else:
                b.append(op)
                self.tangents.update((y, dy) for y, dy in zip(op.results, self.rule(op)) if dy)
        new = Block((*old.params, *params), b.block.ops, (*old.results, *map(self.get, wanted)))
        self.b, self.ops = outer
        return new

    def region(self, op: Loop | If) -> None:
        names = zip(op.results, op.carried if isinstance(op, Loop) else op.results)
        moving = [k for k, pair in enumerate(names) if pair[0].dtype.kind in "fc" and not self.active.isdisjoint(pair)]

        def fresh(values: Sequence[Value]) -> list[Value]:
            self.tangents.update({values[k]: Value(values[k].type) for k in moving})
            return [self.tangents[values[k]] for k in moving]

        new: Op
        if isinstance(op, Loop):
            init = (*op.init, *(self.get(op.init[k]) for k in moving))
            new = op.replace(
                init=init, body=self.block(op.body, [op.body.results[k] for k in moving], fresh(op.carried))
            )
        else:
            then, otherwise = (self.block(block, [block.results[k] for k in moving]) for block in op.blocks)
            new = op.replace(then=then, otherwise=otherwise)
        self.b.append(new.defining((*op.results, *fresh(op.results))))

    def rule(self, op: Op) -> Sequence[Value | None]:
        b = self.b
        match op:
            case Checkpoint(outputs):
                return list(map(self.tangents.get, outputs))
            case LibraryCall(args=args):
                return library_calls.push_forward(b, op, op.results, list(map(self.tangents.get, args)))
            case Op() if not any(result.dtype.kind in "fc" for result in op.results):
                return ()  # the bits of a float, which are refused where they become one again
            case Subtensor(x) | Copy(x) | Cast(x, bits=False) | Reduce("add", x) | Scan("add", x):
                return [b.emit(op.replace(x=self.get(x)))]
            case SetSubtensor(x, _, y, "" | "add" | "subtract"):
                return [b.emit(op.replace(x=self.get(x), y=self.get(y)))]
            case Elementwise(fn, args):
                fn, args = formula(op, self.ops)
                if fn not in NOT_HOLOMORPHIC or all(value.dtype.kind != "c" for value in (op.result, *args)):
                    return [self.elementwise(op, fn, args)]
        return self.transposed(op)

    def elementwise(self, op: Elementwise, fn: str, args: Sequence[Value]) -> Value | None:
        b, y, total = self.b, op.result, None
        operands = [Term(b, value) for value in (y, *args)]
        if fn == "where":  # as a sum, it would take a NaN from the side that is not chosen
            return b.elementwise(fn, args[0], self.get(args[1]), self.get(args[2]))
        for arg, rule in zip(args, RULES[fn]):
            if rule and arg in self.tangents:
                dx = Term(b, self.tangents[arg])
                part = rule(dx, *operands)
                # A tangent's zero is sure unless a factor may have vanished. A length at zero is at its minimum.
                if fn in SINGULAR and (arg not in self.curved or is_length(op, fn)):
                    part = where(dx.equals(0) & apply("isnan", part), 0, part)
                if saturates(op, arg):
                    part = where(apply("isinf", operands[2]) & operands[0].equals(0), 0, part)
                if self.activity.again and is_length(op, fn):
                    part = without_second_derivative(part, operands[0], operands[0].equals(0))
                total = total + part if total else part
        if total is None:
            return None
        return total.value if total.value.rank else b.subtensor(total.value, Index((), y.shape))

    def transposed(self, op: Op) -> Sequence[Value | None]:
        """The backward code is emitted for cotangents of zero. Nothing uses its results."""
        b = Builder()
        b.location, active = op.location, [y for y in op.results if y in self.active]
        given = [b.add(Copy(zeros_like(b, y.dtype, y.shape)))[0] for y in active]
        back, start = Cotangents(Primals(b), Activity(self.active, set(), set())), len(b.block.ops)
        back.sums, back.ops = dict(zip(active, given)), self.ops
        pass_back(op, back)
        ops = b.block.ops[start:]
        seeds = [(g, self.tangents[x]) for x, g in back.sums.items() if x in self.tangents and x not in active]
        if isinstance(op, CustomGradient):
            _require_linear(ops, given, [g for g, _ in seeds])
        found = dict(zip(active, pull_back(b, b.block, ops, given, seeds, self.activity.again, nonlinear=False)))
        self.b.block.ops += b.block.ops
        return list(map(found.get, op.results))


def _require_linear(ops: list[Op], inputs: Sequence[Value], outputs: Sequence[Value]) -> None:
    active = analyse(ops, inputs, outputs, outputs_are_nonlinear=False).active
    for op in Block(ops=ops).walk():
        if isinstance(op, Elementwise | Reduce | Scan) and op.result in active and not is_linear(op, active):
            reason = "this custom_vjp rule is not linear in its cotangent, so it says nothing of forward mode"
            raise NoGradient(f"{reason}; use tensorc.custom_jvp, or only grad and jacrev", op.location)
