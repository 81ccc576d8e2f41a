"""Makes Python import a clone's modules in place of those of another checkout, however they are installed.

The user's interpreter runs a copy of this file at start-up, so it is written for Python 3.6 and later, and
imports only modules that are loaded by then.
"""

# ruff: noqa: UP037

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType


class NonetRedirectingFinder:
    """`rules` maps a directory or module to its replacement, or to None to keep it. The longest key wins."""

    def __init__(self, rules: "dict[str, str | None]") -> None:
        self._rules = rules
        self._resolved_directories: dict[str, str] = {}
        self._search_path: list[str] = []

    def redirect_path(self, path: str) -> "str | None":
        """Return the replacement for the resolved `path`, or None if it has none."""
        prefix = path
        while prefix and prefix not in self._rules:
            prefix, _, name = prefix.rpartition("/")
            if name in ("site-packages", "node_modules", ".git"):
                return None
        replacement = self._rules.get(prefix)
        return replacement and replacement + path[len(prefix) :]

    def redirect_search_path(self) -> None:
        if sys.path != self._search_path:
            sys.path[:] = self._search_path = [self._redirect_directory(entry) for entry in sys.path]

    def _redirect_directory(self, entry: str) -> str:
        # The link tree of a strict editable install is in no clone. Its files are redirected one by one.
        if not isinstance(entry, str) or not os.path.isabs(entry) or "__editable__." in entry:
            return entry
        resolved = os.path.realpath(entry)  # in a sandbox, the source's directory is a link to the clone's
        return self.redirect_path(resolved) or (resolved if self.redirect_path(entry) else entry)

    def _resolve_file(self, file: str) -> str:
        if os.path.islink(file):
            return os.path.realpath(file)
        directory, name = os.path.split(file)
        if directory not in self._resolved_directories:
            self._resolved_directories[directory] = os.path.realpath(directory)
        return os.path.join(self._resolved_directories[directory], name)

    def find_spec(
        self, name: str, path: "Sequence[str] | None" = None, target: "ModuleType | None" = None
    ) -> "ModuleSpec | None":
        self.redirect_search_path()
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            spec = finder.find_spec(name, path, target) if hasattr(finder, "find_spec") else None
            if spec:
                return self._redirect_spec(spec)
        return None

    def _redirect_spec(self, spec: "ModuleSpec") -> "ModuleSpec | None":
        if not spec.origin or not spec.has_location:
            directories = list(spec.submodule_search_locations or ())  # of a namespace package
            redirected = [self._redirect_directory(directory) for directory in directories]
            if redirected != directories:
                spec.submodule_search_locations = redirected
            return spec
        file = self.redirect_path(self._resolve_file(spec.origin))
        if not file:
            return spec
        if not os.path.exists(file):
            raise ModuleNotFoundError(
                f"No module named {spec.name!r}: {spec.origin} is from another checkout, and this clone has "
                f"no {file}. If a build makes it, install the project with `setup` in .nonet.toml.",
                name=spec.name,
            )
        return sys.modules["_frozen_importlib_external"].spec_from_file_location(spec.name, file)  # type: ignore[no-any-return]


def install_finder(rules: "dict[str, str | None]") -> None:
    # The interpreter may be installed inside a checkout, as conda and pixi do it.
    finder = NonetRedirectingFinder({os.path.realpath(os.path.dirname(os.__file__)): None, **rules})
    others = [other for other in sys.meta_path if type(other).__name__ != type(finder).__name__]
    sys.meta_path[:] = [finder, *others]
    finder.redirect_search_path()


class NonetPipFinder:
    """Restarts pip with `interpreter`. It sees the import of pip's command line, and finds no module."""

    def __init__(self, interpreter: str) -> None:
        self._interpreter = interpreter

    def find_spec(self, name: str, *_: object) -> None:
        if name == "pip._internal.cli.main":
            os.execv(self._interpreter, [self._interpreter, "-m", "pip", *sys.argv[1:]])


def redirect_pip(interpreters: "dict[str, str]") -> None:
    """Run pip in an overlay, by prefix in `interpreters`, if a shell has activated the user's environment."""
    interpreter = interpreters.get(os.path.realpath(sys.prefix))
    if interpreter:
        sys.meta_path.insert(0, NonetPipFinder(interpreter))


def run_shadowed_sitecustomize() -> None:
    """Run the `sitecustomize` that this copy hides by being first in PYTHONPATH."""
    from importlib.machinery import PathFinder

    directory = os.path.dirname(__file__)
    later_entries = sys.path[sys.path.index(directory) + 1 :] if directory in sys.path else []
    spec = PathFinder.find_spec("sitecustomize", later_entries)
    if spec and spec.loader:
        from importlib.util import module_from_spec

        sys.modules["sitecustomize"] = module = module_from_spec(spec)
        spec.loader.exec_module(module)
