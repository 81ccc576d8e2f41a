"""The full screens: grid, review, comparison and checkpoints."""
