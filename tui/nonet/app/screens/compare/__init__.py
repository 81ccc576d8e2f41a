"""The screen that compares a group's attempts."""
