"""Counts what processes hold, from /proc and the cgroup file system."""

from __future__ import annotations

import contextlib
import ctypes
import os
import signal
import time
from pathlib import Path

PR_SET_CHILD_SUBREAPER = 36


def is_root() -> bool:
    return os.geteuid() == 0


def adopt_orphans() -> None:
    """Whatever outlives a killed supervisor then stays among our descendants."""
    if ctypes.CDLL(None, use_errno=True).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) != 0:
        raise OSError(ctypes.get_errno(), "cannot become a subreaper")


def descendants(ancestor: int | None = None) -> list[int]:
    """The living ones, parents first. By default, our own."""
    children: dict[int, list[int]] = {}
    for name in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError):
            state, parent = Path("/proc", name, "stat").read_bytes().rpartition(b")")[2].split()[:2]
            if state != b"Z":
                children.setdefault(int(parent), []).append(int(name))
    found = [ancestor or os.getpid()]
    for pid in found:
        found += children.get(pid, [])
    return found[1:]


def end_descendants() -> None:
    deadline = time.monotonic() + 10
    while (left := descendants()) and time.monotonic() < deadline:
        for pid in left:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        time.sleep(0.01)
    reap()


def reap() -> None:
    """Only for when no `Popen` has yet to be waited for."""
    with contextlib.suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass


def status(pid: int, field: str) -> int:
    """A number from /proc/PID/status. Sizes are in KiB."""
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(f"{field}:"))


def descriptors(pid: int) -> int:
    return len(os.listdir(f"/proc/{pid}/fd"))


def mounts() -> int:
    return len(Path("/proc/self/mountinfo").read_text().splitlines())


def cgroups(supervisor: int) -> list[Path]:
    """Those that a flowlock process has made beneath the cgroups that it inherited from us."""
    found: list[Path] = []
    for line in Path("/proc/self/cgroup").read_text().splitlines():
        _, controller, path = line.split(":", 2)
        mount = Path("/sys/fs/cgroup", controller)
        own = mount / path.lstrip("/")
        found += (own if own.exists() else mount).glob(f"flowlock-{supervisor}-*")
    return found


def threads_named(pid: int, names: tuple[str, ...]) -> int:
    count = 0
    for thread in Path(f"/proc/{pid}/task").iterdir():
        with contextlib.suppress(OSError):
            count += (thread / "comm").read_text().strip() in names
    return count
