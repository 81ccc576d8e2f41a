"""Writes transcripts in Claude Code's format, for scripted agents and for the index."""

import json
import time
import uuid
from datetime import UTC, datetime
from pathlib import Path

from nonet.agents.conversations.store import Conversation
from nonet.agents.transcripts.indexer import RunningAgent, TranscriptSource, update_index
from nonet.agents.transcripts.queries import read_page
from nonet.agents.transcripts.recorder import PaneScope
from nonet.config.profiles import Profile
from nonet.protocol.agents import ExplainState
from nonet.protocol.panes import CreatePanes
from nonet.util import paths

MODEL = "claude-haiku-4-5"
USAGE = {"input_tokens": 100, "cache_read_input_tokens": 1000, "cache_creation_input_tokens": 200}
RESPONSE_COST_USD = 0.0007


class ClaudeTranscript:
    def __init__(self, path):
        self.path, self.time = Path(path), None
        self.path.parent.mkdir(parents=True, exist_ok=True)

    def append_record(self, kind, **fields):
        timestamp = datetime.fromtimestamp(self.time or time.time(), UTC).isoformat()
        record = {"type": kind, "uuid": str(uuid.uuid4()), "timestamp": timestamp, **fields}
        with self.path.open("a") as file:
            print(json.dumps(record, separators=(",", ":")), file=file)

    def add_prompt(self, text):
        self.append_record("user", message={"role": "user", "content": text}, origin={"kind": "human"})

    def add_response(self, block, stop_reason, model=MODEL):
        message = {
            "id": f"msg_{uuid.uuid4()}",
            "model": model,
            "content": [block],
            "stop_reason": stop_reason,
        }
        self.append_record("assistant", message=message | {"usage": USAGE | {"output_tokens": 50}})

    def add_reply(self, text, model=MODEL):
        self.add_response({"type": "text", "text": text}, "end_turn", model)

    def add_tool_call(self, name, arguments, output="", is_error=False):
        id = f"toolu_{uuid.uuid4()}"
        self.add_response({"type": "tool_use", "id": id, "name": name, "input": arguments}, "tool_use")
        result = {"type": "tool_result", "tool_use_id": id, "content": output, "is_error": is_error}
        self.append_record("user", message={"role": "user", "content": [result]})

    def add_command(self, command, output="", exit_code=0):
        output = f"Exit code {exit_code}\n{output}" if exit_code else output
        self.add_tool_call("Bash", {"command": command}, output, is_error=bool(exit_code))

    def add_edit(self, path, old_text, new_text):
        self.add_tool_call("Edit", {"file_path": str(path), "old_string": old_text, "new_string": new_text})

    def add_turn(self, prompt, reply):
        self.add_prompt(prompt)
        self.add_reply(reply)


def start_recording_agent(agents, name, **options):
    """Start a scripted agent, and return the transcript that nonet reads for it."""
    config_path = paths.get_config_path()
    if "fork_format" not in (config := config_path.read_text()):
        config_path.write_text(
            config.replace("[agents.scripted]", '[agents.scripted]\nfork_format = "claude"')
        )
    agents.nonet.send_request(CreatePanes(name, **options))
    agents.wait_for_state(name, "idle")
    conversation_id = agents.nonet.send_request(ExplainState(name)).conversation
    return ClaudeTranscript(agents.home / f".claude/projects/scripted/{conversation_id}.jsonl")


class TranscriptIndex:
    """A pane's index, updated in this process."""

    def __init__(self, state_directory, transcript_format="claude", directory="/shop", start_time=0):
        self.state_directory, self.format = state_directory, transcript_format
        self.agent_directory = state_directory / "agent"
        self.agent_directory.mkdir(parents=True)
        self.scope = PaneScope(Path(directory), Path(directory), start_time)

    def update(self, conversation_id="one", *, home=None, use_prices=False, task_time=0, turn_time=0):
        profile = Profile("agent", ["agent"], fork_format=self.format)
        env = {"HOME": str(home or Path.home())}
        agent = RunningAgent(profile, env, Conversation(conversation_id, turn_time), True, None)
        source = TranscriptSource(self.state_directory, self.agent_directory, self.scope, task_time, agent)
        return update_index(source, price_limit=100 * use_prices).summary

    def list_entries(self):
        return read_page(self.state_directory, 0, 10_000).entries
