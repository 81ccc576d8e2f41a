"""Keeps the programs that run in a clone from using the source's code and environments."""
