"""Commands that take too much. Each would end by itself even if its limit failed."""

from __future__ import annotations

import os
import time
from concurrent.futures import ThreadPoolExecutor

from . import census, client
from .client import require_output, require_withheld
from .rig import SECRET, Daemon, Rig
from .trial import Trial, require

DEPTH = 5000


def fork_bomb(trial: Trial) -> str:
    limit, spare = 32, 12
    daemon = Daemon(Rig(trial, f"[limits]\nprocesses = {limit}\n"))
    bomb = (
        "perl -e 'for (1..9) { defined(fork) or select(undef, undef, undef, 0.01), redo }; sleep 9'"
    )
    with ThreadPoolExecutor(1) as pool:
        call, most = pool.submit(daemon.bash, bomb, timeoutMs=2000), 0
        while not call.done():
            require_output(daemon.bash("cat public"), "hello\n")
            most = max(most, len(census.descendants(daemon.pid)))
    require(call.result()["exitCode"]["value"] == 124, str(call.result()))
    require(limit // 2 < most <= limit + spare, f"the daemon had {most} processes")
    daemon.require_serving()
    daemon.stop()
    return f"at most {most} processes under the daemon, with a limit of {limit} for the call"


def memory_hog(trial: Trial) -> str:
    daemon = Daemon(Rig(trial, "[limits]\nmemoryMiB = 64\ntmpMiB = 128\n"))
    hog = "perl -e 'push @all, q(x) x 1e6 for 1..500'"
    responses = [daemon.bash(script) for script in [hog, "head -c 500M /dev/zero > /tmp/big"]]
    for response in responses:
        is_explained = "out-of-memory" in client.codes(response) or client.released(
            response, "stderr"
        )
        require(response["exitCode"]["value"] and is_explained, f"a hog went on: {response}")
    hidden = daemon.bash(f"cat .env; {hog}")
    require_withheld(hidden)
    require(client.codes(hidden) == ["withheld"], f"a withheld kill showed: {hidden}")
    daemon.require_serving()
    daemon.stop()
    return f"exit {responses[0]['exitCode']['value']} with {client.codes(responses[0])}"


def many_files(trial: Trial) -> str:
    count = trial.size(20_000, 1_000_000)
    rig = Rig(trial, "" if trial.is_full else f"[limits]\nstagedFiles = {count // 2}\n")
    daemon, began = Daemon(rig), time.monotonic()
    script = f"mkdir many; perl -e 'open F, qq(>many/$_) or die for 1..{count}'"
    response = daemon.bash(script, timeoutMs=600_000)
    seconds = time.monotonic() - began
    require(response["files"] == {"policy": "discarded"}, str(response))
    require("stagedFiles" in str(response["diagnostics"]), f"the limit is not named: {response}")
    require(rig.host("ls") == "public\n", "something landed")
    daemon.require_serving()
    peak = census.status(daemon.pid, "VmHWM") // 1024
    daemon.stop()
    return f"{count} files: discarded after {seconds:.0f} s; the daemon peaked at {peak} MiB"


def deep_directory(trial: Trial) -> str:
    rig = Rig(trial)
    daemon = Daemon(rig)
    dig = f"perl -e 'mkdir q(d) and chdir q(d) or die for 1..{DEPTH}'"
    response = daemon.bash(dig)
    require(response["files"] == {"policy": "discarded"}, str(response))
    require_withheld(daemon.bash(f"cat .env; {dig}"))
    require(rig.host("ls") == "public\n", "something landed")
    daemon.require_serving()

    directory = os.open(rig.workspace, os.O_RDONLY)
    for _ in range(DEPTH):
        os.mkdir("d", dir_fd=directory)
        parent, directory = directory, os.open("d", os.O_RDONLY, dir_fd=directory)
        os.close(parent)
    with open(os.open(".env", os.O_WRONLY | os.O_CREAT, dir_fd=directory), "w") as secret:
        secret.write(SECRET)
    os.close(directory)
    descend = "perl -e '1 while chdir q(d); open F, q(.env); print <F>'"
    for response in [daemon.bash(descend), rig.one_shot(descend), daemon.bash("rm -r d")]:
        require_withheld(response)
    daemon.require_serving()
    daemon.stop()
    return f"{DEPTH} deep: discarded when staged, and withheld when on the host"
