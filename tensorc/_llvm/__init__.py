"""LLVM itself: a writer of its IR as text, the target machine, and the way from text to object code."""

from .._deferred import defer

defer(__name__, "translation")
