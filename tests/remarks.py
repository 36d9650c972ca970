"""Collects what the loop transformations say of themselves."""

import contextlib
from collections.abc import Set

from tensorc.passes.remarks import listening


class _Acted(Set):
    def __init__(self, remarks):
        self.remarks = remarks

    def __iter__(self):
        return iter({remark.transformation for remark in self.remarks if not remark.obstacle})

    def __contains__(self, transformation):
        return transformation in list(self)

    def __len__(self):
        return sum(1 for _ in self)

    _from_iterable = set


@contextlib.contextmanager
def transformations_applied():
    """A set that fills with those that act."""
    with listening() as remarks:
        yield _Acted(remarks)
