"""Questions about IR that change nothing: dependences, nests, strides, effects and trip counts."""

from ..._deferred import defer

defer(__name__, "counters")
