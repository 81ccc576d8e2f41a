"""Ptys, their emulators, and the frames that are sent to apps."""
