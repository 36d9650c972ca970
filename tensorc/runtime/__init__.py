"""Loading and calling generated code: the JIT, the native entry, memory, threads and the disk cache."""
