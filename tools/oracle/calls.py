"""When two calls did the same: results, writes to arguments, shared memory and the class of the exception.

Warnings, messages and the memory order of results are not compared.
"""

import copy

import numpy as np

from tools.oracle.compare import Mismatch, assert_same, is_record


def assert_matches_numpy(fn, /, *args, tol="close", raises=None, **kwargs):
    """Call `fn` plain and compiled, each on its own copy of the arguments, and compare all that can be observed.

    `fn` is a plain function or an already compiled one. Both calls must return, or with `raises` both must raise that
    exception. `tol` is as in `assert_same`. Returns the compiled function.
    """
    import tensorc  # not before a case's process has set its environment

    compiled = fn if hasattr(fn, "__wrapped__") and hasattr(fn, "lower") else tensorc.compile(fn)
    want = Call(*clone((args, kwargs))).run(compiled.__wrapped__)
    if want.error is not None and not isinstance(want.error, raises or ()):
        raise want.error
    assert not raises or want.error is not None, f"NumPy does not raise {raises}"
    assert_same_call(Call(*clone((args, kwargs))).run(compiled), want, tol)
    return compiled


class Call:
    """One call, with arguments made for it alone."""

    def __init__(self, args, kwargs, watch_arguments=True):
        self.args, self.kwargs, self.watch_arguments = args, kwargs, watch_arguments
        self.inputs = arrays([args, kwargs])
        # Whole buffers, so that a write beside a view is seen too.
        self.buffers = [owner(array) for array in self.inputs] if watch_arguments else []
        self.before = [buffer.tobytes() for buffer in self.buffers]
        self.result = self.error = None

    def run(self, fn):
        try:
            with np.errstate(all="ignore"):
                self.result = fn(*self.args, **self.kwargs)
        except Exception as error:
            self.error = error
        return self

    def changed(self):
        return [buffer.tobytes() != before for buffer, before in zip(self.buffers, self.before)]


def assert_same_call(got, want, tol):
    if want.error is not None:
        assert_same_error(got, want)
        return
    if got.error is not None:
        raise got.error
    assert_same(got.result, want.result, tol)
    if want.watch_arguments:
        assert_same_writes(got, want, tol)
    assert_same_sharing(got, want)


def assert_same_error(got, want):
    # The nearest class that a user can name in an except clause.
    homes = ("builtins", "numpy.exceptions", "numpy.linalg")
    expected = next(cls for cls in type(want.error).__mro__ if cls.__module__ in homes)
    if got.error is None:
        raise Mismatch(f"no error, but NumPy raises {want.error!r}")
    if not isinstance(got.error, expected):
        raise Mismatch(f"raised {type(got.error).__name__}, but NumPy raises {expected.__name__}") from got.error
    if any(got.changed()) and not any(want.changed()):
        raise Mismatch("raised, but modified an argument that NumPy leaves alone")


def assert_same_writes(got, want, tol):
    assert_same(got.args, want.args, tol, "args")
    assert_same(got.kwargs, want.kwargs, tol, "kwargs")
    for i, (did, should) in enumerate(zip(got.changed(), want.changed())):
        if should:
            assert_same(got.buffers[i], want.buffers[i], tol, f"the buffer under array argument {i}")
        elif did:
            raise Mismatch(f"array argument {i} was modified, but NumPy leaves it alone")


def assert_same_sharing(got, want):
    ours, numpys = arrays(got.result), arrays(want.result)
    for i, (our, numpy) in enumerate(zip(ours, numpys, strict=True)):
        if numpy.flags.writeable and not our.flags.writeable:
            raise Mismatch(f"result array {i} is read-only")
        for our_other, numpy_other in zip(got.inputs + ours[:i], want.inputs + numpys[:i]):
            shared = np.shares_memory(numpy, numpy_other)
            if np.shares_memory(our, our_other) != shared:
                how = "is a copy where NumPy gives a view" if shared else "shares memory where NumPy's does not"
                raise Mismatch(f"result array {i} {how}")


def arrays(tree):
    """The arrays in nested containers, in a fixed order."""
    if isinstance(tree, np.ndarray):
        return [tree]
    if is_record(tree):
        return arrays(vars(tree))
    if isinstance(tree, dict):
        return arrays([tree[key] for key in sorted(tree)])
    if isinstance(tree, tuple | list):
        return [array for item in tree for array in arrays(item)]
    return []


def owner(array):
    while isinstance(array.base, np.ndarray):
        array = array.base
    return array


def clone(tree):
    """A deep copy whose arrays keep their strides, their write flags and their overlap with each other."""
    buffers, clones = {}, {}
    for array in arrays(tree):
        base = owner(array)
        if type(array) is np.ndarray and array.size and base.flags.forc and not base.dtype.hasobject:
            buffer = buffers.setdefault(id(base), base.copy(order="K"))
            offset = array.ctypes.data - base.ctypes.data
            twin = np.ndarray(array.shape, array.dtype, buffer.ravel(order="K"), offset, array.strides)
        else:
            twin = array.copy(order="K")
        twin.flags.writeable = array.flags.writeable
        clones[id(array)] = twin
    return copy.deepcopy(tree, clones)
