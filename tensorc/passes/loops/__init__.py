"""Transformations of loops that suit either target."""

from ..._deferred import defer

defer(__name__, "complex_math")
