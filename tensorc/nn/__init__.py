"""Neural-network layers, with the names, signatures and results of `torch.nn.functional`.

Inside a compiled function a layer is traced like the code around it, and fuses with it. On plain arrays it compiles
itself.

    h = nn.max_pool2d(nn.relu(nn.conv2d(x, w, b, padding=1)), 2)
"""

from ._activations import dropout, gelu, log_softmax, relu, sigmoid, softmax, softplus
from ._convolution import conv1d, conv2d, conv3d, conv_transpose2d
from ._dense import embedding, linear, one_hot
from ._losses import cross_entropy, ctc_loss
from ._normalisation import batch_norm, layer_norm, local_response_norm
from ._padding import pad
from ._pooling import adaptive_avg_pool2d, avg_pool1d, avg_pool2d, avg_pool3d, max_pool1d, max_pool2d, max_pool3d

__all__ = [
    "adaptive_avg_pool2d", "avg_pool1d", "avg_pool2d", "avg_pool3d", "batch_norm", "conv1d", "conv2d", "conv3d",
    "conv_transpose2d", "cross_entropy", "ctc_loss", "dropout", "embedding", "gelu", "layer_norm", "linear",
    "local_response_norm", "log_softmax", "max_pool1d", "max_pool2d", "max_pool3d", "one_hot", "pad", "relu", "sigmoid",
    "softmax", "softplus",
]  # fmt: skip

for _name in __all__:  # pickles name a layer by its public path
    globals()[_name].__module__ = __name__
