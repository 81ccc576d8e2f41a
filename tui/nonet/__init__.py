"""Nine coding agents side by side in one terminal, each in its own git clone."""

__version__ = "0.2.0"
