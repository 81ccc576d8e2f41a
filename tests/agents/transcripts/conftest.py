import pytest

from tests.support.transcripts import ClaudeTranscript, TranscriptIndex


@pytest.fixture
def index(tmp_path):
    return TranscriptIndex(tmp_path / "pane")


@pytest.fixture
def transcript(home):
    return ClaudeTranscript(home / ".claude/projects/-shop/one.jsonl")
