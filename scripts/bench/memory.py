"""How much memory the daemon keeps resident."""

from __future__ import annotations

import time

from .contenders import Bench
from .workspace import make_workspace


def resident(bench: Bench) -> None:
    daemon = bench.serve(make_workspace(bench.fresh(), bench.scaled(7_000)))
    for _ in range(bench.scaled(100)):
        daemon.shell("true")
    time.sleep(1)
    print(f"\nResident memory of the daemon\n  {'':32}{'MiB':>10}")
    print(f"  {'idle, 7,000 files':32}{daemon.resident_mib('VmRSS'):10.1f}")
    flood = f"yes | head -c {bench.scaled(1 << 30)}"
    for fate, policy, command in [
        ("released", "observed", flood),
        ("withheld", "opaque", f"cat .env; {flood}"),
    ]:
        started = time.perf_counter()
        stdout = daemon.post("/v1/bash", {"command": command})["stdout"]
        seconds = time.perf_counter() - started
        if stdout["policy"] != policy:
            raise RuntimeError(f"the output was not {fate}")
        title = f"peak, 1 GiB {fate}"
        print(f"  {title:32}{daemon.resident_mib('VmHWM'):10.1f}  in {seconds:.1f} s", flush=True)
