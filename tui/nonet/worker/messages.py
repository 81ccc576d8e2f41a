"""The pickled tuples that the server and the worker exchange.

A request is `(job_id, JobCall)` to start a job, or `(job_id, None)` to cancel it.
A reply is `(job_id, ReplyKind, value)`.
"""

from typing import Any, Literal
lazy from collections.abc import Callable

type JobCall = tuple[Callable[..., object], tuple[Any, ...], dict[str, Any]]
type ReplyKind = Literal["progress", "result", "error"]
