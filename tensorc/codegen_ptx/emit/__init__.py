"""Scheduled IR to LLVM IR: the kernels, which go on to PTX, and the host's program."""
