"""The memory that Gemini CLI keeps by a project's path."""

from contextlib import suppress
lazy from collections.abc import Mapping

from msgspec import Struct

from nonet.agents.conversations.locations import claim_gemini_project_directory, get_gemini_directory
from nonet.model.clone import Clone
from nonet.util.untrusted_files import decode_json, read_file_end


class _Registry(Struct):
    projects: dict[str, str] = {}


def link_project_memory(clone: Clone, subdirectory: str, env: Mapping[str, str]) -> None:
    """Give gemini in `clone` the memory of its source, if that has one. It has no option for this."""
    root = get_gemini_directory(env)
    registry = decode_json(read_file_end(root / "projects.json"), _Registry) or _Registry()
    name = registry.projects.get(str(clone.source / subdirectory))
    if name and (memory := root / "tmp" / name / "memory").is_dir():
        with suppress(FileExistsError):
            (claim_gemini_project_directory(root, clone.path / subdirectory) / "memory").symlink_to(memory)
