"""The commands, as the program's own help describes them."""

import re
import subprocess
from dataclasses import dataclass

from support.sandbox import BUILD


@dataclass
class Command:
    name: str
    help: str

    def section(self, heading):
        return self.help.split(f"\n{heading}:\n")[1].split("\n\n")[0]

    @property
    def options(self):
        """Each long option, with what help calls its value."""
        return dict(re.findall(r"^  (?:-\w, |    )(--[\w-]+)(?: (\S+))?", self.section("options"),
                               re.M))

    @property
    def letters(self):
        return set(re.findall(r"^  (-\w),", self.section("options"), re.M))

    @property
    def actions(self):
        operands = self.help.splitlines()[0].partition("[OPTION...] ")[2]
        return [part.split()[0] for part in operands.split("|")] if operands[:1].islower() else []


def read_help(*command):
    return subprocess.run([BUILD / "bin/ipcprof", *command, "--help"], capture_output=True,
                          text=True, check=True, timeout=60).stdout


COMMANDS = {name: Command(name, read_help(name))
            for name in re.findall(r"^  (\w+)  +\w", read_help(), re.M)}
