"""Imitations of the error responses of the model APIs, for each kind of failure."""

import json
import time
from typing import NamedTuple

_STATUSES = {
    "usage_limit": 429,
    "rate_limit": 429,
    "auth": 401,
    "context": 400,
    "server": 500,
    "other": 400,
}
_ANTHROPIC_ERRORS = {
    "usage_limit": ("rate_limit_error", "You have reached your usage limit."),
    "rate_limit": ("rate_limit_error", "Too many requests in one minute."),
    "auth": ("authentication_error", "invalid x-api-key"),
    "context": ("invalid_request_error", "prompt is too long: 1200000 tokens > 1000000 maximum"),
    "server": ("api_error", "Internal server error"),
    "other": ("invalid_request_error", "The mock refuses."),
}
_OPENAI_ERRORS = {
    "usage_limit": ("usage_limit_reached", "The usage limit has been reached"),
    "rate_limit": ("rate_limit_exceeded", "Too many requests in one minute."),
    "auth": ("invalid_api_key", "Incorrect API key provided."),
    "context": ("context_length_exceeded", "This model's maximum context length is 8192 tokens."),
    "server": ("server_error", "Internal server error"),
    "other": ("invalid_request_error", "The mock refuses."),
}
_GEMINI_ERRORS = {
    "usage_limit": ("RESOURCE_EXHAUSTED", "You have exhausted your daily quota on this model."),
    "rate_limit": ("RESOURCE_EXHAUSTED", "Too many requests in one minute."),
    "auth": ("UNAUTHENTICATED", "API key not valid."),
    "context": ("INVALID_ARGUMENT", "The input token count exceeds the maximum number of tokens allowed."),
    "server": ("INTERNAL", "Internal server error"),
    "other": ("INVALID_ARGUMENT", "The mock refuses."),
}


class MockError(NamedTuple):
    kind: str
    resets_in_seconds: int = 7200
    retry_after_seconds: int | None = None
    """By default, an agent that obeys the headers is told not to retry."""

    def send_response(self, handler):
        status, headers, body = self._build_response(handler.path)
        if self.retry_after_seconds is None:
            headers |= {"x-should-retry": "false", "retry-after-ms": "1"}
        else:
            headers["retry-after"] = self.retry_after_seconds
        handler.send_response(status)
        for name, value in ({"Content-Type": "application/json"} | headers).items():
            handler.send_header(name, value)
        handler.end_headers()
        handler.wfile.write(body.encode())

    def _build_response(self, path):
        status, resets_at = _STATUSES[self.kind], int(time.time()) + self.resets_in_seconds
        headers = {}
        if "/v1/messages" in path:
            code, message = _ANTHROPIC_ERRORS[self.kind]
            body = {"type": "error", "error": {"type": code, "message": message}}
            if self.kind == "usage_limit":
                limit = {"status": "rejected", "reset": resets_at, "representative-claim": "five_hour"}
                headers = {f"anthropic-ratelimit-unified-{key}": value for key, value in limit.items()}
        elif "GenerateContent" in path:
            code, message = _GEMINI_ERRORS[self.kind]
            body = {"error": {"code": status, "status": code, "message": message}}
            if self.kind == "usage_limit":
                detail_type = "type.googleapis.com/google.rpc.QuotaFailure"
                body["error"]["details"] = [{"@type": detail_type, "violations": [{"quotaId": "PerDay"}]}]
        else:
            code, message = _OPENAI_ERRORS[self.kind]
            body = {"error": {"type": code, "code": code, "message": message}}
            if self.kind == "usage_limit":
                body["error"]["resets_at"] = resets_at
                limit = {"used-percent": 100, "window-minutes": 300, "reset-at": resets_at}
                headers = {f"x-codex-primary-{key}": value for key, value in limit.items()}
            elif self.kind == "context" and "/responses" in path:  # This API reports it in the stream.
                event = json.dumps({"type": "response.failed", "response": body})
                return (
                    200,
                    {"Content-Type": "text/event-stream"},
                    f"event: response.failed\ndata: {event}\n\n",
                )
        return status, headers, json.dumps(body)
