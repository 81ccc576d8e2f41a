"""`nonet new`."""

from pathlib import Path

import click

from nonet.cli.completion import complete_agents, complete_lanes, complete_panes, complete_presets
from nonet.cli.options import get_session_name, read_text_argument, session_command, set_session_name
from nonet.cli.requests import get_working_directory, send_request
from nonet.config.session_directory import find_enclosing_repository
from nonet.model.pull_request import StartKind, StartPoint
from nonet.model.task import Task
from nonet.protocol.panes import CreatePanes, PaneCloned
from nonet.protocol.wire import Event
from nonet.util import paths, storage
from nonet.util.errors import NotFoundError
from nonet.util.relocation import get_adopted_session_name
from nonet.util.text import escape_control_characters
lazy from nonet.config.task_lists import parse_tasks


class _NewCommand(click.Command):
    """Parses the arguments after `--` as the command to run, so that NAME is optional."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        end = args.index("--") if "--" in args else len(args)
        remaining_args = super().parse_args(ctx, args[:end])
        ctx.params["argv"] = args[end + 1 :]
        return remaining_args

    def collect_usage_pieces(self, ctx: click.Context) -> list[str]:
        return [*super().collect_usage_pieces(ctx), "[-- COMMAND...]"]


def print_cloned_pane(event: Event) -> None:
    if isinstance(event, PaneCloned):
        click.echo(event.name)


def select_default_session(repository: Path) -> None:
    """Use the session of `repository` if none is named and the working directory is in no repository."""
    source = find_enclosing_repository(repository.resolve())
    if source and not (get_session_name() or find_enclosing_repository(get_working_directory())):
        set_session_name(get_adopted_session_name(paths.get_source_label(source)))


@session_command("new", cls=_NewCommand)
@click.argument("name", default="")
@click.option(
    "-a",
    "--agent",
    "agents",
    default="",
    metavar="AGENT[:N],...",
    shell_complete=complete_agents,
    help="The agent, or several.",
)
@click.option("--model", "model", default="", metavar="NAME", help="The model, as the agent names it.")
@click.option("--budget", "budget_usd", type=float, metavar="USD", help="Interrupt each pane at this cost.")
@click.option(
    "--mode", "mode", default="", metavar="MODE", help="One of the agent's modes, such as plan or edit."
)
@click.option("-p", "--prompt", "prompt", default="", help="Its first message; - reads standard input.")
@click.option("--from", "start_revision", metavar="REF", help="Start from this commit, not the target's tip.")
@click.option(
    "--base",
    "base",
    default="",
    metavar="PANE",
    shell_complete=complete_panes,
    help="Start from that pane's unmerged work, as its child.",
)
@click.option(
    "--after",
    "dependencies",
    multiple=True,
    metavar="PANES",
    shell_complete=complete_panes,
    help="Wait until they have landed, then start on the new tip.",
)
@click.option("--issue", "issue", metavar="NUMBER", help="Take the task from this issue, or URL.")
@click.option("--pr", "pull_request", metavar="NUMBER", help="Continue this pull request, or URL.")
@click.option("--branch", "branch", metavar="NAME", help="Continue this local or remote branch.")
@click.option("--trust", "trusts_code", is_flag=True, help="With --pr: let a stranger's code run as you.")
@click.option("--target", "target", metavar="BRANCH", help="Merge into this branch, not the current one.")
@click.option(
    "--dir", "subdirectory", default="", metavar="DIRECTORY", help="Start in this subdirectory of the clone."
)
@click.option(
    "--repo",
    "repositories",
    multiple=True,
    type=Path,
    metavar="PATH",
    help="Clone this repository; may be repeated.",
)
@click.option("--here", "here", is_flag=True, help="Run in the repository itself, with no clone.")
@click.option("--with-changes", "with_changes", is_flag=True, help="Copy your uncommitted changes.")
@click.option(
    "--lane",
    "lane",
    default="",
    metavar="LANE",
    shell_complete=complete_lanes,
    help="Put it in this lane, which may be new.",
)
@click.option(
    "--preset",
    "preset",
    default="",
    metavar="NAME",
    shell_complete=complete_presets,
    help="Build the prompt from this preset.",
)
@click.option(
    "--arg", "arguments", multiple=True, metavar="NAME=VALUE", help="Set a placeholder of the preset."
)
@click.option("--angle", "angles", multiple=True, metavar="TEXT", help="Add this to one attempt's prompt.")
@click.option(
    "--tasks", "tasks_path", type=Path, metavar="FILE", help="A pane for each item of this Markdown list."
)
@click.option("--race", "race", is_flag=True, help="When one attempt passes the check, interrupt the others.")
@click.option(
    "--retry", "max_retries", default=0, metavar="N", help="Send a failing check back, at most N times."
)
@click.option("--sandbox", "sandbox", is_flag=True, help="Confine it to its clone, with bubblewrap.")
def create_panes(
    name: str,
    agents: str,
    model: str,
    mode: str,
    budget_usd: float | None,
    prompt: str,
    start_revision: str | None,
    base: str,
    dependencies: tuple[str, ...],
    issue: str | None,
    pull_request: str | None,
    branch: str | None,
    trusts_code: bool,
    target: str | None,
    subdirectory: str,
    repositories: tuple[Path, ...],
    here: bool,
    with_changes: bool,
    lane: str,
    preset: str,
    arguments: tuple[str, ...],
    angles: tuple[str, ...],
    tasks_path: Path | None,
    race: bool,
    max_retries: int,
    sandbox: bool,
    argv: list[str],
) -> None:
    """Clone the repository and start an agent in the clone.

    Prints each pane's name once its clone exists. Several panes are NAME-1, NAME-2 and so on, and
    NAME is their group.

    \b
      nonet new tax -a claude -p "Add sales tax to the cart"
      nonet new fix -a claude:2,codex:2 --race -p "Fix the flaky test"
      nonet new --issue 12
      nonet new server -- npm run dev
    """
    if repositories:
        select_default_session(repositories[0])
    request = CreatePanes(
        name=name,
        agents=agents,
        model=model,
        mode=mode,
        budget_usd=budget_usd,
        prompt=read_text_argument(prompt),
        command=argv,
        start=start_revision,
        base=base,
        after=",".join(dependencies),
        target=target,
        subdirectory=subdirectory,
        repos=list(repositories),
        here=here,
        with_changes=with_changes,
        lane=lane,
        preset=preset,
        arguments=dict(map(_parse_preset_argument, arguments)),
        angles=list(angles),
        tasks=_read_tasks(tasks_path) if tasks_path else [],
        race=race,
        retry=max_retries,
        sandbox=sandbox,
        start_point=_select_start_point({"issue": issue, "pull_request": pull_request, "branch": branch}),
        trusts_code=trusts_code,
    )
    send_request(request, print_cloned_pane, create=True)


def _select_start_point(references: dict[StartKind, str | None]) -> StartPoint | None:
    starts = [StartPoint(kind, reference) for kind, reference in references.items() if reference is not None]
    if len(starts) > 1:
        raise click.UsageError("--issue, --pr and --branch exclude each other.")
    return next(iter(starts), None)


def _parse_preset_argument(text: str) -> tuple[str, str]:
    name, separator, value = text.partition("=")
    if not separator:
        raise click.BadParameter(
            f'"{escape_control_characters(text)}" is not NAME=VALUE.', param_hint="--arg"
        )
    return name.strip(), value


def _read_tasks(file: Path) -> list[Task]:
    if str(file) == "-":
        return parse_tasks(read_text_argument("-"), "The input")
    if (text := storage.read_text(file)) is None:
        raise NotFoundError(
            f"There is no file {escape_control_characters(str(file))}.",
            hint="Name a Markdown list of tasks.",
            code="file_not_found",
        )
    return parse_tasks(text, escape_control_characters(str(file)))
