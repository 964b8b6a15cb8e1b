"""The sampler is suspended while threads take only very short turns. storms_test.c has the rules."""

import pytest


def record_storm(box, **options):
    box.record(box.program("stormy"), **options)
    return [caveat for caveat in box.json("report")["caveats"] if "suspended" in caveat["text"]]


@pytest.mark.parametrize("scheme", ["cpu", "thread"])
def test_a_slow_call_after_a_storm_keeps_its_culprit(box, scheme):
    # On a crowded machine, the quick calls may be too slow to make a storm.
    for _ in range(10):
        if caveats := record_storm(box, env={"IPCPROF_PERF_EVENTS": scheme}):
            break
    assert [caveat["kind"] for caveat in caveats] == ["notice"]
    assert "--trace=sample" in caveats[0]["text"]

    call = box.json("explain", "--name", "Slow")["calls"][0]
    assert "crunch" in call["culprit"]["stack"]
    box.ipcprof("check", "--budget", "Slow:max<10s")


def test_sampling_that_was_asked_for_is_never_suspended(box):
    assert not record_storm(box, flags=["--trace=sample"])
