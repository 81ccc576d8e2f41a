"""The entry point of the `nonet` command."""

import gc
import os

lazy from nonet.cli.main import run_cli


def main() -> None:
    # A command takes about 100 ms. Garbage collection and interpreter finalization would add 20%.
    gc.disable()
    os._exit(run_cli())


if __name__ == "__main__":
    main()
