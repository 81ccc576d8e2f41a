"""Configures logging to the session's log file, which is the standard error of the server and the worker."""

import os
lazy import logging
lazy from pathlib import Path

_LEVELS = ("debug", "info", "warning")


def get_log_level() -> str:
    """Return the level that `NONET_LOG` names, by default `warning`."""
    level = os.environ.get("NONET_LOG", "").strip().lower()
    return level if level in _LEVELS else "warning"


def configure_logging(process_name: str, path: Path | None = None) -> None:
    """Log to `path`, by default to standard error.

    Libraries stay at `warning`: GitPython's debug lines hold whole environments.
    """
    logging.basicConfig(
        format=f"%(asctime)s %(levelname)s {process_name} %(name)s: %(message)s",
        handlers=[logging.FileHandler(path, delay=True) if path else logging.StreamHandler()],
    )
    logging.getLogger("nonet").setLevel(get_log_level().upper())
