"""What following pull requests costs, and whether `ls` waits for a forge that doesn't answer."""

import statistics
import time

from benchmarks.isolation import isolate_home, measure_seconds
from nonet.forge.records import save_record
from nonet.model.pull_request import PullRequestRecord
from tests.support.clone_fixture import CloneFixture
from tests.support.forge import open_forge
from tests.support.nonet import NonetDriver
from tests.support.pull_requests import poll_panes
from tests.support.repository import Repository

ROUNDS = 9


def main() -> None:
    with isolate_home() as home:
        (home / "bin").mkdir(exist_ok=True)
        source = Repository.create(home / "shop", {"a": "1\n"})
        with open_forge(source, home) as forge:
            forge.project.git.run_git("branch", "feature")
            panes = [CloneFixture(source, f"p{number}") for number in range(90)]
            for pane in panes:
                save_record(
                    pane.clone, PullRequestRecord("feature", forge.add_pull_request("feature", "Tax").url)
                )
            poll_panes(*panes)
            for count in (9, 90):
                forge.operations.clear()
                start_seconds = time.thread_time()
                poll_panes(*panes[:count])
                milliseconds = (time.thread_time() - start_seconds) * 1000
                print(f"a poll of {count}: {len(forge.operations)} requests, {milliseconds:.0f} ms of CPU")
            nonet = NonetDriver(source.path)
            nonet.run_command("new", "tax", "--pr", "1", "--", "cat")
            for label in ("answers", "hangs"):
                if label == "hangs":
                    forge.is_responsive.clear()
                    nonet.kill_server()  # The next one polls at once.
                seconds = statistics.median(
                    measure_seconds(lambda: nonet.run_command("ls")) for _ in range(ROUNDS)
                )
                print(f"ls while the forge {label}: {seconds * 1000:.0f} ms")


if __name__ == "__main__":
    main()
