"""The scripts by which Python and Node.js redirect imports at start-up, and the variables that load them."""

import os
import re
from pathlib import Path
lazy import json

from nonet.isolation.checkouts import resolve_path
from nonet.isolation.generated import create_directory
from nonet.isolation.mapper import PathMapper
from nonet.isolation.overlay import get_redirect_script
from nonet.isolation.python_environment import read_text_or_empty
from nonet.util.storage import write_atomically

_NODE_SCRIPT = "require_redirect.cjs"
_NODE_OPTION = re.compile(rf'--require "(?:[^"\\]|\\.)*/{_NODE_SCRIPT}" ?')


def _format_redirect_script(mapper: PathMapper) -> str:
    checkouts = mapper.checkouts
    roots = (str(root) for root in checkouts.roots if not checkouts.contains_home(root))
    rules: dict[str, str | None] = dict.fromkeys(roots, str(checkouts.clone_path))
    exempt_paths = {*map(resolve_path, (checkouts.clone_path, mapper.directory, *mapper.dependencies))}
    rules |= dict.fromkeys(sorted(map(str, exempt_paths.difference(checkouts.roots))))
    rules |= {str(copy): str(module) for copy, module in mapper.copied_modules.items()}
    return f"{Path(__file__).with_name('import_redirect.py').read_text()}\n\ninstall_finder({rules!a})\n"


def update_overlay_scripts(mapper: PathMapper) -> None:
    code = _format_redirect_script(mapper) if mapper.overlays else ""
    for file in map(get_redirect_script, mapper.overlays.values()):
        if read_text_or_empty(file) != code:
            write_atomically(file, code.encode())


def extend_python_path(mapper: PathMapper, python_path: str) -> str:
    """Return `python_path` with the redirect, for interpreters that only a shebang or a Makefile names."""
    interpreters = {
        str(resolve_path(environment.prefix)): str(overlay / "bin/python")
        for environment, overlay in mapper.overlays.items()
    }
    code = f"{_format_redirect_script(mapper)}redirect_pip({interpreters!a})\nrun_shadowed_sitecustomize()\n"
    script = _create_script(mapper, "sitecustomize.py", code)
    return os.pathsep.join(filter(None, [str(script.parent), python_path]))


def extend_node_options(mapper: PathMapper, node_options: str) -> str:
    """Return `node_options` with the redirect for the linked packages."""
    packages = sorted(mapper.linked_packages)
    replacements = {str(package.path): str(mapper.checkouts.get_counterpart(package)) for package in packages}
    template = Path(__file__).with_name(_NODE_SCRIPT).read_text()
    script = _create_script(mapper, _NODE_SCRIPT, f"{template}installRedirect({json.dumps(replacements)});\n")
    return f"--require {json.dumps(str(script), ensure_ascii=False)} {node_options}".rstrip()


def remove_node_redirect(node_options: str) -> str:
    """Return `node_options` without the redirect of the pane that it was inherited from."""
    return _NODE_OPTION.sub("", node_options)


def _create_script(mapper: PathMapper, name: str, code: str) -> Path:
    def write_script(directory: Path, _: Path) -> None:
        (directory / name).write_text(code)

    return create_directory(mapper.directory, "startup", code, write_script) / name
