"""Which two factors of a long product to multiply first. A poor choice costs whole powers of the size."""

from __future__ import annotations

import collections
import itertools
import math
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import NamedTuple

SEARCHED = 5  # factors, whose 180 orders are all tried
STORE_COST = 16  # multiply-adds that take as long as writing an element and reading it again

Labels = Sequence[Hashable]


class Step(NamedTuple):
    """The product of two factors takes the place of the `first`, and has an axis for each of `labels`."""

    first: int
    second: int
    labels: Labels
    growth: int  # in elements held
    cost: int

    def applied(self, factors: Sequence, product: object) -> list:
        return [product if k == self.first else x for k, x in enumerate(factors) if k != self.second]


class Product(NamedTuple):
    kept: Labels
    lengths: Mapping[Hashable, int]
    is_chain: bool = False  # only neighbours may be multiplied

    def next_step(self, factors: Sequence[Labels]) -> Step:
        """Of many factors, the two whose product frees most; of a few, the start of the cheapest order."""
        if len(factors) > SEARCHED:
            return min(self._steps(factors), key=lambda step: (step.growth, step.cost))
        return min(self._steps(factors), key=lambda step: self._total(factors, step))

    def _size(self, labels: Iterable[Hashable]) -> int:
        return math.prod(self.lengths[label] for label in labels)

    def _total(self, factors: Sequence[Labels], step: Step) -> int:
        rest = step.applied(factors, step.labels)
        return step.cost + min((self._total(rest, each) for each in self._steps(rest)), default=0)

    def _steps(self, factors: Sequence[Labels]) -> list[Step]:
        uses, places = collections.Counter(itertools.chain(self.kept, *factors)), range(len(factors))

        def step(i: int, j: int) -> Step:
            own = collections.Counter([*factors[i], *factors[j]])
            labels = [label for label in own if own[label] < uses[label]]
            a, b, result, work = map(self._size, (factors[i], factors[j], labels, own))
            return Step(i, j, labels, result - a - b, work + STORE_COST * result)

        pairs = itertools.pairwise(places) if self.is_chain else itertools.combinations(places, 2)
        return [step(*pair) for pair in pairs]
