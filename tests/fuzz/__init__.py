"""A differential fuzzer. `python -m tests.fuzz --help` says how to run it for longer than the tests do."""
