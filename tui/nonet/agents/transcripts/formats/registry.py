"""The transcript formats, by the value of `Profile.transcript_format`."""

from nonet.agents.transcripts.formats.aider import AiderFormat
from nonet.agents.transcripts.formats.base import TranscriptFormat
from nonet.agents.transcripts.formats.claude import ClaudeFormat
from nonet.agents.transcripts.formats.codex import CodexFormat
from nonet.agents.transcripts.formats.copilot import CopilotFormat
from nonet.agents.transcripts.formats.gemini import GeminiFormat
from nonet.agents.transcripts.formats.opencode import OpencodeFormat
from nonet.agents.transcripts.formats.pi import PiFormat

FORMATS: dict[str, TranscriptFormat] = {
    "aider": AiderFormat(),
    "claude": ClaudeFormat(),
    "codex": CodexFormat(),
    "copilot": CopilotFormat(),
    "gemini": GeminiFormat(),
    "opencode": OpencodeFormat(),
    "pi": PiFormat(),
}
