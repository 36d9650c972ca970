"""A differential fuzzer of Python's own semantics. `python -m tests.fuzz_python --help` says how to run it."""
