"""A workspace with a secret, a policy and a state directory, and flowlock processes on them."""

from __future__ import annotations

import json
import subprocess
from pathlib import Path
from typing import Any

from . import census, client
from .client import Json
from .trial import Trial, require, wait_until

SECRET = "quartz17falcon"
POLICY = """version = 1
[[source]]
id = "dotenv"
paths = ["/workspace/**/.env"]
confidentiality = ["secret"]
"""
LAND_ANYTHING = '[sinks.workspace]\nceiling = "any"\n'


class Rig:
    def __init__(
        self,
        trial: Trial,
        more_policy: str = "",
        workspace: Path | None = None,
        state: Path | None = None,
    ) -> None:
        self.binary, self.scratch = trial.binary, trial.directory()
        self.workspace = workspace or trial.directory()
        self.state = state or self.scratch / "state"
        self.daemons = 0
        policy = self.scratch / "policy.toml"
        policy.write_text(POLICY + more_policy)
        (self.workspace / ".env").write_text(SECRET)
        (self.workspace / "public").write_text("hello\n")
        self.flags: list[str | Path] = ["--policy", policy, "--state", self.state]
        self.flags += ["--workspace", self.workspace]

    def start(self, *arguments: str | Path, stdout: int | None = None) -> subprocess.Popen[bytes]:
        command = [self.binary, arguments[0], *self.flags, *arguments[1:]]
        with open(self.scratch / "log", "ab") as log:
            return subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=stdout or log, stderr=log
            )

    def start_one_shot(self, script: str, *flags: str) -> subprocess.Popen[bytes]:
        return self.start(
            "run", "--json", *flags, "--", "bash", "-c", script, stdout=subprocess.PIPE
        )

    def one_shot(self, script: str, *flags: str) -> Json:
        output, _ = self.start_one_shot(script, *flags).communicate()
        require(output, f"a one-shot command gave no answer: {self.log()}")
        response: Json = json.loads(output)
        return response

    def host(self, script: str) -> str:
        command = ["bash", "-ec", script]
        return subprocess.check_output(command, cwd=self.workspace, text=True)

    def log(self) -> str:
        return (self.scratch / "log").read_text(errors="replace")[-1500:]

    def staging(self) -> list[Path]:
        return list((self.state / "staging").iterdir())

    def records(self) -> list[Json]:
        """The audit log's executions. The log must verify."""
        audit = [str(self.binary), "audit"]
        state = ["--state", str(self.state)]
        verified = subprocess.run([*audit, "verify", *state], capture_output=True, check=False)
        require(verified.returncode == 0, f"the log does not verify: {verified}")
        lines = subprocess.check_output([*audit, "export", *state]).splitlines()
        return [json.loads(line) for line in lines]

    def require_recorded(self, answered: list[str]) -> None:
        missing = set(answered) - {record["id"] for record in self.records()}
        require(not missing, f"answered calls are not in the log: {missing}")


class Daemon:
    def __init__(self, rig: Rig) -> None:
        rig.daemons += 1
        self.rig, self.address = rig, rig.scratch / f"socket-{rig.daemons}"
        self.process = rig.start("serve", "--socket", self.address)
        self.pid = self.process.pid
        wait_until("the daemon listens", lambda: self.address.exists() or self.process.poll())
        require(self.process.poll() is None, f"the daemon did not start: {rig.log()}")

    def post(self, request: Json, route: str = "bash") -> tuple[int, Json]:
        return client.receive(client.send(self.address, request, route))

    def bash(self, command: str, **fields: Any) -> Json:  # noqa: ANN401
        status, response = self.post({"command": command, **fields})
        require(status == 200, f"`{command}` got {status}: {response} {self.rig.log()}")
        return response

    def require_serving(self) -> None:
        """It still releases, withholds and lands."""
        client.require_output(self.bash("cat public"), "hello\n")
        client.require_withheld(self.bash("cat .env"))
        client.require_output(self.bash("touch served"), "")
        (self.rig.workspace / "served").unlink()

    def stop(self) -> None:
        """The last of a rig's daemons to stop must leave nothing behind."""
        processes = census.descendants(self.pid)
        self.process.terminate()
        require(self.process.wait(600) == 0, f"the daemon failed: {self.rig.log()}")
        wait_until("its processes end", lambda: not set(processes) & set(census.descendants()))
        require(not census.cgroups(self.pid), "a cgroup was left")
        if not census.descendants():
            require(not self.rig.staging(), "a staging directory was left")
            self.rig.records()
