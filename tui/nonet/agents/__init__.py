"""Agent supervision: starts an agent CLI, detects its state, and delivers messages to it."""
