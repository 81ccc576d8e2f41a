"""Terminal emulation, rows, and the framing and encoding of input. Independent of panes and git."""
