"""Commands for a pane's checkpoints."""

import sys
import time

import click

from nonet.cli.options import agent_option, json_option, pane_argument, read_text_argument, session_command
from nonet.cli.output import format_diffstat, print_json, print_table, print_warning
from nonet.cli.requests import send_request
from nonet.model.clone import Checkpoint
from nonet.protocol.checkpoints import ForkPane, ListCheckpoints, ReadCheckpointPatch, ReusePane, RewindPane
from nonet.util.text import escape_control_characters
lazy from nonet.presentation.json_output import build_checkpoint_json

_MAX_PATCH_BYTES = 100 << 20
_PATCH_COLOURS = {b"+": "green", b"-": "red", b"@": "cyan"}

_prompt_option = click.option(
    "-p", "--prompt", "prompt", default="", help="Its first message; - reads standard input."
)


@session_command("checkpoints")
@pane_argument
@json_option
@click.option(
    "--show", "checkpoint_id", metavar="ID", help="Print the patch from the previous one to this one."
)
def list_checkpoints(pane: str, as_json: bool, checkpoint_id: str | None) -> None:
    """List a pane's checkpoints, oldest first.

    One is taken at the end of each turn that changed something, and before each merge, sync, rewind, restart,
    reuse and removal. A removed pane keeps them.
    """
    if checkpoint_id is not None:
        _print_checkpoint_patch(pane, checkpoint_id)
        return
    checkpoints = send_request(ListCheckpoints(pane))
    if as_json:
        print_json(list(map(build_checkpoint_json, checkpoints)))
    else:
        print_table([("ID", "TIME", "REASON", "CHANGES", ""), *map(_format_checkpoint_row, checkpoints)])


def _format_checkpoint_row(checkpoint: Checkpoint) -> tuple[str, ...]:
    return (
        checkpoint.id,
        time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(checkpoint.time)),
        checkpoint.label,
        format_diffstat(checkpoint.files, checkpoint.added, checkpoint.removed) if checkpoint.files else "-",
        escape_control_characters(checkpoint.note[:60]),
    )


def _print_checkpoint_patch(pane: str, checkpoint_id: str) -> None:
    result = send_request(ReadCheckpointPatch(pane, checkpoint_id, _MAX_PATCH_BYTES))
    if sys.stdout.isatty():
        for line in result.patch.splitlines():
            click.secho(escape_control_characters(line.expandtabs(4)), fg=_PATCH_COLOURS.get(line[:1]))
    else:
        sys.stdout.buffer.write(result.patch)
    if result.is_truncated:
        print_warning(
            f"The patch is truncated at {_MAX_PATCH_BYTES >> 20} MiB. Fork the checkpoint to see all of it."
        )


@session_command("rewind")
@pane_argument
@click.argument("checkpoint_id", metavar="ID")
def rewind_pane(pane: str, checkpoint_id: str) -> None:
    """Reset a pane's files to a checkpoint.

    The conversation, the agent's commits and ignored files are unchanged.
    """
    backup = send_request(RewindPane(pane, checkpoint_id))
    click.echo(f"Rewound to checkpoint {checkpoint_id}. To undo that: nonet rewind {pane} {backup.id}")


@session_command("fork")
@pane_argument
@click.argument("name", default="")
@click.option(
    "--from", "checkpoint_id", default="", metavar="ID", help="Copy this checkpoint, not the current files."
)
@agent_option("This agent, not the same one.")
@click.option("--model", "model", default="", metavar="NAME", help="This model, not the same one.")
@click.option("--mode", "mode", default="", metavar="MODE", help="This mode, not the same one.")
@click.option("--conversation", "conversation", is_flag=True, help="Keep the conversation.")
@_prompt_option
def fork_pane(
    pane: str,
    name: str,
    checkpoint_id: str,
    agent: str,
    model: str,
    mode: str,
    conversation: bool,
    prompt: str,
) -> None:
    """Start a new pane with a copy of another's work.

    It has the commits and files. Prints its name. PANE may be in the trash.

    With --conversation and -a, that agent takes over the task: it receives the recent conversation.
    """
    click.echo(
        send_request(
            ForkPane(pane, name, checkpoint_id, agent, read_text_argument(prompt), model, conversation, mode)
        )
    )


@session_command("reuse")
@pane_argument
@click.argument("name", default="")
@_prompt_option
def reuse_pane(pane: str, name: str, prompt: str) -> None:
    """Give a pane its next task, without reinstalling its dependencies.

    Resets the clone to the target, keeps its ignored files, and starts a new conversation. The old work stays
    in a checkpoint.
    """
    backup = send_request(ReusePane(pane, name, read_text_argument(prompt)))
    click.echo(f"{name or pane} was reset. Its old work: nonet fork {name or pane} --from {backup.id}")
