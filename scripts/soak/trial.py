"""One scenario's scratch space, size and random numbers, and the ways in which it can end."""

from __future__ import annotations

import contextlib
import random
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from . import census


class Failure(Exception):
    pass


class Skipped(Exception):
    pass


def require(holds: object, complaint: str) -> None:
    if not holds:
        raise Failure(complaint[:2000])


def wait_until(what: str, condition: Callable[[], object], seconds: float = 30) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        require(time.monotonic() < deadline, f"gave up waiting until {what}")
        time.sleep(0.005)


def remove(path: Path) -> None:
    """Unlike `shutil.rmtree`, these cope with any depth and any mode."""
    subprocess.run(["chmod", "-Rf", "u+rwX", path], check=False)
    subprocess.run(["rm", "-rf", "--one-file-system", path], check=True)


class Trial:
    def __init__(self, binary: Path, is_full: bool, generator: random.Random) -> None:
        self.binary, self.is_full, self.random = binary, is_full, generator
        self.cleanup = contextlib.ExitStack()

    def __enter__(self) -> Trial:
        return self

    def __exit__(self, *_: object) -> None:
        census.end_descendants()
        self.cleanup.close()

    def size(self, short: int, full: int) -> int:
        return full if self.is_full else short

    def directory(self, parent: str | None = None) -> Path:
        path = Path(tempfile.mkdtemp(prefix="soak-", dir=parent)).resolve()
        self.cleanup.callback(remove, path)
        return path

    def mount(self, *command: str | Path) -> Path:
        """Runs `command` with a new mount point last. Root runs in a mount namespace of its own."""
        if not census.is_root():
            raise Skipped("mounting needs root")
        point = self.directory()
        subprocess.run([*command, point], check=True)
        self.cleanup.callback(subprocess.call, ["umount", "--lazy", str(point)])
        return point
