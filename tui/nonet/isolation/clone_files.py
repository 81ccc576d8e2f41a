"""Redirects the untracked files of a clone that `copy` or `setup` left pointing at another checkout."""

import os
import re
from pathlib import Path
lazy from collections.abc import Callable

from nonet.git.command import run_git
from nonet.isolation.checkouts import resolve_path
from nonet.isolation.generated import write_links
from nonet.isolation.mapper import NODE_MODULES, PathMapper, list_node_entries
from nonet.isolation.overlay import replace_interpreter
from nonet.isolation.python_environment import (
    VENV_CONFIG,
    list_path_files,
    read_text_or_empty,
    read_virtual_environment,
)
from nonet.util.errors import PreconditionError
from nonet.util.text import escape_control_characters

_DOTENV_NAME = re.compile(r"\.env(\..+|rc)?|.+\.env")
_MAX_REWRITTEN_BYTES = 1 << 20


def redirect_untracked_files(mapper: PathMapper, source: Path) -> None:
    root = mapper.checkouts.clone_path
    untracked = run_git(root, "ls-files", "-z", "--others", "--directory", allowed_statuses=(0, 128)).fields
    pending = [root / os.fsdecode(name) for name in untracked]
    while pending:
        path = pending.pop()
        if path.is_symlink():
            _redirect_link(mapper, path, source / path.relative_to(root))
        elif path.name == NODE_MODULES:
            pending += filter(Path.is_symlink, list_node_entries(path))
        elif os.path.isfile(path / VENV_CONFIG):
            pending += _relocate_virtual_environment(mapper, path, source / path.relative_to(root))
        elif os.path.isdir(path) and path.name != ".git" and os.access(path, os.R_OK | os.X_OK):
            pending += (Path(entry.path) for entry in os.scandir(path) if _may_need_redirect(entry))
        elif _DOTENV_NAME.fullmatch(path.name):
            _rewrite_text(path, mapper.map_text)


def _may_need_redirect(entry: os.DirEntry[str]) -> bool:
    return entry.is_symlink() or entry.is_dir() or bool(_DOTENV_NAME.fullmatch(entry.name))


def _redirect_link(mapper: PathMapper, link: Path, original: Path) -> None:
    """Point `link` at the clone's own files. `original` is the same path in the source."""
    root, target = mapper.checkouts.clone_path, resolve_path(link)
    if target.is_relative_to(root):
        return
    if not target.exists() and original.is_symlink() and original.readlink() == link.readlink():
        target = resolve_path(original)  # relative, to something beside the source
    if link.name == target.name == NODE_MODULES and mapper.checkouts.locate_resolved(target):
        link.unlink()  # through it, an install would change the user's packages
        write_links(link, mapper.map_node_entries(target))
        return
    # A link to a dependency keeps its target: the clone's counterpart may be this very link.
    mapped = mapper.list_candidates(target)[-1]
    if mapped not in (resolve_path(link), link):
        link.unlink()
        link.symlink_to(os.path.relpath(mapped, link.parent) if mapped.is_relative_to(root) else mapped)


def _relocate_virtual_environment(mapper: PathMapper, prefix: Path, original: Path) -> list[Path]:
    """Make the environment at `prefix` self-contained if it is a copy of `original`. Return its symlinks."""
    environment = read_virtual_environment(prefix)
    if not environment or (prefix / "bin").is_symlink():
        return []
    sites = [site for site in environment.site_directories if site.is_relative_to(prefix)]
    old_prefixes = re.compile("|".join(re.escape(str(path)) for path in (original, resolve_path(original))))

    def relocate_script(text: str) -> str:
        if not old_prefixes.search(text):
            return text
        script = replace_interpreter(os.fsencode(text), prefix / "bin/python")
        return os.fsdecode(script) if script else old_prefixes.sub(lambda _: str(prefix), text)

    def relocate_paths(text: str) -> str:
        return "\n".join(
            line if "/build/__editable__." in line else mapper.map_text(line) for line in text.split("\n")
        )

    for script in (prefix / "bin").iterdir():
        _rewrite_text(script, relocate_script)
    mapper.inspect_environment(environment)
    for site in sites:
        for file in list_path_files(site):
            if _rewrite_text(file, relocate_paths):
                os.utime(file)  # invalidates a finder's bytecode
    return [path for site in sites for path in site.iterdir() if path.is_symlink()]


def _rewrite_text(file: Path, convert: Callable[[str], str]) -> bool:
    """Return whether `convert` changed `file`, which keeps its mode and mtime."""
    if file.is_symlink() or (status := file.stat()).st_size > _MAX_REWRITTEN_BYTES:
        return False
    text = read_text_or_empty(file)
    if "\0" in text or (converted := convert(text)) == text:
        return False
    file.unlink()  # it may be a hard link into an installer's cache
    file.write_bytes(os.fsencode(converted))
    file.chmod(status.st_mode)
    os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))
    return True


def check_no_tracked_link_to_checkout(mapper: PathMapper, staged_files: bytes) -> None:
    """Raise for a committed symlink into another checkout. `staged_files` is from `ls-files -z --stage`."""
    checkouts = mapper.checkouts
    for name in re.findall(rb"\x00120000 \w+ \d\t([^\0]+)", b"\0" + staged_files):
        location = checkouts.locate_resolved(resolve_path(checkouts.clone_path / os.fsdecode(name)))
        if location and not checkouts.is_dependency(location):
            link, target = escape_control_characters(name), escape_control_characters(str(location.path))
            raise PreconditionError(
                f"The symlink {link} leads to {target}, so the check would not run on the merge result.",
                hint="Make the link relative.",
                code="symlink_to_checkout",
            )
