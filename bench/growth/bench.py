"""Each reading command on ten times its usual input, which may take twelve times as long."""

from measure import Results
from reading import COMMANDS, RECORDING, make_up, read
from support.sandbox import Sandbox

FURTHER = {
    "path": ("path", RECORDING, "--thread", "1"),
    "explain --top 0": ("explain", RECORDING, "--top", "0"),
    "export --all": ("export", RECORDING, "--all", "-o", "/dev/null"),
}

# A shape's usual number of events, and the commands that read it.
SHAPES = {
    "mixed": (1_000_000, COMMANDS),
    "sends": (1_000_000, {"report": COMMANDS["report"]}),
    "reused": (1_000_000, {"report": COMMANDS["report"]}),
    "browser": (500_000, COMMANDS | FURTHER),
    "crowd": (15_000, COMMANDS | FURTHER),  # 3,000 calls from 300 callers
    "hung": (10_000, COMMANDS | FURTHER),
}


def cpu_time(box: Sandbox, command: tuple[str, ...]) -> float:
    """The best of three rounds, each of a third of a second or more."""
    once = read(box, *command, afresh=True).cpu
    repeats = 1 + int(0.33 / max(once, 0.01))
    return min(read(box, *command, repeats=repeats, afresh=True).cpu for _ in range(3))


def run(box: Sandbox, results: Results) -> None:
    for shape, (events, commands) in SHAPES.items():
        make_up(box, shape, events)
        usual = {name: cpu_time(box, command) for name, command in commands.items()}
        make_up(box, shape, 10 * events)
        for name, command in commands.items():
            large = cpu_time(box, command)
            results.at_most(f"{shape}: {name}, {large:.2f} s / {usual[name]:.3f} s",
                            large / usual[name], 12)
