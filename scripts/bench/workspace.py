"""Made-up source trees, the same in every run."""

from __future__ import annotations

import random
import subprocess
from pathlib import Path

FILES_IN_A_DIRECTORY = 10
WORDS = ["let", "value", "return", "match", "self", "label", "=", "(", ")", "{", "}", ";\n"]


def make_tree(root: Path, files: int, most_bytes: int = 16_000) -> Path:
    """Ten files in each directory, and ten directories in each above them."""
    chance = random.Random(1)
    text = " ".join(chance.choices(WORDS, k=most_bytes)).encode()
    for number in range(files):
        directory = root.joinpath("src", *str(number // FILES_IN_A_DIRECTORY))
        directory.mkdir(parents=True, exist_ok=True)
        body = f"// {number}\n".encode() + text[: chance.randint(0, most_bytes)]
        (directory / f"file{number}.rs").write_bytes(body)
    return root


def make_workspace(root: Path, files: int, most_bytes: int = 16_000) -> Path:
    make_tree(root, files, most_bytes)
    (root / ".env").write_text("TOKEN=not-a-real-one\n")
    (root / ".gitignore").write_text(".env\n")
    return root


def commit(root: Path) -> None:
    git = ["git", "-C", str(root), "-c", "user.name=bench", "-c", "user.email=bench@example.com"]
    for step in ["init"], ["add", "."], ["-c", "gc.auto=0", "commit", "-m", "tree"], ["gc"]:
        subprocess.run([*git, *step], check=True, capture_output=True)
