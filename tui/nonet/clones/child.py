"""Creates the clone of a child, which starts from its parent's unmerged work."""

from concurrent.futures import ThreadPoolExecutor

from nonet.clones.create import create_clone
from nonet.git.stack_base import capture_layers, import_base, record_layers
from nonet.model.clone import Clone
from nonet.model.merge import MergeInput


def create_child_clone(clone: Clone, parent: MergeInput, *, allow_push: bool = False) -> list[str]:
    """Create `clone` with the current work of `parent` as its HEAD, and return warnings for the user."""
    with ThreadPoolExecutor(1) as executor:
        layers_future = executor.submit(capture_layers, parent, clone)  # while the clone is being created

        def import_start(staged_clone: Clone) -> str:
            layers = layers_future.result()
            record_layers(clone, layers)
            return import_base(staged_clone, layers[-1].commit, parent.clone)

        return create_clone(clone, import_start=import_start, allow_push=allow_push)
