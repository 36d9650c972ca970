"""Questions about IR that change nothing: dependences, nests, strides, effects and trip counts."""
