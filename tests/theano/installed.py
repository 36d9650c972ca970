"""A pytest plugin, for the tests of libraries that import `theano`: `make test-theano-libraries`."""

import collections.abc
import inspect

import numpy

import tensorc.theano

tensorc.theano.install()
# Those libraries count on names that Python and NumPy have dropped since.
collections.Iterable, inspect.getargspec = collections.abc.Iterable, inspect.getfullargspec
vars(numpy).setdefault("string_", numpy.bytes_)
