"""The files that users write, and the location of a session's files."""
