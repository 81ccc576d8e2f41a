"""Obtains the request behind an agent's permission dialog, and delivers an answer to it."""
