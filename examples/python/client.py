"""Runs a command through `flowlock serve`, and retries without the secrets if it is withheld.

Usage: client.py SOCKET COMMAND
"""

import http.client
import json
import socket
import sys
from typing import Any


def post(socket_path: str, route: str, request: dict[str, Any]) -> Any:  # noqa: ANN401
    connection = http.client.HTTPConnection("localhost")
    with socket.socket(socket.AF_UNIX) as connection.sock:
        connection.sock.connect(socket_path)
        connection.request("POST", route, json.dumps(request), {"Content-Type": "application/json"})
        response = connection.getresponse()
        answer = json.load(response)
    if response.status != 200:
        sys.exit(answer["diagnostics"][0]["message"])
    return answer


def main(socket_path: str, command: str) -> int:
    request = {"command": command, "conversation": "example"}
    response = post(socket_path, "/v1/bash", request)
    for note in response["diagnostics"]:
        print(f"{note['code']}: {note['message']}", file=sys.stderr)
        if note["code"] == "withheld" and "retry" in note["details"]:
            response = post(socket_path, "/v1/bash", request | note["details"]["retry"])
    for channel, stream in [("stdout", sys.stdout), ("stderr", sys.stderr)]:
        stream.writelines(segment["text"] for segment in response[channel]["segments"])
    return int(response["exitCode"].get("value", 123))


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]) if len(sys.argv) == 3 else __doc__)
