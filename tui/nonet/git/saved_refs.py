"""Maps a clone's branches, tags, stashes and HEAD to refs of the checkpoint store, and restores them."""

from pathlib import Path

from nonet.git.command import run_git
from nonet.git.object_transfer import copy_objects
from nonet.git.repository import has_ancestor, update_refs
from nonet.git.stashes import list_stashes
from nonet.model.clone import Clone

_READ_HEAD = ("rev-parse", "HEAD", "--symbolic-full-name", "HEAD")
_REF_GROUPS = ("heads/", "tags/", "stashes/", "current/")
"""`current/` has one ref: `HEAD` if that was detached, else the checked-out branch as `refs/heads/NAME`."""


def list_refs_to_save(clone: Clone) -> dict[str, str]:
    """Return the object id of each ref to save, by its name below the clone's prefix in the store."""
    source_tags = _read_refs(clone.source, "refs/", "refs/tags") if (clone.source / ".git").exists() else {}
    refs = dict(_read_refs(clone.path, "refs/", "refs/heads", "refs/tags").items() - source_tags.items())
    refs |= {f"stashes/{index}": stash.commit for index, stash in enumerate(list_stashes(clone))}
    head = run_git(clone.path, *_READ_HEAD, allowed_statuses=(0, 128))
    if head.status == 0:
        commit, name = head.text.split("\n")
        refs[f"current/{name}"] = commit
    return refs


def retire_saved_refs(store: Path, clone: Clone) -> None:
    """Rename the refs of an earlier save, so that they are not restored again but lose no commit."""
    prefix, saved = get_ref_prefix(clone), _read_saved_refs(store, clone)
    commands = [f"update {prefix}retired/{object_id} {object_id}" for object_id in set(saved.values())]
    update_refs(store, [*commands, *(f"delete {prefix}{name}" for name in saved)])


def restore_saved_refs(store: Path, clone: Clone, repository: Path) -> None:
    """Create the saved refs of `clone` in `repository`, a new clone whose HEAD is the last checkpoint's."""
    saved = _read_saved_refs(store, clone) if store.exists() else {}
    if not saved:
        return
    copy_objects(repository / ".git", store, saved.values())
    head, new_branch = run_git(repository, *_READ_HEAD).text.split("\n")
    refs = {f"refs/{name}": saved[name] for name in saved if name.startswith(("heads/", "tags/"))}
    # If the agent has committed since the save, the checkpoint's commit stays on the new branch.
    current_names = (name for name in saved if name.startswith("current/") and saved[name] == head)
    current = next(current_names, new_branch).removeprefix("current/")
    target_ref = f"refs/heads/{clone.target}"
    if target_ref in refs and has_ancestor(repository, target_ref, refs[target_ref]):
        del refs[target_ref]  # the new clone has a later commit of the target
    if current == "HEAD":
        run_git(repository, "update-ref", "--no-deref", "HEAD", head)
    else:
        run_git(repository, "symbolic-ref", "HEAD", current)
        refs[current] = head
    if new_branch not in refs:
        run_git(repository, "update-ref", "-d", new_branch)
    update_refs(repository, [f"update {name} {object_id}" for name, object_id in refs.items()])
    stashes = {
        int(name.removeprefix("stashes/")): saved[name] for name in saved if name.startswith("stashes/")
    }
    for _, commit in sorted(stashes.items(), reverse=True):
        message = run_git(repository, "rev-list", "-1", "--no-commit-header", "--format=%s", commit).text
        run_git(repository, "update-ref", "--create-reflog", "-m", message or "stash", "refs/stash", commit)


def get_ref_prefix(clone: Clone) -> str:
    """Return the prefix of the refs of `clone` in the checkpoint store."""
    return f"refs/nonet/{clone.id}/"


def _read_saved_refs(store: Path, clone: Clone) -> dict[str, str]:
    prefix = get_ref_prefix(clone)
    return _read_refs(store, prefix, *(prefix + group for group in _REF_GROUPS))


def _read_refs(repository: Path, prefix: str, *patterns: str) -> dict[str, str]:
    """Return the object id of each ref that matches `patterns`, by its name without `prefix`."""
    listing = run_git(repository, "for-each-ref", "--format=%(objectname) %(refname)", *patterns).text
    rows = (line.partition(" ") for line in listing.split("\n") if line)
    return {name.removeprefix(prefix): object_id for object_id, _, name in rows}
