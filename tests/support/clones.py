"""Real clones of a source, for tests that need no server."""

import secrets

from nonet.clones.create import create_clone, plan_clone
from nonet.git.snapshot import get_snapshot_object_directory, take_snapshot
from nonet.util.paths import get_data_directory
from tests.support.repository import Repository


def plan_test_clone(source, name="tax", **options):
    id = secrets.token_hex(3)
    return plan_clone(source.path, name, id, get_data_directory() / "state" / id, **options)


class AgentClone(Repository):
    """A clone, as its agent handles it."""

    def __init__(self, source, name="tax", *, start=None, target=None, here=False, **options):
        self.clone = plan_test_clone(source, name, start=start, target=target, here=here)
        self.warnings = create_clone(self.clone, start=start, **options)
        super().__init__(self.clone.path)

    def read_snapshot_files(self, tree=None):
        """Return the content of each file in `tree`, by default in a new snapshot."""
        store = Repository(get_snapshot_object_directory(self.clone).parent)
        rows = store.run_git("ls-tree", "--full-tree", "-rz", tree or take_snapshot(self.clone).tree).split(
            "\0"
        )[:-1]
        entries = [(row.split("\t", 1)[1], *row.split()[1:3]) for row in rows]
        return {
            path: store.run_git("cat-file", "blob", id) if kind == "blob" else id
            for path, kind, id in entries
        }
