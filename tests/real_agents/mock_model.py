"""A mock model server that speaks the streaming APIs of Anthropic, OpenAI and Gemini.

Its reply depends on the user's last message: `create NAME` runs a command that needs permission, `slowly`
streams for a few seconds, `quote` answers with the text of permission dialogs, and others get one line.
"""

import json
import re
import threading
import time
from collections import Counter, deque
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

QUOTED_DIALOGS = """The dialogs read:

Do you trust the files in this folder?
Allow execution of [touch]?
● 1. Allow once
△ Permission required
Allow once   Allow always   Reject
Do you want to proceed?
❯ 1. Yes
Run shell command? (Y)es/(N)o [Yes]:

That is all."""

# The usage of every response. `output` includes `reasoning`. Only two of the APIs report cache writes.
TOKENS = {"input": 100, "cache_read": 1000, "cache_write": 200, "output": 50, "reasoning": 10}


@dataclass
class Reply:
    words: list[str]
    command: str = ""
    delay_seconds: float = 0.02
    tool_call: tuple[str, str] | None = None  # any tool's name, and its input as JSON

    def stream_words(self):
        for word in self.words:
            time.sleep(self.delay_seconds)
            yield word


def create_reply(user_messages, after_tool):
    if after_tool:
        return Reply(["The file is there."])
    if match := re.search(r"create (\w+\.txt)", user_messages[-1]):
        return Reply([], command=f"echo made > {match[1]}")
    if match := re.search(r"call (\w+) (\{.*\})", user_messages[-1]):
        return Reply([], command=match[2], tool_call=match.groups())
    if "slowly" in user_messages[-1]:
        return Reply([f"Step {number} of {number * 7}. " for number in range(20)], delay_seconds=0.2)
    return Reply([QUOTED_DIALOGS if "quote" in user_messages[-1] else "Noted."])


def extract_text(content):
    return content if isinstance(content, str) else "\n".join(part.get("text", "") for part in content or [])


def extract_user_messages(messages, key="content"):
    return [
        text for message in messages if message.get("role") == "user" and (text := extract_text(message[key]))
    ]


def stream_anthropic_messages(body, get_reply):
    messages = [message for message in body["messages"] if message["role"] != "system"]
    reply = get_reply(extract_user_messages(messages), '"tool_result"' in json.dumps(messages[-1]))
    usage = {
        "input_tokens": TOKENS["input"],
        "cache_read_input_tokens": TOKENS["cache_read"],
        "cache_creation_input_tokens": TOKENS["cache_write"],
        "cache_creation": {
            "ephemeral_5m_input_tokens": TOKENS["cache_write"],
            "ephemeral_1h_input_tokens": 0,
        },
        "output_tokens": TOKENS["output"],
    }
    message = {"id": f"msg_{time.time_ns()}", "role": "assistant", "model": body["model"], "content": []}
    yield {"type": "message_start", "message": message | {"type": "message", "usage": usage}}
    if reply.command:
        name, tool_input = reply.tool_call or ("Bash", json.dumps({"command": reply.command}))
        block = {"type": "tool_use", "id": f"toolu_{time.time_ns()}", "name": name, "input": {}}
        deltas = [{"type": "input_json_delta", "partial_json": tool_input}]
    else:
        block = {"type": "text", "text": ""}
        deltas = ({"type": "text_delta", "text": word} for word in reply.stream_words())
    yield {"type": "content_block_start", "index": 0, "content_block": block}
    for delta in deltas:
        yield {"type": "content_block_delta", "index": 0, "delta": delta}
    yield {"type": "content_block_stop", "index": 0}
    stop = "tool_use" if reply.command else "end_turn"
    yield {"type": "message_delta", "delta": {"stop_reason": stop}, "usage": usage}
    yield {"type": "message_stop"}


def stream_openai_response(body, get_reply):
    reply = get_reply(
        extract_user_messages(body["input"]), body["input"][-1].get("type") == "function_call_output"
    )
    id = str(time.time_ns())
    yield {"type": "response.created", "response": {"id": id}}
    if reply.command:
        arguments = {
            "cmd": reply.command,
            "justification": "Make the file?",
            "sandbox_permissions": "require_escalated",
        }
        name, tool_input = reply.tool_call or ("exec_command", json.dumps(arguments))
        namespace, _, name = name.rpartition(".")
        item = {"type": "function_call", "call_id": id, "name": name, "arguments": tool_input}
        item |= {"namespace": namespace} if namespace else {}
    else:
        content = [{"type": "output_text", "text": "".join(reply.stream_words())}]
        item = {"type": "message", "role": "assistant", "id": id, "content": content}
    yield {"type": "response.output_item.done", "item": item}
    input_tokens = TOKENS["input"] + TOKENS["cache_read"] + TOKENS["cache_write"]
    usage = {
        "input_tokens": input_tokens,
        "input_tokens_details": {
            "cached_tokens": TOKENS["cache_read"],
            "cache_write_tokens": TOKENS["cache_write"],
        },
        "output_tokens": TOKENS["output"],
        "output_tokens_details": {"reasoning_tokens": TOKENS["reasoning"]},
        "total_tokens": input_tokens + TOKENS["output"],
    }
    yield {"type": "response.completed", "response": {"id": id, "usage": usage}}


def stream_gemini_content(body, get_reply):
    reply = get_reply(
        extract_user_messages(body["contents"], "parts"),
        "functionResponse" in body["contents"][-1]["parts"][0],
    )
    for word in reply.stream_words():
        yield {"candidates": [{"content": {"role": "model", "parts": [{"text": word}]}}]}
    name, tool_input = reply.tool_call or ("run_shell_command", json.dumps({"command": reply.command}))
    call = {"functionCall": {"name": name, "args": json.loads(tool_input)}}
    parts = [call if reply.command else {"text": ""}]
    usage = {
        "promptTokenCount": TOKENS["input"] + TOKENS["cache_read"],
        "cachedContentTokenCount": TOKENS["cache_read"],
        "candidatesTokenCount": TOKENS["output"] - TOKENS["reasoning"],
        "thoughtsTokenCount": TOKENS["reasoning"],
        "totalTokenCount": TOKENS["input"] + TOKENS["cache_read"] + TOKENS["output"],
    }
    candidate = {"content": {"role": "model", "parts": parts}, "finishReason": "STOP"}
    yield {"candidates": [candidate], "usageMetadata": usage}


def stream_chat_completion(body, get_reply):
    reply = get_reply(extract_user_messages(body["messages"]), body["messages"][-1]["role"] == "tool")

    def build_chunk(delta, finish=None):
        choice = {"index": 0, "delta": delta, "finish_reason": finish}
        chunk = {"id": "chat", "object": "chat.completion.chunk", "model": body["model"], "choices": [choice]}
        usage = {
            "prompt_tokens": TOKENS["input"] + TOKENS["cache_read"],
            "prompt_tokens_details": {"cached_tokens": TOKENS["cache_read"]},
            "completion_tokens": TOKENS["output"],
            "completion_tokens_details": {"reasoning_tokens": TOKENS["reasoning"]},
            "total_tokens": TOKENS["input"] + TOKENS["cache_read"] + TOKENS["output"],
        }
        return chunk | {"usage": usage} if finish else chunk

    if reply.command and "tools" in body:
        arguments = json.dumps({"command": reply.command, "description": "Make it"})
        function = dict(zip(("name", "arguments"), reply.tool_call or ("bash", arguments), strict=True))
        call = {"index": 0, "id": f"call_{time.time_ns()}", "type": "function", "function": function}
        yield build_chunk({"role": "assistant", "tool_calls": [call]}, "tool_calls")
        return
    if reply.command:  # aider has no tools: it offers to run a shell code block
        reply.words = [f"Run this:\n\n```bash\n{reply.command}\n```\n"]
    for word in reply.stream_words():
        yield build_chunk({"role": "assistant", "content": word})
    yield build_chunk({}, "stop")


APIS = {
    "/v1/messages": stream_anthropic_messages,
    "/responses": stream_openai_response,
    "streamGenerateContent": stream_gemini_content,
    "/completions": stream_chat_completion,
}


class ModelRequestHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        api = next((api for suffix, api in APIS.items() if self.path.split("?")[0].endswith(suffix)), None)
        if api is None:
            self.send_error(404)
            return

        if error := self.server.error:
            self.server.rejected_requests.append(body)
            error.send_response(self)
            return

        def get_reply(user_messages, after_tool):
            if not body.get("tools") and body.get("model") != "aider":
                self.server.response_counts["background"] += 1
                return Reply(["A title"])  # a background request, not a turn
            self.server.response_counts["turn"] += 1
            if body.get("model") == "aider":
                user_messages = [text.split("\n\n# *SEARCH/REPLACE")[0] for text in user_messages]
            user_messages = [
                re.sub(r"\s*</?pasted_content.*>\s*", "\n", text).strip() for text in user_messages
            ]  # from claude
            if not after_tool:
                self.server.turns.append(user_messages)
            script = self.server.script
            return script.popleft() if script else create_reply(user_messages, after_tool)

        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        for event in api(body, get_reply):
            name = f"event: {event['type']}\n" if "type" in event else ""
            self.wfile.write(f"{name}data: {json.dumps(event)}\n\n".encode())

    def log_message(self, *args):
        pass


class MockModel(ThreadingHTTPServer):
    """`turns` has an entry for each turn of any agent: the user's messages in that conversation so far."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), ModelRequestHandler)
        self.turns = []
        self.script = deque()  # The next replies, whatever the messages are.
        self.response_counts = Counter()
        self.error = None  # While this is a `MockError`, it is the response to every request.
        self.rejected_requests = []
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def handle_error(self, request, client_address):
        pass  # An interrupted agent closes the connection.
