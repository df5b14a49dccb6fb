"""Everyday tools, through the proxy and over TLS, trusting what the host's variables name."""

import os
import subprocess
import unittest

from origin import Origin
from scratch import FLOWLOCK, scratch

POLICY = """
version = 1
defaultSources = true
environment.caches = ["~/.npm"]
sinks.network = [{{ hosts = ["{address}"] }}]
"""
TRUST = ["CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "PIP_CERT", "npm_config_cafile"]


class Tools(unittest.TestCase):
    def setUp(self) -> None:
        self.root = scratch(self)
        self.workspace = self.root / "workspace"
        (self.workspace / ".env").write_text("s3cret\n")
        self.origin = Origin(scratch(self))
        self.addCleanup(self.origin.server_close)
        self.addCleanup(self.origin.shutdown)
        (self.root / "policy.toml").write_text(POLICY.format(address=self.origin.address))

    def call(self, script: str, code: int = 0) -> str:
        flags = ["--policy=../policy.toml", "--state=../state"]
        flags.append(f"--env=URL=https://{self.origin.address}")
        ran = subprocess.run(
            [FLOWLOCK, "run", *flags, "--", "bash", "-ec", script],
            cwd=self.workspace,
            env={"HOME": os.environ["HOME"]} | dict.fromkeys(TRUST, str(self.origin.certificate)),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        self.assertEqual(ran.returncode, code, ran)
        return ran.stdout

    def test_curl(self) -> None:
        self.call("curl -fsSO $URL/file")
        self.assertEqual((self.workspace / "file").read_text(), "downloaded\n")

    def test_git_clone(self) -> None:
        self.call("git clone $URL/project.git")
        log = subprocess.check_output(["git", "log", "--format=%s"], cwd=self.workspace / "project")
        self.assertEqual(log, b"first\n")
        self.assertEqual((self.workspace / "project/README").read_text(), "cloned\n")

    def test_pip_install(self) -> None:
        self.call("python3 -m pip install --index-url $URL/simple --target lib greeting")
        self.assertIn("from pip", (self.workspace / "lib/greeting.py").read_text())

    def test_npm_install_and_again_from_the_cache_alone(self) -> None:
        self.call("echo {} > package.json; npm install --registry $URL --no-audit greeting")
        self.assertIn("from npm", (self.workspace / "node_modules/greeting/index.js").read_text())
        self.call("rm -r node_modules")
        self.origin.requests.clear()
        again = "npm ci --offline --silent; node -p 'require(\"greeting\")'"
        self.assertEqual((self.call(again), self.origin.requests), ("from npm\n", []))

    def test_a_tls_connection_from_before_a_secret_is_read_carries_none_of_it(self) -> None:
        script = """python3 -c '
import http.client, os, ssl
tls = ssl.create_default_context(cafile=os.environ["CURL_CA_BUNDLE"])
link = http.client.HTTPSConnection(os.environ["https_proxy"].split("/")[2], context=tls)
link.set_tunnel(os.environ["URL"].split("/")[2])
link.request("GET", "/file")
print(link.getresponse().read().decode(), end="", flush=True)
link.request("GET", "/" + open(".env").read().strip())
link.getresponse()
'"""
        self.assertEqual(self.call(script, code=123), "downloaded\n")
        self.assertEqual(self.origin.requests, ["/file"])
