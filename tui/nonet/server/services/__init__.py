"""The server's use cases. A service receives the objects that it uses, and calls only lower services.

`pyproject.toml` lists the layers. Git commands and reads of repositories run in the worker. The event loop
itself accesses only `config.toml`, `PATH` and small files of the session, which can't wait for the worker.
"""
