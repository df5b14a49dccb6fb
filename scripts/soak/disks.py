"""Disks that fill up, and file systems that behave unlike a local one."""

from __future__ import annotations

import contextlib
import shutil
import subprocess
from pathlib import Path

from . import client
from .client import require_output, require_withheld
from .rig import SECRET, Daemon, Rig
from .trial import Skipped, Trial, require, wait_until

CHANGES = "rm -r gone; echo new > old; mkdir added"
CONTENTS = "find . -mindepth 1 | sort; cat old"


def small_disk(trial: Trial) -> Path:
    return trial.mount("mount", "-t", "tmpfs", "-o", "size=16m", "tmpfs")


def fill(disk: Path) -> Path:
    with contextlib.suppress(OSError), open(disk / "filler", "wb", buffering=0) as filler:
        while True:
            filler.write(bytes(4096))
    return disk / "filler"


def full_disk(trial: Trial) -> str:
    disk = small_disk(trial)
    rig = Rig(trial, state=disk / "state")
    rig.host("mkdir gone; echo old | tee old gone/f")
    daemon, before = Daemon(rig), rig.host(CONTENTS)

    filler = fill(disk)
    for script in ["cat public", "cat .env", CHANGES]:
        status, response = daemon.post({"command": script})
        require(client.codes(response) == ["internal-error"], f"{status} when full: {response}")
    require("stdout" not in rig.one_shot("cat public"), "an unrecorded call was answered")
    require(rig.host(CONTENTS) == before, "an unrecorded call landed")
    filler.unlink()
    daemon.require_serving()

    # A command fills the disk with staged bytes, and then with withheld ones.
    for script in ["head -c 40M /dev/zero > big", "cat .env; head -c 40M /dev/zero"]:
        status, response = daemon.post({"command": script})
        is_told = status == 500 or client.is_withheld(response) or response["exitCode"]["value"]
        require(is_told, f"a full disk went unmentioned: {response}")
        wait_until("there is room again", lambda: shutil.disk_usage(disk).free > 4 << 20)
        daemon.require_serving()
    daemon.stop()

    rig = Rig(trial, workspace=small_disk(trial))
    rig.host("mkdir gone; echo old | tee old gone/f")
    daemon, before = Daemon(rig), rig.host(CONTENTS)
    files = daemon.bash(f"{CHANGES}; head -c 40M /dev/zero > big")["files"]
    require(files.get("reason") == "landing-failed", f"a full workspace gave {files}")
    require(rig.host(CONTENTS) == before, "half of a change set landed")
    retry = {"command": "rm big", "with": [files["handle"]]}
    require(daemon.post(retry)[1]["files"] == {"policy": "landed"}, "held changes were lost")
    require(rig.host("cat old; test ! -e gone") == "new\n", "held changes were lost")
    daemon.require_serving()
    daemon.stop()
    return "a full state directory gives `internal-error`, a full workspace `landing-failed`"


def lands_whole(daemon: Daemon) -> None:
    response = daemon.bash(f"{CHANGES}; rm -r swap; mkdir swap; touch swap/new")
    require(response["files"] == {"policy": "landed"}, f"{response} {daemon.rig.log()}")
    listing = daemon.rig.host("find . -mindepth 1 | LC_ALL=C sort | xargs; cat old")
    require(listing == "./.env ./added ./old ./public ./swap ./swap/new\nnew\n", listing)
    daemon.require_serving()


def populate(directory: Path) -> Path:
    script = "mkdir -p gone/deep swap; echo old | tee old gone/deep/f swap/old > /dev/null"
    subprocess.run(["bash", "-ec", script], cwd=directory, check=True)
    return directory


def other_file_systems(trial: Trial) -> str:
    for program in ["bindfs", "lowntfs-3g", "mkntfs"]:
        if not shutil.which(program):
            raise Skipped(f"`{program}` is not installed")

    layers = [populate(trial.directory()), trial.directory(), trial.directory()]
    options = "lowerdir={},upperdir={},workdir={},redirect_dir=off".format(*layers)
    overlay = trial.mount("mount", "-t", "overlay", "-o", options, "overlay")
    lands_whole(Daemon(Rig(trial, workspace=overlay)))

    # Like a network file system, it changes with no event on our side.
    far_end = populate(trial.directory())
    daemon = Daemon(Rig(trial, workspace=trial.mount("bindfs", far_end)))
    lands_whole(daemon)
    (far_end / "added/.env").write_text(SECRET)
    require_withheld(daemon.bash("cat added/.env"))

    image = trial.directory() / "image"
    image.write_bytes(bytes(8 << 20))
    subprocess.run(["mkntfs", "-qFf", image], check=True, capture_output=True)
    rig = Rig(trial, workspace=trial.mount("lowntfs-3g", "-o", "ignore_case", image))
    rig.host(f"mkdir config; echo {SECRET} > config/.env; cat .ENV CONFIG/.env")
    response = rig.one_shot("cat .ENV CONFIG/.env config/.Env 2> /dev/null; cat public")
    require_output(response, "hello\n")
    return "a workspace on an overlay, on FUSE, and where letter case is ignored"
