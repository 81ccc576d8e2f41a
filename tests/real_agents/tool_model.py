"""A mock model that follows scripts of tool calls. A message that contains a script's name starts it.

A script is a list of responses. A response is a text, or a list of calls, each a tool's name and arguments.
"""

import json
import re
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def create_id(prefix):
    return f"{prefix}_{time.time_ns()}"


def stream_anthropic_messages(body, response):
    usage = {"input_tokens": 20_000, "output_tokens": 300}
    message = {"id": create_id("msg"), "type": "message", "role": "assistant", "model": body["model"]}
    yield {"type": "message_start", "message": message | {"content": [], "usage": usage}}
    if isinstance(response, str):
        blocks = [({"type": "text", "text": ""}, {"type": "text_delta", "text": response})]
    else:
        blocks = [
            (
                {"type": "tool_use", "id": create_id("toolu"), "name": name, "input": {}},
                {"type": "input_json_delta", "partial_json": json.dumps(arguments)},
            )
            for name, arguments in response
        ]
    for index, (block, delta) in enumerate(blocks):
        yield {"type": "content_block_start", "index": index, "content_block": block}
        yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    stop_reason = "end_turn" if isinstance(response, str) else "tool_use"
    yield {"type": "message_delta", "delta": {"stop_reason": stop_reason}, "usage": usage}
    yield {"type": "message_stop"}


def stream_openai_response(body, response):
    yield {"type": "response.created", "response": {"id": (response_id := create_id("resp"))}}
    if isinstance(response, str):
        content = [{"type": "output_text", "text": response}]
        items = [{"type": "message", "role": "assistant", "id": response_id, "content": content}]
    else:
        items = [
            {
                "type": "function_call",
                "call_id": create_id("call"),
                "name": name,
                "arguments": json.dumps(args),
            }
            for name, args in response
        ]
    for item in items:
        yield {"type": "response.output_item.done", "item": item}
    yield {"type": "response.completed", "response": {"id": response_id}}


def stream_gemini_content(body, response):
    if isinstance(response, str):
        parts = [{"text": response}]
    else:
        parts = [{"functionCall": {"name": name, "args": arguments}} for name, arguments in response]
    yield {"candidates": [{"content": {"role": "model", "parts": parts}, "finishReason": "STOP"}]}


def stream_chat_completion(body, response):
    if isinstance(response, str):
        delta, finish_reason = {"content": response}, "stop"
    else:
        functions = [{"name": name, "arguments": json.dumps(arguments)} for name, arguments in response]
        calls = [
            {"index": index, "id": create_id("call"), "type": "function", "function": function}
            for index, function in enumerate(functions)
        ]
        delta, finish_reason = {"tool_calls": calls}, "tool_calls"
    choice = {"index": 0, "delta": {"role": "assistant", **delta}, "finish_reason": finish_reason}
    yield {"id": "chat", "object": "chat.completion.chunk", "model": body["model"], "choices": [choice]}


APIS = {
    "/v1/messages": stream_anthropic_messages,
    "/responses": stream_openai_response,
    "streamGenerateContent": stream_gemini_content,
    "/completions": stream_chat_completion,
}


class ScriptRequestHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        text = self.rfile.read(int(self.headers["Content-Length"])).decode()
        api = next((api for suffix, api in APIS.items() if self.path.split("?")[0].endswith(suffix)), None)
        if api is None:
            self.send_error(404)
            return
        body = json.loads(text)
        response = self.server.get_next_response(text) if body.get("tools") else "A title"
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        for event in api(body, response):
            name = f"event: {event['type']}\n" if "type" in event else ""
            self.wfile.write(f"{name}data: {json.dumps(event)}\n\n".encode())

    def log_message(self, *args):
        pass


class ToolModel(ThreadingHTTPServer):
    """`scripts` maps a name to its remaining responses, and `last_requests` to the last request's body."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), ScriptRequestHandler)
        self.scripts, self.last_requests = {}, {}
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def get_next_response(self, request_text):
        names = re.findall("|".join(map(re.escape, self.scripts)), request_text) if self.scripts else []
        if not names:
            return "Noted."
        self.last_requests[names[-1]] = request_text
        responses = self.scripts[names[-1]]
        return responses.pop(0) if responses else "Done."

    def handle_error(self, request, client_address):
        pass  # An interrupted agent closes the connection.
