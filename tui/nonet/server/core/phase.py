"""The phases of a pane's life cycle."""

from enum import StrEnum

from nonet.model.session import PaneRecord


class PanePhase(StrEnum):
    """What nonet is doing with a pane. `AgentState` is what the pane's program is doing."""

    CLONING = "cloning"
    QUEUED = "queued"
    """It waits in the backlog."""
    SETTING_UP = "setting_up"
    """`setup` runs, or waits for a free slot or for the user."""
    LAUNCHING = "launching"
    RUNNING = "running"
    EXITED = "exited"
    """The program ended by itself, or failed to start."""
    STOPPED = "stopped"
    """nonet ended the program, and starts it again when an app attaches."""
    STOPPING = "stopping"
    RESTARTING = "restarting"
    REMOVING = "removing"
    REMOVED = "removed"

    @property
    def is_starting(self) -> bool:
        """Whether a task is performing the steps that precede the program's start."""
        return self in (PanePhase.CLONING, PanePhase.QUEUED, PanePhase.SETTING_UP, PanePhase.LAUNCHING)

    @property
    def is_terminating(self) -> bool:
        """Whether nonet is ending the program, so that its exit is not the pane's final state."""
        return self in (PanePhase.STOPPING, PanePhase.RESTARTING, PanePhase.REMOVING)

    @property
    def is_transient(self) -> bool:
        """Whether the phase ends soon and without the user, so that a command should wait for its end."""
        return self in (PanePhase.CLONING, PanePhase.LAUNCHING) or self.is_terminating


def compute_phase(record: PaneRecord, *, has_process: bool) -> PanePhase:
    """Return the phase of a pane with no operation in progress, such as one that was just loaded."""
    if has_process:
        return PanePhase.RUNNING
    return PanePhase.STOPPED if record.exit_code is None else PanePhase.EXITED
