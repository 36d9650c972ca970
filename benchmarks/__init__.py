"""tensorc against its peers (`benchmarks.run`) and against plain NumPy (`benchmarks.kernels`). See README.md."""
