"""The command against ../shared, under a memory cap, and on a terminal."""

import json
import os
import pickle
import pty
import resource
import signal
import subprocess
import sys
import termios
from pathlib import Path

import pytest

TENPOOL = os.environ["TENPOOL"]
SHARED = Path("../shared")
HEADER = b"id,lower,upper,size\n"
MIB = 1 << 20


def run(*arguments, limit=(resource.RLIMIT_AS, 1 << 30)):
    def impose():
        resource.setrlimit(limit[0], (limit[1], limit[1]))

    line = [TENPOOL, *arguments, "--json", "--effort", "fast", "--threads", "1"]
    done = subprocess.run(line, check=False, capture_output=True, preexec_fn=impose)
    return done.returncode, json.loads(done.stdout or "null")


def check_plan(problem, plan):
    subprocess.run([sys.executable, SHARED / "tools/check_plan.py", problem, plan], check=True)


def test_the_sample_snapshot_gives_the_trace_recorded_from_it(tmp_path):
    snapshot, plan = SHARED / "samples/resnet18-train.snapshot.pickle", tmp_path / "plan.csv"
    status, result = run("plan", snapshot, "--output", plan)
    assert (status, result["lower_bound"]) == (0, 422_494_208)
    check_plan(SHARED / "corpus/torch/resnet18-train.csv", plan)


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
def test_a_snapshot_with_deep_stacks_of_frames(tmp_path, protocol):
    events = []
    for block in range(5000):
        frames = [{"filename": f"/m{n}.py", "line": block, "name": "f"} for n in range(30)]
        event = {"addr": (1 << 47) + block % 2, "size": 1000, "frames": frames}
        events += [{**event, "action": "alloc"}, {**event, "action": "free_completed"}]
    snapshot = {"device_traces": [events], "other": [{1}, b"bytes", 1.5, None, 1 << 200]}
    (tmp_path / "in.pickle").write_bytes(pickle.dumps(snapshot, protocol))
    status, result = run("plan", tmp_path / "in.pickle", "--output", tmp_path / "plan.csv")
    assert (status, result["buffers"], result["arena_bytes"]) == (0, 5000, 1024)
    assert (tmp_path / "plan.csv").read_text().endswith(",1024,m0.py:4999 f,0\n")


def test_the_independent_checker_accepts_our_csv(tmp_path):
    problem, plan = tmp_path / "in.csv", tmp_path / "plan.csv"
    problem.write_bytes(HEADER + b'-1,-3,2,16\n+2,0,2,0\n"a,b",1,3,16\n/x/y:0,1,2,8\n')
    assert run("plan", problem, "--output", plan)[0] == 0
    check_plan(problem, plan)


JSON = b'{"format":"tenpool-problem","version":1,'
OVERSIZED = {
    "rows.csv": lambda: HEADER + b"a,0,1,1\n" * 10_000_001,
    "cells.csv": lambda: HEADER + b"," * (100 << 20),
    "buffers.json": lambda: JSON + b'"buffers":[' + b"{}," * 10_000_000 + b"{}]}",
    "deep.json": lambda: JSON + b'"buffers":' + b"[" * (20 << 20),
    "steps.json": lambda: JSON + b'"buffers":[],"steps":{"count":4000000000,"edges":[]}}',
    "lists.pickle": lambda: b"\x80\x04" + b"]" * (100 << 20) + b".",
    "terabyte.pickle": lambda: b"\x80\x04\x8e" + (1 << 40).to_bytes(8, "little"),
}


@pytest.mark.parametrize("name", OVERSIZED)
def test_oversized_files_are_refused_within_a_gibibyte(tmp_path, name):
    (tmp_path / name).write_bytes(OVERSIZED[name]())
    status, result = run("plan", tmp_path / name)
    (tmp_path / name).unlink()
    assert status == 1 and name in result["error"]


def test_a_file_larger_than_memory_is_an_error(tmp_path):
    with (tmp_path / "sparse.csv").open("wb") as file:
        file.truncate(1 << 40)
    assert run("plan", tmp_path / "sparse.csv")[0] == 1


def test_a_write_that_is_killed_keeps_the_old_output(tmp_path):
    (tmp_path / "plan.csv").write_text("old")
    limit = (resource.RLIMIT_FSIZE, 1000)
    status, _ = run("plan", "examples/resnet18-train.csv", "-o", tmp_path / "plan.csv", limit=limit)
    assert status == -signal.SIGXFSZ
    assert (tmp_path / "plan.csv").read_text() == "old"


HARD = SHARED / "corpus/minimalloc/D.1048576.csv"


def interrupt(*arguments):
    """What the command prints after Ctrl-C during its search."""
    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 100))
    line = [TENPOOL, *arguments, "--time-limit", "60"]
    environment = {**os.environ, "TERM": "xterm"}
    with subprocess.Popen(line, stdout=subprocess.PIPE, stderr=terminal, env=environment) as child:
        os.close(terminal)
        shown = b""
        while b"Ctrl-C keeps it" not in shown:
            shown += os.read(screen, 4096)
        child.send_signal(signal.SIGINT)
        printed = child.stdout.read()
    assert child.returncode == 0
    return printed


def test_ctrl_c_during_progress_keeps_the_best_plan(tmp_path):
    plan = tmp_path / "plan.csv"
    assert json.loads(interrupt("plan", HARD, "--output", plan, "--json"))["interrupted"]
    check_plan(HARD, plan)


def test_ctrl_c_in_compare_and_verify_is_reported(tmp_path):
    plan = tmp_path / "plan.csv"
    assert run("plan", HARD, "--planner", "bump", "--output", plan)[0] == 0
    assert b"stopped by Ctrl-C" in interrupt("compare", HARD)
    assert b"stopped by Ctrl-C" in interrupt("verify", plan)
    assert json.loads(interrupt("verify", plan, "--json"))["interrupted"]


def snapshot_of(tmp_path, events, segments=()):
    trace = [
        {"action": action, "addr": at * MIB, "size": size * MIB} for action, at, size in events
    ]
    snapshot = {"segments": list(segments), "device_traces": [trace]}
    (tmp_path / "in.pickle").write_bytes(pickle.dumps(snapshot))
    return tmp_path / "in.pickle"


def test_memory_from_before_a_recording_is_stated_and_counted(tmp_path):
    def segment(device, *blocks):
        listed = [{"size": size * MIB, "state": state} for size, state in blocks]
        return {"device": device, "address": 0, "blocks": listed}

    used = "active_allocated"
    segments = [segment(0, (500, used), (20, used), (9, "inactive")), segment(1, (7, used))]
    path = snapshot_of(tmp_path, [("alloc", 500, 20), ("free_completed", 600, 200)], segments)
    status, result = run("plan", path, "--capacity", "720MiB", "--report", tmp_path / "a.html")
    assert (status, result["earlier_bytes"]) == (0, 700 * MIB)
    assert "700.0 MiB was allocated before" in (tmp_path / "a.html").read_text()
    for capacity in (64, 719):
        status, result = run("plan", path, "--capacity", f"{capacity}MiB")
        assert (status, result["does_not_fit"]["missing_bytes"]) == (3, (720 - capacity) * MIB)
    assert run("plan", path, "--memory", "gpu=719MiB")[0] == 3
    sample = run("plan", SHARED / "samples/resnet18-train.snapshot.pickle")[1]
    assert sample["earlier_bytes"] // MIB == 220


def test_a_recording_that_skips_frees(tmp_path):
    requested = snapshot_of(tmp_path, [("alloc", 1, 1), ("free_requested", 1, 1)] * 9)
    assert run("plan", requested)[1]["arena_bytes"] == MIB
    status, result = run("plan", snapshot_of(tmp_path, [("alloc", 1, 1)] * 9))
    assert status == 1 and "skip_actions" in result["error"]
    emptied = {"address": 0, "blocks": [{"size": 9 * MIB, "state": "inactive"}]}
    status, result = run("plan", snapshot_of(tmp_path, [("alloc", 1, 1)], [emptied]))
    assert status == 1 and "skip_actions" in result["error"]
