"""Unwinding one stack with warm caches, beside glibc's backtrace() on the same stack."""

from measure import Results
from support.sandbox import Sandbox


def run(box: Sandbox, results: Results) -> None:
    depth, glibc, running, blocked = map(int, box.run(box.program("bench_unwind")).stdout.split())
    results.figure(f"backtrace(), {depth} frames", glibc, "ns")
    results.figure("a running thread's stack", running, "ns")
    results.figure("a blocked thread's stack", blocked, "ns")
    results.at_most("a running thread's stack, against backtrace()", running / glibc, 1, "x")
