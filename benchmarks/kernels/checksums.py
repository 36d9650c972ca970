"""Checksums, hashes and number theory: bit operations on Python's integers and on NumPy's."""

import math

import numpy as np

from benchmarks.kernels.kernel import kernel


def random_bytes(rng, n):
    return (rng.integers(0, 256, n, dtype=np.uint8),)


@kernel(random_bytes, small=19, large=30_000)
def crc16(data, polynomial=0x8408):
    crc = 0xFFFF
    for byte in data:
        crc ^= int(byte)
        for _ in range(8):
            crc = (crc >> 1) ^ polynomial if crc & 1 else crc >> 1
    crc = ~crc & 0xFFFF
    return (crc << 8 | crc >> 8) & 0xFFFF


@kernel(random_bytes, small=19, large=100_000)
def crc32(data):
    table = np.arange(256, dtype=np.uint32)
    for _ in range(8):
        table = np.where(table & 1, (table >> 1) ^ 0xEDB88320, table >> 1)
    crc = np.uint32(0xFFFFFFFF)
    for byte in data:
        crc = table[(crc ^ byte) & 0xFF] ^ (crc >> 8)
    return ~crc


@kernel(random_bytes, small=19, large=200_000)
def adler32(data):
    a, b = 1, 0
    for i in range(data.size):
        a = (a + data[i].item()) % 65521
        b = (b + a) % 65521
    return b << 16 | a


def rotate_left(x, bits):
    return (x << bits) | (x >> (32 - bits))


@kernel(lambda rng, n: (rng.integers(0, 256, (n, 32), dtype=np.uint8), 42), small=11, large=300_000)
def murmur3_rows(records, seed):
    h = np.full(len(records), seed, dtype=np.uint32)
    for word in records.view(np.uint32).T:
        h ^= rotate_left(word * 0xCC9E2D51, 15) * 0x1B873593
        h = rotate_left(h, 13) * 5 + 0xE6546B64
    h ^= records.shape[1]
    for shift, multiplier in ((16, 0x85EBCA6B), (13, 0xC2B2AE35)):
        h = (h ^ (h >> shift)) * multiplier
    return h ^ (h >> 16)


@kernel(lambda rng, n: (n + int(rng.integers(10)),), small=100, large=5_000_000)
def prime_sieve(limit):
    is_prime = np.ones(limit + 1, dtype=bool)
    is_prime[:2] = False
    for p in range(2, math.isqrt(limit) + 1):
        if is_prime[p]:
            is_prime[p * p :: p] = False
    (primes,) = np.where(is_prime)
    return primes, np.diff(primes).max()
