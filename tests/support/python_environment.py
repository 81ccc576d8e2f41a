"""A user's virtual environment, with a project installed in it as the usual tools do it."""

import json
import os
import sys
import venv
from pathlib import Path

LIBRARY_NAME = f"python{sys.version_info.major}.{sys.version_info.minor}"
PROJECT_FILES = {
    ".gitignore": ".venv\nbuild\n__pycache__\n*.egg-info\n_version.py\n",
    "src/shop/__init__.py": "",
    "src/shop/price.py": "import dependency\nORIGIN = 'source'\n",
}
PANE_FILES = {"src/shop/price.py": "import dependency\nORIGIN = 'pane'\n"}
ASSERT_PANE_CODE = "import shop.price; assert shop.price.ORIGIN == 'pane'"
FINDER = """
import sys
from importlib.util import spec_from_file_location
MAPPING = {'shop': %r}
class Finder:
    def find_spec(name, path=None, target=None):
        return spec_from_file_location(name, MAPPING[name] + '/__init__.py') if name in MAPPING else None
def install(): sys.meta_path.append(Finder)
"""


class VirtualEnvironment:
    def __init__(self, prefix):
        venv.create(prefix, symlinks=True)
        self.prefix, self.site_directory = prefix, prefix / "lib" / LIBRARY_NAME / "site-packages"
        (self.site_directory / "dependency.py").touch()

    def activate(self):
        os.environ.update(VIRTUAL_ENV=str(self.prefix), PATH=f"{self.prefix}/bin:{os.environ['PATH']}")

    def write_script(self, name, code, options=""):
        (script := self.prefix / "bin" / name).write_text(f"#!{self.prefix}/bin/python{options}\n{code}\n")
        script.chmod(0o755)
        return script

    def read_files(self):
        files = (path for path in self.prefix.rglob("*") if "__pycache__" not in path.parts)
        return {path: path.read_bytes() for path in files if path.is_file() and not path.is_symlink()}


def install_path_file(site_directory, project):
    (site_directory / "_shop.pth").write_text(f"{project}/src\n")


def install_finder(site_directory, project):
    (site_directory / "__editable___shop_finder.py").write_text(FINDER % f"{project}/src/shop")
    (site_directory / "__editable__.shop.pth").write_text(
        "import __editable___shop_finder; __editable___shop_finder.install()\n"
    )


def install_egg_link(site_directory, project):
    (site_directory / "shop.egg-link").write_text(f"{project}/src\n../")
    (site_directory / "easy-install.pth").write_text(f"{os.path.relpath(project / 'src', site_directory)}\n")


def install_link_tree(site_directory, project):
    (package := project / "build/__editable__.shop-1-py3-none-any/shop").mkdir(parents=True)
    for file in (project / "src/shop").glob("*.py"):
        (package / file.name).symlink_to(file)
    (site_directory / "__editable__.shop.pth").write_text(f"{package.parent}\n")


def install_symlink(site_directory, project):
    (site_directory / "shop").symlink_to(project / "src/shop")


def install_copy(site_directory, project):
    (project / "src/shop").copy_into(site_directory)
    (metadata := site_directory / "shop-1.dist-info").mkdir()
    (metadata / "RECORD").write_text("shop/__init__.py,,\nshop/price.py,,\nshop-1.dist-info/RECORD,,\n")
    (metadata / "direct_url.json").write_text(json.dumps({"url": Path(project).as_uri(), "dir_info": {}}))


INSTALLERS = [
    install_path_file,
    install_finder,
    install_egg_link,
    install_link_tree,
    install_symlink,
    install_copy,
]
