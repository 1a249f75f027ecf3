import dataclasses
import pickle
from pathlib import Path
from xml.etree import ElementTree

import pytest
import tenpool
from tenpool import Buffer, Gap, Problem, Report, StepGraph, read_plan, read_problem

ROOT = Path(__file__).parents[3]
THREE = [Buffer(0, 2, 64), Buffer(1, 3, 32), Buffer(2, 4, 64)]


def test_a_file_is_planned_written_and_read_back(tmp_path):
    problem = read_problem(ROOT / "examples/resnet18-train.csv")
    plan = tenpool.plan(problem)
    assert plan.arena_bytes == problem.lower_bound == 422_494_208
    assert tenpool.plan(problem.buffers) == plan == tenpool.verify(problem, plan.offsets)
    for name in "plan.csv", "plan.JSON":
        problem.write(tmp_path / name, plan)
        again, stored = read_plan(str(tmp_path / name))
        assert (again.names, stored) == (problem.names, plan)
        assert [buffer.offset for buffer in read_problem(tmp_path / name).buffers] == plan.offsets
        assert read_problem(tmp_path / name, unpin=True).buffers == problem.buffers


def test_every_constraint_survives_a_file(tmp_path):
    constrained = Buffer(0, 9, 64, alignment=16, hint=32, memory=1, benefit=5)
    gapped = dataclasses.replace(constrained, gaps=(Gap(2, 4), Gap(5, 6, (0, 8))), hint=None)
    for problem in [
        Problem([constrained, gapped, Buffer(0, 1, 8, offset=8)], memories=[16, None]),
        Problem([Buffer.used_by([0, 2], 8)], names=['a,"b"'], steps=StepGraph(3, [(0, 2)])),
    ]:
        problem.write(tmp_path / "problem.json")
        again = read_problem(tmp_path / "problem.json")
        for field in "buffers", "names", "memories", "steps":
            assert getattr(again, field) == getattr(problem, field)
    assert (again.steps, again.names) == (StepGraph(3, [(0, 2)]), ('a,"b"',))
    assert Problem([constrained, gapped], memories=[16, None]).buffers == (constrained, gapped)


def test_a_spreadsheet_with_memories_and_a_snapshot(tmp_path):
    path = tmp_path / "sheet.csv"
    path.write_text("My buffers\n\nID;Lower;Upper;Size\nx;0;2;64\ny;1;3;32\n")
    problem = read_problem(path, memories={"sram": 64, "dram": None})
    assert (problem.names, problem.memories) == (("x", "y"), {"sram": 64, "dram": None})
    assert tenpool.plan(problem).memory_of == [0, 1]
    assert read_problem(ROOT / "fuzz/seeds/snapshot/snapshot.pickle").lower_bound > 0


def test_memory_from_before_a_snapshot_counts_against_a_capacity(tmp_path):
    events = [("alloc", 1, 1024), ("free_completed", 1, 1024), ("free_completed", 2, 4096)]
    trace = [dict(zip(("action", "addr", "size"), event, strict=True)) for event in events]
    (tmp_path / "step.pickle").write_bytes(pickle.dumps({"device_traces": [trace]}))
    problem = read_problem(tmp_path / "step.pickle")
    assert problem.earlier_bytes == 4096 and "before the recording" in problem.remarks[-1]
    plan = tenpool.plan(problem, capacity=5120)
    assert "does not fit" not in str(Report(problem, plan, capacity=5120))
    for capacity in 2048, 5119:
        with pytest.raises(tenpool.DoesNotFit) as refusal:
            tenpool.plan(problem, capacity=capacity)
        assert refusal.value.missing_bytes == 5120 - capacity
        assert "does not fit" in str(Report(problem, plan, capacity=capacity))


def test_faults_name_the_file_and_lose_nothing(tmp_path):
    path = tmp_path / "plan.csv"
    with pytest.raises(FileNotFoundError, match="plan.csv"):
        read_problem(path)
    with pytest.raises(ValueError, match="expected a .csv"):
        read_problem(tmp_path / "plan.xlsx")
    path.write_text("id,lower,upper,size\nx,0,2,many\n")
    with pytest.raises(tenpool.InvalidFile, match="plan.csv: line 2, column 4"):
        read_problem(path)
    path.write_text(overlapping := "id,lower,upper,size,offset\nx,0,2,8,0\ny,1,3,8,4\n")
    with pytest.raises(tenpool.InvalidPlan):
        read_plan(path)
    with pytest.raises(tenpool.InvalidPlan):
        Problem(THREE).write(path, tenpool.plan(THREE[:2]))
    with pytest.raises(tenpool.InvalidFile, match="step graph"):
        Problem([Buffer.used_by([0], 8)], steps=StepGraph(1, [])).write(path)
    assert path.read_text() == overlapping
    with pytest.raises(tenpool.InvalidProblem, match="its own memories"):
        tenpool.plan(Problem(THREE), memories=[8])


def test_reports_keep_names_as_text(tmp_path):
    problem = Problem(THREE, names=["</script><b>", "hidden"])
    report = Report(problem, tenpool.plan(problem), title="<i>", facts=[("batch", "4", "images")])
    assert all(words in str(report) for words in ("optimal", "96 bytes", "hidden", "images"))
    report.write(tmp_path / "page.html")
    report.write(tmp_path / "picture.svg")
    assert "</script><b>" not in (tmp_path / "page.html").read_text()
    assert any(
        "<i>" in text for text in ElementTree.parse(tmp_path / "picture.svg").getroot().itertext()
    )
    with pytest.raises(ValueError, match=".html or .svg"):
        report.write(tmp_path / "page.pdf")


def test_a_report_shows_an_overlap_and_a_plan_that_is_too_large():
    problem = Problem(THREE, names="abc")
    assert "invalid" in str(Report(problem, [0, 60, 96]))
    assert "invalid" in str(Report(problem, [0]))
    assert "does not fit" in str(Report(problem, [0, 64, 96], capacity=100))
