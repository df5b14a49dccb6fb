"""Many clients make mixed calls, after which the daemon holds no more than it did before."""

from __future__ import annotations

import random
import time
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from . import census, client
from .client import Json, require_output, require_withheld
from .rig import SECRET, Daemon, Rig
from .trial import Trial, require

CLIENTS = 32
WAVES = 5
# Fewer places than clients, so that some are told that the daemon is busy.
LIMITS = "[limits]\nconcurrent = 12\nqueued = 16\n"
MOST_GROWTH_KIB = 8192
PATTERN = """import { computed, pattern } from "commonfabric";
export default pattern<{ n: number }>(({ n }) => ({ doubled: computed(() => n * 2) }));"""


class Client:
    def __init__(self, daemon: Daemon, number: int, seed: float) -> None:
        self.daemon, self.home, self.random = daemon, f"client-{number}", random.Random(seed)
        self.answered: list[str] = []
        self.appended: list[str] = []
        self.calls = self.busy = 0
        daemon.rig.host(f"mkdir -p {self.home}/a; touch {self.home}/a/file")

    def call(self, request: Json, route: str = "bash", wanted: int = 200) -> Json:
        while (answer := self.daemon.post(request, route))[0] == 429:
            self.busy += 1
            time.sleep(0.1)
        status, response = answer
        require(status == wanted, f"{request} got {status}: {response}")
        require(SECRET not in str(response), f"{request} released the secret")
        self.calls += 1
        self.answered += [response["id"]] if status == 200 else []
        return response

    def bash(self, command: str, **fields: object) -> Json:
        return self.call({"command": command, "conversation": self.home, **fields})

    def read(self) -> None:
        require_output(self.bash("cat public -", stdin="in"), "hello\nin")

    def cross(self) -> None:
        response = self.bash("echo before; cat .env; echo after")
        require_withheld(response)
        require(client.released(response) == "before\n", f"earlier output was lost: {response}")

    def mask(self) -> None:
        require_output(self.bash("cat .env public", aboveCeiling="mask"), "hello\n")

    def write(self) -> None:
        text = str(self.random.random())
        there, back = (f"perl -e 'rename q({a}), q({b}) or die'" for a, b in ("ab", "ba"))
        require_output(self.bash(f"cd {self.home}; {there}; echo {text} > b/file; {back}"), "")
        landed = (self.daemon.rig.workspace / self.home / "a/file").read_text()
        require(landed == f"{text}\n", "a change did not land")

    def contend(self) -> None:
        # Each line is unique, because two calls that write the same bytes do not conflict.
        line = f"{self.home}-{self.calls}"
        files = self.bash(f"echo {line} >> shared")["files"]
        require(files["policy"] == "landed" or files["reason"] == "conflict", str(files))
        self.appended += [line] if files["policy"] == "landed" else []

    def pass_on(self) -> None:
        held = self.bash("tee copy < .env")
        handles = {
            "stdin": {"$handle": held["stdout"]["handle"]},
            "with": [held["files"]["handle"]],
        }
        require_withheld(self.call({"command": "cmp - copy", **handles}))

    def flood(self) -> None:
        response = self.bash("yes | head -c 1500000")
        require(response["stdout"].get("truncated"), "long output was not cut")

    def time_out(self) -> None:
        response = self.bash("sleep 60 & sleep 60", timeoutMs=30)
        require(response["exitCode"]["value"] == 124, f"no time-out: {response}")

    def misspell(self) -> None:
        self.call({"comand": "true"}, wanted=400)

    def walk_away(self) -> None:
        with client.send(self.daemon.address, {"command": "touch abandoned; sleep 60"}):
            time.sleep(self.random.uniform(0, 0.3))

    def pattern(self) -> None:
        response = self.call({"sourceText": PATTERN, "inputs": {"n": 21}}, "run_pattern")
        require(response.get("value") == {"doubled": 42}, f"a pattern failed: {response}")

    def work_until(self, calls: int) -> None:
        common = [self.read, self.cross, self.mask, self.write, self.contend, self.pass_on]
        rare = [self.flood, self.time_out, self.misspell, self.walk_away, self.pattern]
        while self.calls < calls:
            self.random.choice(common * 4 + rare)()


class Holdings(NamedTuple):
    descriptors: int
    threads: int
    processes: int
    cgroups: int
    staging: int
    mounts: int


def at_rest(daemon: Daemon) -> Holdings:
    """Once the spare containers are built, and the used ones have gone."""
    seen: list[Holdings] = []
    while len(seen) < 5 or len(set(seen[-5:])) > 1:
        time.sleep(0.2)
        seen.append(
            Holdings(
                census.descriptors(daemon.pid),
                census.threads_named(daemon.pid, ("guard", "stdin")),
                len(census.descendants()),
                len(census.cgroups(daemon.pid)),
                len(daemon.rig.staging()),
                census.mounts(),
            )
        )
    return seen[-1]


def mixed_calls(trial: Trial) -> str:
    rig = Rig(trial, LIMITS)
    rig.host("touch shared")
    daemon = Daemon(rig)
    daemon.require_serving()
    before, resident = at_rest(daemon), []
    clients = [Client(daemon, number, trial.random.random()) for number in range(CLIENTS)]
    each = -(-trial.size(480, 10_000) // CLIENTS)
    for wave in range(1, WAVES + 1):
        with ThreadPoolExecutor(CLIENTS) as pool:
            list(pool.map(Client.work_until, clients, [each * wave // WAVES] * CLIENTS))
        now = at_rest(daemon)
        require(all(map(int.__le__, now, before)), f"the daemon began with {before}; now {now}")
        resident.append(census.status(daemon.pid, "RssAnon"))
    sizes = ", ".join(f"{size / 1024:.0f}" for size in resident)
    require(resident[-1] < max(resident[:-2]) + MOST_GROWTH_KIB, f"memory grew: {sizes} MiB")
    daemon.stop()

    lines = sorted((rig.workspace / "shared").read_text().splitlines())
    require(lines == sorted(line for one in clients for line in one.appended), "an update was lost")
    require(not (rig.workspace / "abandoned").exists(), "a cancelled call landed")
    rig.require_recorded([name for one in clients for name in one.answered])
    calls, busy = sum(one.calls for one in clients), sum(one.busy for one in clients)
    return f"{calls} answered and {busy} told busy; heap after each fifth: {sizes} MiB"
