"""The OpenAPI description, and the examples against a real daemon."""

import json
import os
import subprocess
import sys
import time
import unittest
from pathlib import Path

from openapi_spec_validator import validate
from scratch import FLOWLOCK, scratch

PYTHON = [sys.executable, Path(__file__).parents[2] / "examples/python/client.py"]
TYPESCRIPT = ["npm", "start", "--silent", "--prefix", os.environ["TYPESCRIPT_EXAMPLE"], "--"]


class Description(unittest.TestCase):
    def test_it_is_valid_openapi(self) -> None:
        description = json.loads(subprocess.check_output([FLOWLOCK, "openapi"]))
        validate(description)
        self.assertIn("/v1/bash", description["paths"])


class Examples(unittest.TestCase):
    def setUp(self) -> None:
        root = scratch(self)
        (root / "workspace/.env").write_text("KEY=s3cret\n")
        (root / "workspace/.env.example").write_text("KEY=example\n")
        self.socket = root / "socket"
        serve = [FLOWLOCK, "serve", f"--socket={self.socket}", "--state=../state"]
        daemon = subprocess.Popen(serve, cwd=root / "workspace")
        self.addCleanup(daemon.wait)
        self.addCleanup(daemon.terminate)
        while not self.socket.exists():
            self.assertIsNone(daemon.poll())
            time.sleep(0.01)

    def outcome(self, example: list[object], argument: str) -> tuple[int, str]:
        ran = subprocess.run([*example, self.socket, argument], capture_output=True, text=True)
        self.assertNotIn("s3cret", ran.stderr)
        return ran.returncode, ran.stdout

    def test_python(self) -> None:
        self.assertEqual(self.outcome(PYTHON, "echo plain; exit 3"), (3, "plain\n"))
        self.assertEqual(self.outcome(PYTHON, "cat .env"), (0, "KEY=example\n"))

    def test_typescript(self) -> None:
        self.assertEqual(self.outcome(TYPESCRIPT, ".env.example"), (0, "KEY=example\n"))
        self.assertEqual(self.outcome(TYPESCRIPT, ".env"), (123, ""))
