"""Runs the benchmarks: each bench/NAME/bench.py has a function run(box, results)."""

import importlib
import shutil
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parent / "tests"))

from measure import Results  # noqa: E402
from support.sandbox import Sandbox, stage_build  # noqa: E402


def main(chosen: list[str]) -> int:
    known = sorted(path.parent.name for path in HERE.glob("*/bench.py"))
    if unknown := set(chosen) - set(known):
        print(f"no benchmark {', '.join(unknown)}; there are: {', '.join(known)}", file=sys.stderr)
        return 2
    results = Results()
    stage = stage_build()
    try:
        for name in chosen or known:
            print(f"\n{name}", flush=True)
            box = Sandbox(stage)
            try:
                importlib.import_module(f"{name}.bench").run(box, results)
            finally:
                box.close()
    finally:
        shutil.rmtree(stage)
    print(f"\n{results.met} targets met, {results.missed} missed")
    return 1 if results.missed else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
