"""The handles that `src/sys/windows/child.rs` passes. Programs that a cell starts get neither them nor their list."""

import os

_HANDLES = [int(number) for number in os.environ.pop("IPYTHON_PROVISIONER_HANDLES").split()]
CONTROL, REPLIES, SNAPSHOTS, CRASH_REPORT, STATUS, INTERRUPT, WAKE_UP = _HANDLES

for _handle in _HANDLES:
    os.set_handle_inheritable(_handle, False)
