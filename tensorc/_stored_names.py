"""The names that saved programs and pickles hold, and where each thing is now.

A key looks like a path, since the first release wrote paths, but it never changes. Nor do the arguments that it takes,
or the fields of a class. To move a thing, change its home here. Each key has a file in `tests/kept/` that holds it.

A public name needs no key: files hold its public path.
"""

from __future__ import annotations

import pkgutil
from typing import Any

# All of ours that a saved program may use, besides the classes of `ir/signature.py`, which go by bare name.
IN_SAVED_PROGRAMS = {
    "tensorc.frontend.containers.build": "tensorc.frontend.calltime.structures:build",
    "tensorc.frontend.containers.known_arrays": "tensorc.frontend.calltime.containers:known_arrays",
    "tensorc.frontend.containers.pack": "tensorc.frontend.calltime.containers:pack",
    "tensorc.frontend.containers.shared": "tensorc.frontend.calltime.containers:shared",
    "tensorc.frontend.containers.unpack": "tensorc.frontend.calltime.containers:unpack",
    "tensorc.frontend.expressions.concatenate": "tensorc.frontend.calltime.strings:concatenate",
    "tensorc.frontend.expressions.formatted": "tensorc.frontend.calltime.strings:formatted",
    "tensorc.frontend.host_checks.call_on_copies": "tensorc.frontend.calltime.host_checks:call_on_copies",
    "tensorc.frontend.hosts.apply": "tensorc.frontend.calltime.host_runner:apply",
    "tensorc.frontend.hosts.error_class": "tensorc.frontend.calltime.host_runner:error_class",
    "tensorc.frontend.hosts.generator_method": "tensorc.frontend.calltime.host_runner:generator_method",
    "tensorc.frontend.hosts.keep": "tensorc.frontend.calltime.host_runner:keep",
    "tensorc.frontend.hosts.pack": "tensorc.frontend.calltime.host_runner:pack",
    "tensorc.frontend.hosts.perform": "tensorc.frontend.calltime.host_runner:perform",
    "tensorc.frontend.hosts.shuffled": "tensorc.frontend.calltime.host_runner:shuffled",
    "tensorc.frontend.hosts.throw": "tensorc.frontend.calltime.host_runner:throw",
    "tensorc.frontend.library_results.call_expecting": "tensorc.frontend.calltime.library_results:call_expecting",
    "tensorc.frontend.memory.are_separate": "tensorc.frontend.calltime.views:are_separate",
    "tensorc.frontend.memory.place_in": "tensorc.frontend.calltime.views:place_in",
    "tensorc.frontend.memory.span": "tensorc.frontend.calltime.views:span",
    "tensorc.frontend.memory.staged": "tensorc.frontend.calltime.views:staged",
    "tensorc.frontend.memory.swap_bytes": "tensorc.frontend.calltime.views:swap_bytes",
    "tensorc.frontend.memory.swapped_copy": "tensorc.frontend.calltime.views:swapped_copy",
    "tensorc.frontend.memory.view": "tensorc.frontend.calltime.views:view",
    "tensorc.frontend.memory.view_if_possible": "tensorc.frontend.calltime.views:view_if_possible",
    "tensorc.frontend.memory.words": "tensorc.frontend.calltime.views:words",
    "tensorc.frontend.methods.call_named": "tensorc.frontend.calltime.strings:call_named",
    "tensorc.frontend.methods.joined": "tensorc.frontend.calltime.strings:joined",
    "tensorc.frontend.outside.has_attribute": "tensorc.frontend.calltime.introspection:has_attribute",
    "tensorc.frontend.outside.refill": "tensorc.frontend.calltime.replay:refill",
    "tensorc.frontend.reach.overlaps": "tensorc.frontend.calltime.host_checks:overlaps",
    "tensorc.frontend.reach.watch_array": "tensorc.frontend.calltime.host_checks:watch_array",
    "tensorc.frontend.reach.watch_items": "tensorc.frontend.calltime.host_checks:watch_items",
    "tensorc.frontend.reach.watch_member": "tensorc.frontend.calltime.host_checks:watch_member",
    "tensorc.frontend.reach.watching": "tensorc.frontend.calltime.host_checks:watching",
    "tensorc.frontend.replay.edit": "tensorc.frontend.calltime.replay:edit",
    "tensorc.frontend.replay.holds": "tensorc.frontend.calltime.replay:holds",
    "tensorc.frontend.replay.take": "tensorc.frontend.calltime.replay:take",
    "tensorc.frontend.replay.when": "tensorc.frontend.calltime.replay:when",
    "tensorc.frontend.results.pick": "tensorc.frontend.calltime.structures:pick",
    "tensorc.frontend.specs.Spec": "tensorc.frontend.specs:Spec",
}

# The first release named the layers by the files that define them.
_LAYERS = {
    "_activations": "dropout gelu log_softmax relu sigmoid softmax softplus",
    "_convolution": "conv1d conv2d conv3d conv_transpose2d",
    "_dense": "embedding linear one_hot",
    "_losses": "cross_entropy ctc_loss",
    "_normalisation": "batch_norm layer_norm local_response_norm",
    "_padding": "pad",
    "_pooling": "adaptive_avg_pool2d avg_pool1d avg_pool2d avg_pool3d max_pool1d max_pool2d max_pool3d",
}

# Inside a pickled compiled function, which our own unpickler reads.
IN_PICKLES = {
    "tensorc._gradients.transforms.Gradient": "tensorc._gradients.transforms:Gradient",
    "tensorc._pickling.code_from_bytes": "tensorc._pickling:code_from_bytes",
    "tensorc._pickling.code_from_source": "tensorc._pickling:code_from_source",
    "tensorc._pickling.fill_cell": "tensorc._pickling:fill_cell",
    "tensorc._pickling.fill_function": "tensorc._pickling:fill_function",
    "tensorc._pickling.imported": "tensorc._pickling:imported",
    "tensorc._pickling.new_cell": "tensorc._pickling:new_cell",
    "tensorc._pickling.new_compiled": "tensorc._pickling:new_compiled",
    "tensorc._pickling.new_function": "tensorc._pickling:new_function",
    **{f"tensorc.nn.{file}.{name}": f"tensorc.nn:{name}" for file, names in _LAYERS.items() for name in names.split()},
}

# The user's own `pickle.loads` imports these, so each must stay importable by its key. So must all of `tensorc.theano`.
PINNED = (
    "tensorc._function.CompiledFunction",
    "tensorc._function.CompiledMethod",
    "tensorc._function.compile",
    "tensorc._gradients.checking.check_grad",
    "tensorc._gradients.custom.custom_vjp",
    "tensorc._gradients.custom.stop_gradient",
    "tensorc._gradients.transforms.grad",
    "tensorc._gradients.transforms.value_and_grad",
    "tensorc._gradients.transforms.vjp",
    "tensorc._pickling.restore",
    "tensorc._saved.from_bytes",
    "tensorc._saved.load",
    "tensorc.frontend.functional.inc_subtensor",
    "tensorc.frontend.functional.set_subtensor",
    "tensorc.frontend.hosts.HostFunction",
    "tensorc.frontend.hosts.host",
    "tensorc.frontend.specs.Spec",
    "tensorc.frontend.specs.spec",
    "tensorc.ir.core.Location",
    "tensorc.passes.report.Report",
    "tensorc.runtime.cuda.arrays.to_device",
    "tensorc.runtime.cuda.driver.CudaError",
)

HOMES = IN_SAVED_PROGRAMS | IN_PICKLES
_KEYS = {home: key for key, home in HOMES.items()}


def key_of(item: Any) -> str | None:
    """The key of a function or class."""
    return _KEYS.get(f"{getattr(item, '__module__', '')}:{getattr(item, '__qualname__', '')}")


def find(key: str) -> Any:
    return pkgutil.resolve_name(HOMES[key])
