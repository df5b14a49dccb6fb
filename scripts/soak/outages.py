"""A part that a call depends on fails, or a client stalls. The daemon serves on."""

from __future__ import annotations

import contextlib
import os
import signal
import socket
import sqlite3
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

from . import census, client
from .client import require_output, require_withheld
from .rig import SECRET, Daemon, Rig
from .trial import Skipped, Trial, require, wait_until


def begin(daemon: Daemon, script: str) -> socket.socket:
    """Starts a call that runs `script` once the host has made `gate/open`."""
    daemon.rig.host("rm -rf gate; mkdir gate")
    # The gate is looked up first, as a guard that has been killed would refuse that.
    wait = "ls gate; touch begun; until ls gate | grep -q open; do sleep 0.02; done; rm begun"
    connection = client.send(daemon.address, {"command": f"{wait}; {script}"})
    staged = daemon.rig.state / "staging"
    wait_until("the call begins", lambda: any(staged.glob("*/upper-0/begun")))
    return connection


def resume(daemon: Daemon, connection: socket.socket) -> client.Json:
    daemon.rig.host("touch gate/open")
    return client.receive(connection)[1]


@contextlib.contextmanager
def refusing_records(rig: Rig) -> Iterator[None]:
    trigger = "TRIGGER fault BEFORE INSERT ON records BEGIN SELECT RAISE(FAIL, 'refused'); END"
    with contextlib.closing(sqlite3.connect(rig.state / "flowlock.db")) as database:
        database.executescript(f"CREATE {trigger}")
        yield
        database.executescript("DROP TRIGGER fault")


@contextlib.contextmanager
def immutable(rig: Rig) -> Iterator[None]:
    files = [rig.state / "flowlock.db", rig.state / "flowlock.db-wal"]
    try:
        subprocess.run(["chattr", "+i", *files], check=True)
        yield
    finally:
        subprocess.run(["chattr", "-i", *files], check=False)


def can_be_immutable(file: Path) -> bool:
    script = 'chattr +i "$0" && chattr -i "$0"'
    return subprocess.run(["sh", "-c", script, file], capture_output=True).returncode == 0


def unwritable_log(trial: Trial) -> str:
    rig = Rig(trial)
    daemon, faults = Daemon(rig), {"a table that refuses rows": refusing_records}
    if can_be_immutable(rig.scratch / "policy.toml"):
        faults["immutable files"] = immutable
    for fault in faults.values():
        with fault(rig):
            for script in ["cat public", "cat .env", "rm public; touch made"]:
                status, response = daemon.post({"command": script})
                is_clear = status == 500 and client.codes(response) == ["internal-error"]
                require(is_clear and "stdout" not in response, f"{status}: {response}")
        require(rig.host("ls") == "public\n", "an unrecorded call landed")
        daemon.require_serving()
    daemon.stop()
    return f"`internal-error`, and nothing landed, with {' and with '.join(faults)}"


def killed_guard(trial: Trial) -> str:
    control = trial.mount("mount", "-t", "fusectl", "fusectl")
    daemon = Daemon(Rig(trial))
    connection = begin(daemon, "cat .env; touch made")
    own = set()
    for descriptor in Path(f"/proc/{daemon.pid}/fdinfo").iterdir():
        with contextlib.suppress(OSError):
            lines = descriptor.read_text().splitlines()
            own |= {line.split()[1] for line in lines if line.startswith("fuse_connection:")}
    if not own:
        raise Skipped("this kernel does not say which FUSE connections are the daemon's")
    for number in own:
        (control / number / "abort").write_text("1")
    time.sleep(0.2)
    response = resume(daemon, connection)
    require_withheld(response)
    require(SECRET not in str(response), "the secret was released")
    require(not (daemon.rig.workspace / "made").exists(), "a change landed")
    daemon.require_serving()
    daemon.stop()
    return f"{len(own)} guards aborted, the spares' included; the call was withheld"


def killed_helpers(trial: Trial) -> str:
    daemon = Daemon(Rig(trial))
    for victims in [slice(0, 1), slice(1, None)]:
        connection = begin(daemon, "cat .env")
        for pid in census.descendants(daemon.pid)[victims]:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        status, response = client.receive(connection)
        require(status == 200 and response["exitCode"].get("value") == 137, str(response))
        daemon.rig.host("rm -f begun")
        time.sleep(0.2)
        daemon.require_serving()
    daemon.stop()
    return "killing the launcher, or every container, ends the call with 137"


def inotify_overflow(trial: Trial) -> str:
    room = int(Path("/proc/sys/fs/inotify/max_queued_events").read_text())
    if room > 2_000_000:
        raise Skipped(f"the queue holds {room} events")
    rig = Rig(trial)
    rig.host(f"mkdir noise; touch noise/a; echo {SECRET} > noise/.env")
    daemon = Daemon(rig)
    connection = begin(daemon, "cat late/.env moved")
    daemon.process.send_signal(signal.SIGSTOP)
    for _ in range(room // 4 + 100):
        (rig.workspace / "noise/a").rename(rig.workspace / "noise/b")
        (rig.workspace / "noise/b").rename(rig.workspace / "noise/a")
    rig.host(f"mkdir late; echo {SECRET} > late/.env; mv noise/.env moved")
    daemon.process.send_signal(signal.SIGCONT)
    response = resume(daemon, connection)
    require(response["stdout"]["policy"] == "denied", f"no overflow was noticed: {response}")
    require(not client.released(response), "output was released")
    rig.host(f"mkdir late/later; echo {SECRET} > late/later/.env")
    for path in ["late/.env", "moved", "late/later/.env"]:
        require_withheld(daemon.bash(f"cat {path}"))
    daemon.require_serving()
    daemon.stop()
    return "the running call was withheld, and the rescan found what the queue had lost"


def stalling_clients(trial: Trial) -> str:
    rig = Rig(trial, "[limits]\nconcurrent = 2\n")
    daemon, each = Daemon(rig), trial.size(30, 250)
    request = client.encode({"command": "true"})
    with contextlib.ExitStack() as stalled:
        for sent in [b"", request[:20], request[:-3]] * each:
            stalled.enter_context(client.connect(daemon.address)).sendall(sent)
        for _ in range(8):
            stalled.enter_context(client.send(daemon.address, {"command": "yes | head -c 2M"}))
        unread = rig.start("run", "--", "yes", stdout=subprocess.PIPE)
        stalled.enter_context(unread)
        stalled.callback(unread.terminate)
        time.sleep(0.5)
        daemon.require_serving()
        require_output(rig.one_shot("touch made"), "")
        daemon.stop()
    return f"{3 * each} half-sent requests and 9 unread answers held up no call, nor the shutdown"
