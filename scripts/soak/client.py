"""Calls a daemon, and reads its responses."""

from __future__ import annotations

import contextlib
import http.client
import json
import socket
from pathlib import Path
from typing import Any

from .trial import require

Json = dict[str, Any]
PATIENCE_SECONDS = 600
# What a call raises when its daemon is killed.
CUT_OFF = (OSError, http.client.HTTPException)


def connect(address: Path) -> socket.socket:
    connection = socket.socket(socket.AF_UNIX)
    try:
        connection.connect(str(address))
    except OSError:
        connection.close()
        raise
    connection.settimeout(PATIENCE_SECONDS)
    return connection


def encode(request: Json, route: str = "bash") -> bytes:
    body = json.dumps(request).encode()
    head = f"POST /v1/{route} HTTP/1.1\r\nHost: flowlock\r\nContent-Length: {len(body)}\r\n\r\n"
    return head.encode() + body


def send(address: Path, request: Json, route: str = "bash") -> socket.socket:
    connection = connect(address)
    connection.sendall(encode(request, route))
    return connection


def receive(connection: socket.socket) -> tuple[int, Json]:
    with connection, contextlib.closing(http.client.HTTPResponse(connection)) as response:
        response.begin()
        return response.status, json.loads(response.read())


def released(response: Json, channel: str = "stdout") -> str:
    return "".join(segment["text"] for segment in response[channel]["segments"])


def codes(response: Json) -> list[str]:
    return [note["code"] for note in response["diagnostics"]]


def is_withheld(response: Json) -> bool:
    return all(response[part]["policy"] != "observed" for part in ("stdout", "stderr", "exitCode"))


def require_output(response: Json, wanted: str) -> None:
    has_passed = response.get("exitCode", {}).get("value") == 0
    require(has_passed and released(response) == wanted, f"wanted {wanted!r:.80}: {response}")


def require_withheld(response: Json) -> None:
    require(is_withheld(response), f"a call was not withheld: {response}")
