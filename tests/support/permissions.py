"""Makes file permissions apply to tests that run as root."""

import ctypes
import os
from concurrent.futures import ThreadPoolExecutor

_PR_CAPBSET_DROP = 24
_CAP_DAC_OVERRIDE, _CAP_DAC_READ_SEARCH = 1, 2
_CAPABILITY_VERSION_3 = 0x20080522


def _drop_capabilities():
    """Drop the capabilities that bypass permissions, for this thread and the processes that it starts."""
    if os.geteuid() != 0:
        return
    libc = ctypes.CDLL(None, use_errno=True)
    header, sets = (ctypes.c_uint32 * 2)(_CAPABILITY_VERSION_3, 0), (ctypes.c_uint32 * 6)()
    assert libc.capget(header, sets) == 0
    for capability in (_CAP_DAC_OVERRIDE, _CAP_DAC_READ_SEARCH):
        assert libc.prctl(_PR_CAPBSET_DROP, capability, 0, 0, 0) == 0
        for index in range(3):  # effective, permitted, inheritable
            sets[index] &= ~(1 << capability)
    assert libc.capset(header, sets) == 0


def call_unprivileged(function, *args):
    """Return `function(*args)`, called in a thread to which file permissions apply."""
    with ThreadPoolExecutor(1, initializer=_drop_capabilities) as executor:
        return executor.submit(function, *args).result()
