"""The demo: a sample project, and scripted agents that edit it."""
