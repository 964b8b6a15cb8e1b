"""A short range of a recording with no index may be read without the rest. No answer may differ."""

import pytest

COMMANDS = ("report --json", "report", "explain --json --top 20", "explain", "messages --json",
            "messages", "check --budget *:p99<1us --forbid *1", "check --json --budget *:max<1us",
            "diff --json --all recording.ipcprof recording.ipcprof")


def said(box, command, folder):
    """Also whether an index is there afterwards, as it is once the whole has been read."""
    scratch = box.path / folder
    box.run("mkdir", "-p", scratch)
    result = box.ipcprof(*command.split(), status=None,
                         env={"IPCPROF_SCRATCH": str(scratch), "IPCPROF_MEMORY": "32M"})
    return result.returncode, result.stdout, result.stderr, any(scratch.glob("*/*"))


def compare(box, start, length, commands=COMMANDS):
    """Returns whether every command took the shortcut."""
    took_shortcut = True
    for number, command in enumerate(commands):
        command += f" --range {start}ns..{start + length}ns"
        *whole, is_indexed = said(box, command, "whole")
        *part, has_read_all = said(box, command, f"part-{start}-{number}")
        assert is_indexed and whole[1] and part == whole, command
        took_shortcut &= not has_read_all
    return took_shortcut


def read_whole(box):
    """Makes the index, and returns the report."""
    said(box, "report", "whole")
    return box.json("report", env={"IPCPROF_SCRATCH": str(box.path / "whole")})


def make_up(box, shape, events):
    box.run(box.program("made_up_traffic"), "recording.ipcprof", shape, events)
    return read_whole(box)


def test_a_range_has_a_call_that_began_long_before_it(box):
    longest = make_up(box, "tangled", 3_000_000)["stalls"][0]
    start = longest["start_ns"] + longest["duration_ns"] * 9 // 10
    assert longest["duration_ns"] > 10**9
    assert compare(box, start, 10**6, ("report --json", "messages"))
    assert f"#{longest['id']} " in said(box, f"report --range {start}ns..{start}ns", "part")[1]


@pytest.mark.long
def test_a_range_in_a_backlog_has_the_messages_that_were_sent_before_it(box):
    report = make_up(box, "tangled", 3_000_000)
    backlog = next(finding for finding in report["findings"] if finding["kind"] == "backlog")
    start = backlog["start_ns"] + backlog["duration_ns"] // 2
    assert backlog["duration_ns"] > 50 * 10**6
    assert compare(box, start, 10**6, COMMANDS[::2])
    assert "Its queue grew" in said(box, f"report --range {start}ns..{start}ns", "part")[1]


@pytest.mark.long
@pytest.mark.parametrize("shape", ["tangled", "mixed", "sends", "scattered"])
def test_every_command_answers_as_from_the_whole_wherever_the_range_lies(box, shape):
    end = make_up(box, shape, 4_000_000)["duration_ns"] - 10**9
    shortcuts = [compare(box, end * step // 4, 2 * 10**6) for step in range(5)]
    assert all(shortcuts[:-1])


@pytest.mark.long
@pytest.mark.parametrize("shape", ["browser", "hung"])
def test_what_is_not_plain_is_read_whole(box, shape):
    end = make_up(box, shape, 1_500_000)["duration_ns"] - 10**9
    assert not compare(box, end // 2, 5 * 10**6, COMMANDS[:1])


@pytest.mark.long
def test_a_damaged_recording_is_read_whole(box):
    box.run(box.program("made_up_traffic"), "recording.ipcprof", "mixed", 4_000_000)
    with open(box.path / "recording.ipcprof", "r+b") as recording:
        recording.seek(50000)
        recording.write(b"damage")
    assert not compare(box, read_whole(box)["duration_ns"] * 2 // 3, 5 * 10**6, COMMANDS[:1])


@pytest.mark.long
@pytest.mark.parametrize("trace", ["off", "sample"])
def test_a_real_programs_range_is_read_without_the_rest(box, trace):
    box.record(box.program("steady_calls"), flags=[f"--trace={trace}"])
    report = read_whole(box)
    assert report["lost_events"] == 0
    assert compare(box, report["duration_ns"] // 2, 5 * 10**6)


def test_a_range_with_no_call_near_it_does_not_deny_the_others(box):
    box.run(box.program("made_up_traffic"), "recording.ipcprof", "sends", 1_500_000)
    _, out, _, has_read_all = said(box, "explain --range 2s..2001ms", "part")
    assert out.startswith("No sync call passes the filters.") and not has_read_all
