"""Loading and calling generated code: the JIT, the native entry, memory, threads and the disk cache."""

from .._deferred import defer

defer(__name__, "generators sites strided_loops")
