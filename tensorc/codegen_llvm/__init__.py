"""Loop IR to LLVM IR: the emitter and math that both targets share, and the CPU's schedule."""
