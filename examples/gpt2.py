"""Generate text with `distilbert/distilgpt2` from Hugging Face, written in plain NumPy, uncompiled and compiled.

It needs the `pretrained` extra.
"""

import argparse
import math
from pathlib import Path
from time import perf_counter

import numpy as np
from tqdm import trange

import tensorc

LAYERS, HEADS, WIDTH, CONTEXT = 6, 12, 64, 1024


def layer_norm(x, weights, name):
    scaled = (x - x.mean(axis=-1, keepdims=True)) / np.sqrt(x.var(axis=-1, keepdims=True) + 1e-5)
    return scaled * weights[f"{name}.weight"] + weights[f"{name}.bias"]


def dense(x, weights, name):
    return x @ weights[f"{name}.weight"] + weights[f"{name}.bias"]


def gelu(x):
    return 0.5 * x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)))


def attend(query, keys, values):
    scores = (keys @ query[:, :, None])[:, :, 0] / math.sqrt(WIDTH)
    odds = np.exp(scores - scores.max(axis=-1, keepdims=True))
    return ((odds / odds.sum(axis=-1, keepdims=True))[:, None] @ values).reshape(-1)


@tensorc.compile
def next_token(weights, memory, tokens):
    """The likeliest token after `tokens`. `memory` has the keys and values of all but the last, and gains those."""
    length = len(tokens)
    x = weights["wte.weight"][tokens[-1]] + weights["wpe.weight"][length - 1]
    for k, (keys, values) in enumerate(memory):
        mixed = dense(layer_norm(x, weights, f"h.{k}.ln_1"), weights, f"h.{k}.attn.c_attn")
        query, keys[:, length - 1], values[:, length - 1] = mixed.reshape(3, HEADS, WIDTH)
        x = x + dense(attend(query, keys[:, :length], values[:, :length]), weights, f"h.{k}.attn.c_proj")
        hidden = gelu(dense(layer_norm(x, weights, f"h.{k}.ln_2"), weights, f"h.{k}.mlp.c_fc"))
        x = x + dense(hidden, weights, f"h.{k}.mlp.c_proj")
    return (weights["wte.weight"] @ layer_norm(x, weights, "ln_f")).argmax()


def generate(step, weights, prompt, count, label):
    """The tokens, and the median time for one."""
    memory = [tuple(np.zeros((2, HEADS, CONTEXT, WIDTH), np.float32)) for _ in range(LAYERS)]
    tokens, times = list(prompt), []
    for length in trange(1, len(prompt) + count, desc=label, unit="token"):
        start = perf_counter()
        token = step(weights, memory, np.array(tokens[:length]))
        times.append(perf_counter() - start)
        if length == len(tokens):
            tokens.append(int(token))
    return tokens, np.median(times)


def main(argv=None):
    from huggingface_hub import hf_hub_download
    from safetensors.numpy import load_file
    from tokenizers import Tokenizer

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prompt", nargs="?", default="Alan Turing theorized that computers would one day become")
    parser.add_argument("--tokens", type=int, default=60, help="how many to generate")
    parser.add_argument("--model", type=Path, metavar="FOLDER", help="has model.safetensors and tokenizer.json")
    options = parser.parse_args(argv)

    def file(name):
        return str(options.model / name) if options.model else hf_hub_download("distilbert/distilgpt2", name)

    try:
        weights = {name.removeprefix("transformer."): x for name, x in load_file(file("model.safetensors")).items()}
    except OSError as error:
        parser.error(str(error))
    tokenizer = Tokenizer.from_file(file("tokenizer.json"))
    prompt = tokenizer.encode(options.prompt).ids
    if not prompt or not 0 < options.tokens <= CONTEXT - len(prompt):
        parser.error(f"the prompt and the new text need at least one token each, and at most {CONTEXT} together")

    ours, our_time = generate(next_token, weights, prompt, options.tokens, "tensorc")
    numpys, numpy_time = generate(next_token.__wrapped__, weights, prompt, options.tokens, "NumPy")
    print(f"{tokenizer.decode(ours)}\n\nSame text as plain NumPy: {ours == numpys}")
    print(f"For each token: {1e3 * our_time:.1f} ms, and {1e3 * numpy_time:.1f} ms in plain NumPy")
    print(f"Compilations: {next_token.compilations}")


if __name__ == "__main__":
    main()
