"""The entry points of a merge: its defaults, its snapshot, and the merge of one pane or of a batch."""

lazy from collections.abc import Mapping, Sequence

from nonet.clones.repair import repair_clone, take_snapshot_with_repair
from nonet.clones.untrusted_code import list_unapproved_code
from nonet.config.project import is_trusted, load_project
from nonet.forge.records import get_commit_prompt, load_record
from nonet.git.clone import get_pane_branch_name
from nonet.git.command import run_git
from nonet.git.commits import (
    build_squash_message,
    list_new_commits,
)
from nonet.git.live_objects import take_pinned_snapshot
from nonet.git.merge_preview import compute_merge_preview
from nonet.git.repository import (
    Branch,
    check_source_exists,
    find_ref,
    resolve_target,
)
from nonet.git.scratch_repository import ScratchRepository
from nonet.git.snapshot import take_snapshot
from nonet.merge.batch import run_batch
from nonet.merge.pane_merge import PaneMerge
from nonet.model.clone import Clone, Snapshot
from nonet.model.merge import (
    BatchItem,
    MergeAttempt,
    MergeDefaults,
    MergeInput,
    MergeMode,
    MergeOptions,
)
from nonet.util.errors import PreconditionError


def check_has_own_clone(clone: Clone, verb: str) -> None:
    """Raise if `clone` is the source itself, or its source is missing. `verb` names the operation."""
    if clone.here:
        raise PreconditionError(
            f"This pane works in your own repository, so there is nothing to {verb}.",
            hint="Use git there.",
            code="here_pane",
        )
    check_source_exists(clone.source)


def get_default_mode(clone: Clone) -> MergeMode:
    """Return `PR` while `clone` has an open pull request, or else the mode that its project selects."""
    if load_record(clone).is_open:
        return MergeMode.PR
    mode = MergeMode(load_project(clone.source).land)
    if mode is MergeMode.MERGE and resolve_target(clone).remote:
        return MergeMode.PR
    return mode


def get_merge_defaults(merge_input: MergeInput, snapshot: Snapshot | None) -> MergeDefaults:
    """Return the initial values of the merge dialog for `snapshot`, or by default for a new one."""
    clone = merge_input.clone
    check_has_own_clone(clone, "merge")
    project, target = load_project(clone.source), resolve_target(clone)
    repository = ScratchRepository(clone)
    record, head = load_record(clone), (snapshot or take_snapshot(clone.as_live())).head
    branch = find_ref(clone.source, f"refs/heads/{record.branch}") if record.is_open else None
    commits = list_new_commits(repository, head, (branch or target).tip, target.tip)
    is_available = {
        MergeMode.MERGE: not target.remote,
        MergeMode.BRANCH: True,
        MergeMode.PR: bool(run_git(clone.source, "remote").stdout),
    }
    default_mode = get_default_mode(clone)
    return MergeDefaults(
        message=build_squash_message(commits, get_commit_prompt(clone, merge_input.prompt), merge_input.name),
        commit_count=len(commits),
        mode=default_mode,
        available_modes=[mode for mode in MergeMode if is_available[mode] or mode is default_mode],
        target=target.name,
        branch=get_pane_branch_name(merge_input.name),
        check=project.check_script,
        trusted=is_trusted(clone.source, *project.commands.values()) and not list_unapproved_code(clone),
    )


def find_parent_id(clone: Clone) -> str:
    """Return the id of the pane that must land before `clone`, or an empty string."""
    return compute_merge_preview(clone.as_live(), take_snapshot(clone.as_live())).parent_id


def pin_snapshot(clone: Clone, snapshot: Snapshot | None = None) -> Snapshot:
    """Prepare `clone` for a merge, and return `snapshot`, or by default a new one."""
    check_has_own_clone(clone, "merge")
    if snapshot is None:
        return take_snapshot_with_repair(clone, take_pinned_snapshot)
    repair_clone(clone)
    return snapshot


def merge_clone(
    merge_input: MergeInput,
    options: MergeOptions,
    user_environment: Mapping[str, str],
    remote_base: Branch | None = None,
) -> MergeAttempt:
    """Run one merge attempt, and return its log entry. Unless it is `LANDED`, the source is unchanged.

    `remote_base` is the remote branch that a pull request is for.
    """
    return merge_clones([BatchItem(merge_input, options, user_environment)], remote_base)[0]


def merge_clones(items: Sequence[BatchItem], remote_base: Branch | None = None) -> list[MergeAttempt]:
    """Merge `items`, which have the same source and branch, as one batch. Return the log entry of each."""
    # Taken before waiting for the lock, so that later edits are not merged.
    merges = [
        PaneMerge(item, pin_snapshot(item.merge_input.clone, item.options.snapshot), remote_base)
        for item in items
    ]
    run_batch(merges)
    return [merge.attempt for merge in merges]
