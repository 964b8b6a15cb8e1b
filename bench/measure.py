"""What the benchmarks share: timing a command, and printing figures beside their targets."""

import subprocess
from dataclasses import dataclass

from support.sandbox import Sandbox


@dataclass
class Usage:
    cpu: float  # seconds, user and system, with the children that it waited for
    wall: float
    peak_bytes: int


def measure(box: Sandbox, *command: object, timeout: float = 600) -> Usage:
    """Runs a command, discarding its output."""
    report = box.path / "usage.txt"
    box.run("/usr/bin/time", "-o", report, "-f", "%U %S %e %M", *command,
            stdout=subprocess.DEVNULL, timeout=timeout)
    user, system, wall, peak_kib = map(float, report.read_text().split())
    return Usage(user + system, wall, int(peak_kib) * 1024)


class Results:
    def __init__(self) -> None:
        self.met = 0
        self.missed = 0

    def figure(self, what: str, value: float, unit: str = "", verdict: str = "") -> None:
        number = f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}"
        print(f"  {what:<60}{number:>12} {unit:<10}{verdict}".rstrip(), flush=True)

    def at_most(self, what: str, value: float, limit: float, unit: str = "") -> None:
        self._target(what, value, unit, value <= limit, f"at most {limit:,}")

    def at_least(self, what: str, value: float, limit: float, unit: str = "") -> None:
        self._target(what, value, unit, value >= limit, f"at least {limit:,}")

    def _target(self, what: str, value: float, unit: str, met: bool, target: str) -> None:
        self.met += met
        self.missed += not met
        self.figure(what, value, unit, f"{'met' if met else 'MISSED'}: {target}")
