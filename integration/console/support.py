"""A workspace, a console on its state, and a page of real Chromium that has the console open."""

from __future__ import annotations

import json
import os
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path
from typing import Any

from playwright.sync_api import ConsoleMessage, Locator, Request, expect, sync_playwright

FLOWLOCK = os.environ["FLOWLOCK"]
SCREENSHOTS = Path(os.environ["SCREENSHOTS"])
SECRET = "hunter2hunter2"

expect.set_options(timeout=30_000)


class ConsoleTest(unittest.TestCase):
    """A test also fails on an uncaught error, a breach of the page's policy, or another origin."""

    @classmethod
    def setUpClass(cls) -> None:
        playwright = sync_playwright().start()
        cls.addClassCleanup(playwright.stop)
        cls.browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        cls.addClassCleanup(cls.browser.close)

    def setUp(self) -> None:
        self.scratch = Path(tempfile.mkdtemp(prefix="demo-"))
        self.addCleanup(shutil.rmtree, self.scratch)
        self.workspace = self.scratch / "workspace"
        self.state = f"--state={self.scratch / 'state'}"
        self.flags: list[str] = []
        self.write(".env", f"{SECRET}\n")

        command = [FLOWLOCK, "console", "--json", self.state]
        self.console = subprocess.Popen(command, stdout=subprocess.PIPE)
        self.addCleanup(self.console.communicate)
        self.addCleanup(self.console.terminate)
        self.url = json.loads(self.console.stdout.readline())["url"]
        self.origin = self.url.split("#")[0]

        context = self.browser.new_context(
            viewport={"width": 1440, "height": 960}, device_scale_factor=1.5, locale="en-GB"
        )
        self.addCleanup(context.close)
        self.page = context.new_page()
        self.rows = self.page.locator("#rows a")
        self.dialog = self.page.get_by_role("dialog")
        self.faults: list[object] = []
        self.page.on("pageerror", lambda error: self.faults.append(error))
        self.page.on("console", self.note_message)
        self.page.on("request", self.note_request)

    def tearDown(self) -> None:
        self.assertEqual(self.faults, [])

    def note_message(self, message: ConsoleMessage) -> None:
        # A refused request is an answer, which the page shows.
        if message.type == "error" and "Failed to load resource" not in message.text:
            self.faults.append(message.text)

    def note_request(self, request: Request) -> None:
        if not request.url.startswith(self.origin):
            self.faults.append(request.url)

    def write(self, name: str, text: str) -> None:
        (self.workspace / name).parent.mkdir(parents=True, exist_ok=True)
        (self.workspace / name).write_text(text)

    def use_policy(self, text: str) -> None:
        policy = self.scratch / "flowlock.toml"
        policy.write_text(f"version = 1\ndefaultSources = true\n{text}")
        self.flags = [f"--policy={policy}"]

    def flowlock(self, *words: str) -> list[dict[str, Any]]:
        """Each line of JSON that a command prints."""
        command = [FLOWLOCK, words[0], self.state, *words[1:]]
        done = subprocess.run(
            command, cwd=self.workspace, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE
        )
        return [json.loads(line) for line in done.stdout.splitlines()]

    def call(self, script: str, *flags: str) -> dict[str, Any]:
        return self.flowlock("run", "--json", *self.flags, *flags, "--", "bash", "-c", script)[0]

    def acts(self) -> list[tuple[str, str]]:
        records = self.flowlock("audit", "export", "--events")
        events = [record for record in records if record["kind"] == "event"]
        return [(event["action"], event["details"].get("reason")) for event in events]

    def card(self, title: str) -> Locator:
        return self.page.get_by_role("region", name=title, exact=True)

    def act(self, button: str, reason: str) -> None:
        self.page.get_by_role("button", name=f"{button}…").click()
        self.dialog.get_by_label("Reason").fill(reason)
        self.dialog.get_by_role("button", name=button).click()

    def screenshot(self, name: str) -> None:
        self.page.screenshot(path=SCREENSHOTS / f"{name}.png", animations="disabled")
