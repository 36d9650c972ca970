"""Classify a photograph with ResNet-18, using the weights of `timm/resnet18.a1_in1k` from Hugging Face.

It needs the `pretrained` extra. With PyTorch installed, it checks the logits against the same network there, and with
timm it names the classes.
"""

import argparse
from importlib.util import find_spec
from time import perf_counter

import numpy as np

import tensorc

MEAN, DEVIATION = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])


def resnet(nn, weights, x):
    """`nn` is `tensorc.nn` or `torch.nn.functional`."""

    def convolve(x, name, norm, stride):
        kernel = weights[f"{name}.weight"]
        statistics = [weights[f"{norm}.{part}"] for part in ("running_mean", "running_var", "weight", "bias")]
        return nn.batch_norm(nn.conv2d(x, kernel, stride=stride, padding=kernel.shape[-1] // 2), *statistics)

    x = nn.max_pool2d(nn.relu(convolve(x, "conv1", "bn1", 2)), 3, stride=2, padding=1)
    for block in [f"layer{stage}.{number}" for stage in "1234" for number in "01"]:
        stride = 2 if f"{block}.downsample.0.weight" in weights else 1
        y = nn.relu(convolve(x, f"{block}.conv1", f"{block}.bn1", stride))
        if stride == 2:
            x = convolve(x, f"{block}.downsample.0", f"{block}.downsample.1", stride)
        x = nn.relu(x + convolve(y, f"{block}.conv2", f"{block}.bn2", 1))
    return nn.linear(nn.adaptive_avg_pool2d(x, 1).reshape(len(x), -1), weights["fc.weight"], weights["fc.bias"])


@tensorc.compile
def classify(weights, images):
    return resnet(tensorc.nn, weights, images)


def load_photograph(path):
    from PIL import Image, ImageOps

    if path is None:
        from sklearn.datasets import load_sample_image

        image = Image.fromarray(load_sample_image("china.jpg"))
    else:
        image = ImageOps.exif_transpose(Image.open(path)).convert("RGB")
    pixels = np.asarray(ImageOps.fit(image, (236, 236), Image.Resampling.BICUBIC), np.float32)[6:-6, 6:-6]
    return ((pixels / 255 - MEAN) / DEVIATION).transpose(2, 0, 1)[None].copy()


def class_name(number):
    if not find_spec("timm"):
        return f"ImageNet class {number}"
    from timm.data import ImageNetInfo

    return ImageNetInfo().index_to_description(number)


def main(argv=None):
    from huggingface_hub import hf_hub_download
    from safetensors.numpy import load_file

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photograph", nargs="?", help="by default, one that scikit-learn ships")
    parser.add_argument("--weights", metavar="FILE", help="a .safetensors file to use instead of downloading one")
    options = parser.parse_args(argv)
    try:
        images = load_photograph(options.photograph)
        weights = load_file(options.weights or hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors"))
    except OSError as error:
        parser.error(str(error))

    classify(weights, images)
    start = perf_counter()
    (logits,) = classify(weights, images)
    print(f"Classified in {1e3 * (perf_counter() - start):.1f} ms")
    odds = tensorc.nn.softmax(logits, dim=0)
    for number in np.argsort(-odds)[:5]:
        print(f"{odds[number]:6.1%}  {class_name(int(number))}")
    if find_spec("torch"):
        import torch

        theirs = resnet(torch.nn.functional, {k: torch.tensor(v) for k, v in weights.items()}, torch.tensor(images))
        print(f"The logits are within {np.abs(theirs.numpy() - logits).max():.1e} of PyTorch's")


if __name__ == "__main__":
    main()
