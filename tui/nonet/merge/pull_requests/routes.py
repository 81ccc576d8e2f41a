"""Chooses the repository that a pull request is proposed to, and the one that its branch is pushed to."""

from functools import cached_property
from pathlib import Path
from typing import NamedTuple
lazy from collections.abc import Mapping

from nonet.forge.github import GitHub
from nonet.forge.interface import Forge, Repository, RepositoryId
from nonet.forge.urls import parse_remote_url, replace_repository, resolve_ssh_alias
from nonet.git.command import run_git
from nonet.git.repository import Branch
from nonet.merge.remote import find_remote_branch
from nonet.model.pull_request import RemoteBranch
from nonet.util.errors import NotAllowedError, NotFoundError, PreconditionError


class Remote(NamedTuple):
    name: str
    url: str
    """The URL in which `repository` was recognised."""
    repository: RepositoryId


def create_forge(user_environment: Mapping[str, str]) -> Forge:
    return GitHub(user_environment)


class Router:
    """The remotes of `source`, as repositories on a forge."""

    def __init__(self, source: Path, user_environment: Mapping[str, str]) -> None:
        self.forge = create_forge(user_environment)
        self._source, self._environment = source, user_environment
        self._repositories: dict[str, Repository] = {}
        self._known_hosts: dict[str, bool] = {}

    def _read_git(self, *arguments: str) -> str:
        result = run_git(
            self._source, *arguments, user_environment=self._environment, allowed_statuses=(0, 1, 2)
        )
        return result.text

    def _is_known(self, repository: RepositoryId) -> bool:
        if repository.host not in self._known_hosts:
            self._known_hosts[repository.host] = self.forge.is_known_host(repository.host)
        return self._known_hosts[repository.host]

    def _find_remote(self, name: str, *, for_push: bool = False) -> Remote | None:
        """Recognise the URL that git uses, or else the one that `insteadOf` has replaced with a mirror."""
        configured = self._read_git("config", f"remote.{name}.pushurl") if for_push else ""
        urls = (
            self._read_git("remote", "get-url", *["--push"] * for_push, "--", name),
            configured or self._read_git("config", f"remote.{name}.url"),
        )
        for url in dict.fromkeys(urls):
            if (repository := parse_remote_url(url)) and not self._is_known(repository):
                repository = resolve_ssh_alias(url, self._environment)
            if repository and self._is_known(repository):
                return Remote(name, url, repository)
        return None

    @cached_property
    def _remotes(self) -> dict[str, Remote]:
        remotes = map(self._find_remote, self._read_git("remote").split())
        return {remote.name: remote for remote in remotes if remote}

    def get_remote(self, name: str) -> Remote:
        if remote := self._remotes.get(name):
            return remote
        raise PreconditionError(
            f"The remote {name} is on no GitHub host that gh is logged in to.",
            hint="Run `gh auth login --hostname HOST`, or merge with --branch NAME and push that yourself.",
            code="unknown_forge",
        )

    def find_remote_of(self, repository: RepositoryId) -> Remote | None:
        remotes = self._remotes.values()
        return next((remote for remote in remotes if remote.repository.key == repository.key), None) or next(
            (  # The remote's URL may have the name from before a rename.
                remote
                for remote in remotes
                if remote.repository.host == repository.host
                and self.get_repository(remote).id.key == repository.key
            ),
            None,
        )

    def require_remote_of(self, repository: RepositoryId) -> Remote:
        if remote := self.find_remote_of(repository):
            return remote
        raise NotFoundError(
            f"No remote of this repository is {repository.host}/{repository}.",
            hint="Add it with `git remote add`, and check `gh auth status`.",
            code="remote_not_found",
        )

    def get_repository(self, remote: Remote) -> Repository:
        if (key := remote.repository.key) not in self._repositories:
            self._repositories[key] = self.forge.get_repository(remote.repository)
        return self._repositories[key]

    def choose_base_remote(self, target: Branch) -> Remote:
        """Return gh's default remote, or else the remote of `target`, or the one that it is a fork of."""
        tracked = self.get_remote(find_remote_branch(self._source, target).remote)
        for remote in self._remotes.values():
            if self._read_git("config", f"remote.{remote.name}.gh-resolved") == "base":
                return remote
        parent = self.get_repository(tracked).parent if len(self._remotes) > 1 else None
        return (parent and self.find_remote_of(parent)) or tracked

    def choose_head(
        self, target: Branch, base: Remote, name: str, preferred_remote: str = ""
    ) -> tuple[RemoteBranch, Repository]:
        """Return where to push the branch `name`, as `git push` would. Raise if the user can't push there."""
        base_repository = self.get_repository(base)
        remote_name = (
            self._read_git("config", f"branch.{target.name}.pushRemote")
            or self._read_git("config", "remote.pushDefault")
            or preferred_remote
        )
        if not remote_name:
            origin = self._remotes.get("origin")
            is_related = origin and _are_related(self.get_repository(origin), base_repository)
            remote_name = "origin" if is_related else find_remote_branch(self._source, target).remote
        remote = self.get_remote(remote_name)
        push_remote = self._find_remote(remote_name, for_push=True) or remote
        repository = self.get_repository(push_remote)
        _check_can_propose(repository, base_repository, remote_name)
        if push_remote.repository.key == remote.repository.key:
            return RemoteBranch(remote_name, name), repository
        return self.locate_branch(push_remote, repository.id, name), repository

    def locate_branch(self, example: Remote, repository: RepositoryId, name: str) -> RemoteBranch:
        """Return the branch `name` of `repository`. Without a remote for it, imitate the URL of `example`."""
        for remote in self._remotes.values():
            if remote.repository.key == repository.key:
                return RemoteBranch(remote.name, name)
        return RemoteBranch(
            f"nonet-forks/{repository.owner}", name, replace_repository(example.url, repository)
        )


def _are_related(one: Repository, other: Repository) -> bool:
    """Return whether `one` and `other` are the same repository, a fork and its parent, or sibling forks."""
    one_keys, other_keys = ({id.key for id in (each.id, each.parent) if id} for each in (one, other))
    return not one_keys.isdisjoint(other_keys)


def _check_can_propose(head: Repository, base: Repository, remote_name: str) -> None:
    if archived := next((repository for repository in (base, head) if repository.is_archived), None):
        raise PreconditionError(
            f"{archived.id} is archived.",
            hint="Merge with --branch NAME instead.",
            code="repository_archived",
        )
    if not _are_related(head, base):
        raise PreconditionError(
            f"A push goes to {remote_name}, and {head.id} is not a fork of {base.id}.",
            hint="Name your fork's remote: git config remote.pushDefault NAME",
            code="unrelated_fork",
        )
    if not head.can_push:
        raise NotAllowedError(
            f"You can't push to {head.id}, the remote {remote_name}.",
            hint="Fork it with `gh repo fork --remote`, or run: git config remote.pushDefault YOUR-FORK",
            code="no_push_access",
        )
