"""What the tests share: the binary under test, and directories that go away."""

import os
import tempfile
import unittest
from pathlib import Path

FLOWLOCK = os.environ["FLOWLOCK"]


def scratch(case: unittest.TestCase) -> Path:
    """A directory with an empty `workspace` in it."""
    directory = tempfile.TemporaryDirectory()
    case.addCleanup(directory.cleanup)
    root = Path(directory.name)
    (root / "workspace").mkdir()
    return root
