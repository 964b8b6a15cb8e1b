"""Runs libFuzzer targets: this is `./dev fuzz`. The corpus stays in the build folder, so each run
goes on from the last."""

import argparse
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

from seeds import write_seeds
from support.sandbox import ROOT

FUZZ_BUILD = ROOT / "build-fuzz"


def built_targets():
    return sorted(path.name for path in (FUZZ_BUILD / "fuzz").glob("*"))


def fuzz(name, corpus, seeds, *flags):
    """Returns the finished process. An input that fails is kept in build-fuzz/findings."""
    findings = FUZZ_BUILD / "findings"
    for folder in (corpus, findings):
        folder.mkdir(parents=True, exist_ok=True)
    # Addresses reach the mutator through comparisons, so they must be the same in each run.
    fixed = ["setarch", "-R"] if subprocess.run(["setarch", "-R", "true"]).returncode == 0 else []
    command = [*fixed, FUZZ_BUILD / "fuzz" / name, "-timeout=25", "-rss_limit_mb=2048",
               "-malloc_limit_mb=256", "-reload=0", "-print_final_stats=1",
               f"-artifact_prefix={findings}/{name}-", *flags, corpus, seeds]
    env = {"PATH": os.environ["PATH"], "UBSAN_OPTIONS": "print_stacktrace=1"}
    return subprocess.run(command, env=env, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL,
                          stderr=subprocess.PIPE, text=True, errors="backslashreplace")


def last_number(key, log):
    return int(([0] + re.findall(rf"{key}: +(\d+)", log))[-1])


def failure(log):
    """The log without libFuzzer's progress."""
    return "\n".join(line for line in log.splitlines()
                     if not re.match(r"#\d+\t|INFO:|\tNEW_FUNC|stat::", line))


def main():
    parser = argparse.ArgumentParser(prog="./dev fuzz", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(built_targets()))
    parser.add_argument("--seconds", type=int, default=180, help="for each target (180)")
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="targets at a time")
    options = parser.parse_args()
    known = write_seeds(FUZZ_BUILD / "seeds")
    if unknown := set(options.names) - set(known):
        parser.error(f"no target is called {', '.join(unknown)}; choose from {', '.join(known)}")
    if options.seconds < 1 or options.jobs < 1:
        parser.error("--seconds and --jobs must be at least 1")

    def run(name):
        result = fuzz(name, FUZZ_BUILD / "corpus" / name, FUZZ_BUILD / "seeds" / name,
                      f"-max_total_time={options.seconds}")
        print(f"{name:14} {'FAILED' if result.returncode else 'ok':6} "
              f"{last_number('executed_units', result.stderr):>11,} inputs, "
              f"{last_number('cov', result.stderr):>6,} edges" +
              (f"\n{failure(result.stderr)}" if result.returncode else ""), flush=True)
        return result.returncode

    with ThreadPoolExecutor(options.jobs) as pool:
        return int(any(list(pool.map(run, options.names or known))))


if __name__ == "__main__":
    sys.exit(main())
