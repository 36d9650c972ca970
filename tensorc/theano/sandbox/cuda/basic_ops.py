"""A whole function runs on one device, so these transfers do nothing."""

from ..._names import missing
from ...tensor.var import as_tensor_variable

gpu_contiguous = gpu_from_host = host_from_gpu = as_cuda_ndarray_variable = as_tensor_variable

__getattr__ = missing(__name__)
