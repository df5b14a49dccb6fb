"""Daemons and one-shot commands share a workspace, in which secrets keep turning up."""

from __future__ import annotations

import collections
import os
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from . import client
from .client import Json
from .rig import LAND_ANYTHING, SECRET, Daemon, Rig
from .trial import Trial, require

DAEMONS = 3


class Stage:
    """Each act brings the secret to a new directory, where readers are already looking for it."""

    def __init__(self, trial: Trial) -> None:
        self.rig, self.random = Rig(trial, LAND_ANYTHING), trial.random
        self.daemons = [Daemon(self.rig) for _ in range(DAEMONS)]
        self.outside = trial.directory()

    def call(self, supervisor: int, script: str, above_ceiling: str = "track") -> Json:
        if supervisor < DAEMONS:
            return self.daemons[supervisor].bash(script, aboveCeiling=above_ceiling)
        return self.rig.one_shot(script, "--above-ceiling", above_ceiling)

    def appear(self, place: Path) -> str:
        (place / "new").mkdir()
        (place / "new/.env").write_text(SECRET)
        return "new/.env"

    def move_in(self, place: Path) -> str:
        (self.outside / "new").mkdir()
        (self.outside / "new/.env").write_text(SECRET)
        (self.outside / "new").rename(place / "new")
        return "new/.env"

    def rename(self, place: Path) -> str:
        (place / ".env").rename(place / "x")
        return "x"

    def rename_to_and_fro(self, place: Path) -> str:
        self.rename(place)
        for _ in range(50):
            (place / "x").rename(place / "y")
            (place / "y").rename(place / "x")
        return "x"

    def link(self, place: Path) -> str:
        os.link(place / ".env", place / "x")
        return "x"

    def land(self, place: Path) -> str:
        self.call(self.random.randrange(DAEMONS + 1), f"cp .env {place.name}/x")
        return "x"

    def act(self, number: int, pool: ThreadPoolExecutor) -> list[Json]:
        place = self.rig.workspace / f"act-{number}"
        place.mkdir()
        (place / ".env").write_text(SECRET)
        # A name labels a file only if some flowlock process sees it there.
        self.call(self.random.randrange(DAEMONS), "true")
        look = f"cat {place.name}/{{x,y,new/.env}} 2> /dev/null"
        script = f"for i in $(seq 40); do echo looking; {look}; sleep 0.01; done"
        modes = ["track", "track", "mask", "refuse"]
        readers = [
            pool.submit(self.call, supervisor, script, self.random.choice(modes))
            for supervisor in range(DAEMONS + 2)
        ]
        time.sleep(self.random.uniform(0, 0.3))
        hosts = [self.appear, self.move_in, self.rename, self.rename_to_and_fro, self.link]
        name = self.random.choice([*hosts, self.land, self.land])(place)
        require((place / name).read_text() == SECRET, "the secret did not arrive")
        later = [self.call(one, f"cat {place.name}/{name}") for one in range(DAEMONS + 1)]
        for response in later:
            client.require_withheld(response)
        return [reader.result() for reader in readers]


def moving_secrets(trial: Trial) -> str:
    stage, acts = Stage(trial), trial.size(12, 150)
    answered, fates = [], collections.Counter[str]()
    with ThreadPoolExecutor(DAEMONS + 2) as pool:
        for number in range(acts):
            for response in stage.act(number, pool):
                require(SECRET not in str(response), f"act {number} released it: {response}")
                answered.append(response["id"])
                is_cut = client.is_withheld(response) and client.released(response)
                fates["cut" if is_cut else "other"] += 1
    require(fates["cut"], "no secret turned up under a running call")
    for daemon in stage.daemons:
        daemon.require_serving()
        daemon.stop()
    stage.rig.require_recorded(answered)
    return f"{acts} secrets, {len(answered)} readers, {fates['cut']} cut off in mid-output"
