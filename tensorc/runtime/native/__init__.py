"""The runtime's native library. There is no C compiler to hand, so it is written in Python that writes LLVM IR."""

MAX_THREADS = 256
