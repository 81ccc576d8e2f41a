"""One `handle_<request>` function for each request, in a module named after its protocol topic.

A handler resolves addresses and calls a service or a job. The server imports every module here at start-up.
"""
