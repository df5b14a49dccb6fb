#!/usr/bin/env python3
"""Times a small pattern's round trip through the daemon against a bare `sh -c true`.

Usage: bench-pattern.py BINARY
"""

from __future__ import annotations

import http.client
import json
import os
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

ROUNDS = 300
# An agent does not call back to back, and the daemon prepares a container in between.
PAUSE_SECONDS = 0.02
SOURCE = """import { computed, pattern } from "commonfabric";
export default pattern<{ n: number }>(({ n }) => ({ doubled: computed(() => n * 2) }));"""


def bare() -> None:
    os.waitpid(os.posix_spawn("/bin/sh", ["sh", "-c", "true"], {}), 0)


def round_trip(address: Path, number: int) -> None:
    connection = http.client.HTTPConnection("flowlock")
    connection.sock = socket.socket(socket.AF_UNIX)
    connection.sock.connect(str(address))
    # A new source each time, so that each is stored.
    request = {"sourceText": f"{SOURCE} // {number}", "inputs": {"n": number}}
    connection.request("POST", "/v1/run_pattern", json.dumps(request).encode())
    response = json.load(connection.getresponse())
    connection.close()
    if response.get("value") != {"doubled": number * 2}:
        sys.exit(f"wrong answer: {response}")


def milliseconds(action: Callable[..., None], *arguments: object) -> float:
    started = time.perf_counter()
    action(*arguments)
    return (time.perf_counter() - started) * 1000


def measure(address: Path) -> None:
    shells, spaced = [], []
    for number in range(ROUNDS):
        time.sleep(PAUSE_SECONDS)
        shells.append(milliseconds(bare))
        spaced.append(milliseconds(round_trip, address, number))
    packed = [milliseconds(round_trip, address, ROUNDS + number) for number in range(ROUNDS)]
    shell = statistics.median(shells)
    print(f"sh -c true: {shell:.2f} ms")
    for name, times in ("after a pause", spaced), ("back to back", packed):
        median = statistics.median(times)
        print(f"pattern, {name}: {median:.2f} ms, {median / shell:.1f}x")


def main(binary: str) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        address, workspace, state = (Path(scratch, it) for it in ("socket", "workspace", "state"))
        workspace.mkdir()
        flags = [f"--socket={address}", f"--workspace={workspace}", f"--state={state}"]
        with subprocess.Popen([binary, "serve", *flags]) as daemon:
            try:
                while not address.exists():
                    if daemon.poll() is not None:
                        sys.exit("the daemon did not start")
                    time.sleep(0.01)
                measure(address)
            finally:
                daemon.terminate()


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(sys.argv[1])
