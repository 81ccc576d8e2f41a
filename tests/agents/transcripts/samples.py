"""Transcripts from the real agents' trials, without their system prompts and with neutral paths."""

import json
import re
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

SAMPLES_DIRECTORY = Path(__file__).with_name("samples")
CLONE_PATH = "/shop"

_PATTERNS = {
    "claude": ".claude/projects/**/*.jsonl",
    "codex": ".codex/sessions/**/*.jsonl",
    "gemini": ".gemini/tmp/*/chats/**/*.jsonl",
}
_OPENCODE_DATABASE = ".local/share/opencode/opencode.db"
_OPENCODE_COLUMNS = {
    "session": "id, parent_id, directory, title, time_created, time_updated",
    "message": "id, session_id, time_created, time_updated, data",
    "part": "id, message_id, session_id, time_created, time_updated, data",
}
# These hold the vendors' prompts and tool descriptions, and nothing that nonet reads.
_OMITTED_TYPES = re.compile("attachment|api-request.*|response_item|world_state|turn_context")
_OMITTED_KEYS = {
    "base_instructions",
    "thread_settings",
    "description",
    "rendered",
    "outputFile",
    "replacement_history",
}
_GENERATED_TEXT = re.compile(
    r"(<session_context>|<task-notification>|<local-command-caveat>|Async agent|You have ).*", re.DOTALL
)


def _reduce_value(value):
    if isinstance(value, dict):
        return {key: _reduce_value(item) for key, item in value.items() if key not in _OMITTED_KEYS}
    if isinstance(value, list):
        return list(map(_reduce_value, value))
    return match[1] if isinstance(value, str) and (match := _GENERATED_TEXT.match(value)) else value


def save_sample(agent, home, clone):
    def write_text(name, text):
        for path, replacement in ((clone.path, CLONE_PATH), (home, "/home"), (home.parent, "/trial")):
            text = text.replace(str(path), replacement).replace(re.sub(r"\W|_", "-", str(path)), "-shop")
        (target := directory / name).parent.mkdir(parents=True, exist_ok=True)
        target.write_text(text)

    shutil.rmtree(directory := SAMPLES_DIRECTORY / agent, ignore_errors=True)
    if agent == "aider":
        for path in (clone.state_directory / "agent").glob("aider-*"):
            write_text(path.name, path.read_text())
    elif agent == "opencode":
        with closing(sqlite3.connect(home / _OPENCODE_DATABASE)) as database:
            tables = {
                name: database.execute(f"SELECT {columns} FROM {name}").fetchall()
                for name, columns in _OPENCODE_COLUMNS.items()
            }
        write_text("tables.json", json.dumps(tables, indent=0))
    else:
        for path in home.glob(_PATTERNS[agent]):
            records = map(json.loads, path.read_text().splitlines())
            kept = (
                _reduce_value(record)
                for record in records
                if not _OMITTED_TYPES.fullmatch(record.get("type", ""))
            )
            name = re.sub(r"(projects|tmp)/[^/]+", r"\1/shop", str(path.relative_to(home)).removeprefix("."))
            write_text(name, "".join(f"{json.dumps(record, separators=(',', ':'))}\n" for record in kept))


def install_sample(agent, home, agent_directory):
    """Copy the sample of `agent` to where it stores conversations. Return their ids, oldest first."""
    directory = SAMPLES_DIRECTORY / agent
    if agent == "aider":
        shutil.copytree(directory, agent_directory, dirs_exist_ok=True)
        return [path.stem.removeprefix("aider-") for path in directory.glob("*.md")]
    if agent == "opencode":
        tables = json.loads((directory / "tables.json").read_text())
        (home / _OPENCODE_DATABASE).parent.mkdir(parents=True)
        with closing(sqlite3.connect(home / _OPENCODE_DATABASE)) as database, database:
            for name, columns in _OPENCODE_COLUMNS.items():
                database.execute(f"CREATE TABLE {name} ({columns})")
                database.executemany(
                    f"INSERT INTO {name} VALUES ({re.sub(r'\w+', '?', columns)})", tables[name]
                )
        return [row[0] for row in sorted(tables["session"], key=lambda row: row[4]) if not row[1]]
    shutil.copytree(directory / agent, home / f".{agent}", dirs_exist_ok=True)
    texts = [path.read_text() for path in home.glob(_PATTERNS[agent])]
    main_texts = [
        text for text in texts if not re.search(r'"isSidechain":true|"subagent"', text.split("\n")[0])
    ]
    main_texts.sort(key=lambda text: re.search(r'"timestamp":"([^"]+)', text)[1])
    return list(dict.fromkeys(re.search(r'"session_?[iI]d":"([^"]+)', text)[1] for text in main_texts))
