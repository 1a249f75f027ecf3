"""What the rewrite keeps, and what the reader refuses."""

import io
import struct
import zipfile

import flatbuffers
import models
import numpy as np
import pytest
from models import make, pack, schema, unpack
from test_host import REAL, load


@pytest.mark.parametrize("name", REAL)
def test_only_the_plan_is_added(name, plan):
    original = load(name)
    planned, _ = plan(original)
    assert planned.endswith(original)
    assert (len(planned) - len(original)) % 64 == 0
    before, after = unpack(original), unpack(planned)
    assert after.metadata.pop().buffer == len(before.buffers)
    after.buffers.pop()
    before.metadata = before.metadata or []
    assert pack(after) == pack(before)


def test_data_after_the_flatbuffer_is_still_found(plan):
    model = models.chain()
    model.buffers.append(make("Buffer", offset=4096, size=7))
    model.subgraphs[0].tensors[0].buffer = 1
    model.subgraphs[0].operators[0].largeCustomOptionsOffset = 4103
    file = io.BytesIO(pack(model).ljust(4096, b"\0") + b"weightsoptions")
    with zipfile.ZipFile(file, "a") as archive:
        archive.writestr("labels.txt", "cat")
    planned, _ = plan(file.getvalue())
    after = unpack(planned)
    assert planned[after.buffers[1].offset :].startswith(b"weights")
    assert planned[after.subgraphs[0].operators[0].largeCustomOptionsOffset :][:7] == b"options"
    assert zipfile.ZipFile(io.BytesIO(planned)).read("labels.txt") == b"cat"
    assert models.plan_of(planned)[0] == -1


def test_fields_of_a_newer_schema_are_kept(plan, monkeypatch):
    def start_with_more_fields(builder):
        text = builder.CreateString("from the future")
        builder.StartObject(14)
        builder.PrependUOffsetTRelativeSlot(11, text, 0)
        builder.PrependUint64Slot(13, 1 << 40, 0)

    monkeypatch.setattr(schema, "ModelStart", start_with_more_fields)
    planned, _ = plan(pack(models.chain()))
    root = flatbuffers.table.Table(planned, struct.unpack_from("<I", planned)[0])
    assert root.String(root.Pos + root.Offset(4 + 2 * 11)) == b"from the future"
    assert root.Offset(4 + 2 * 12) == 0
    assert root.GetSlot(4 + 2 * 13, 0, flatbuffers.number_types.Uint64Flags) == 1 << 40


def test_a_plan_that_shares_its_buffer_is_not_overwritten(plan):
    model = unpack(models.with_plan(pack(models.chain()), [0, 0, 0, 0]))
    model.metadata.append(make("Metadata", name="other", buffer=1))
    assert (unpack(plan(pack(model))[0]).buffers[1].data == model.buffers[1].data).all()


def nested(depth, calls):
    model = models.new_model()
    for level in range(depth):
        graph = models.Subgraph(model)
        for _ in range(calls):
            graph.run("CALL_ONCE", [], [], "CallOnceOptions", initSubgraphIndex=level + 1)
    models.Subgraph(model)
    return model


class Shared:
    """A table that is stored once, however often it is listed."""

    def __init__(self, table):
        self.table, self.offset = table, None

    def Pack(self, builder):
        self.offset = self.offset or self.table.Pack(builder)
        return self.offset


def changed(part, **fields):
    model = models.chain()
    graph = model.subgraphs[0]
    table = {
        "model": model,
        "graph": graph,
        "tensor": graph.tensors[0],
        "operator": graph.operators[0],
        "code": model.operatorCodes[0],
    }[part]
    vars(table).update(fields)
    return model


def recursive():
    model = nested(2, 1)
    model.subgraphs[1].operators[0].builtinOptions.initSubgraphIndex = 0
    return model


def repeated(tensor, count):
    return changed("graph", tensors=[Shared(tensor)] * count)


REFUSED = {
    "version is 4": lambda: changed("model", version=4),
    "no subgraph": lambda: changed("model", subgraphs=[]),
    "no tensor 9": lambda: changed("operator", inputs=[9]),
    "no tensor -2": lambda: changed("graph", outputs=[-2]),
    "no buffer 5": lambda: changed("tensor", buffer=5),
    "no operator code 7": lambda: changed("operator", opcodeIndex=7),
    "negative dimension": lambda: changed("tensor", shape=[-1, 4]),
    "x: more than 2147483647 bytes": lambda: changed("tensor", shape=[1 << 30] * 4),
    "bytes in the arena": lambda: changed("tensor", shape=[(1 << 29) - 4]),
    "leads nowhere": lambda: changed("operator", largeCustomOptionsOffset=(1 << 64) - 1),
    "lacks options": lambda: changed("code", builtinCode=models.OPERATORS.IF),
    "Ethos-U": lambda: changed("code", customCode="ethos-u"),
    "runs itself": recursive,
    "64 nested": lambda: nested(65, 1),
    "each call": lambda: nested(60, 2),
    "262144 tensors": lambda: repeated(make("Tensor"), (1 << 18) + 1),
    "list entries": lambda: repeated(make("Tensor", shape=np.ones(1 << 16, "<i4")), 1 << 10),
}


@pytest.mark.parametrize("message", REFUSED)
def test_refusals_name_the_cause(message, tenpool, tmp_path):
    result = tenpool("plan", pack(REFUSED[message]()), "--output", "out.tflite", status=1)
    assert message in result["error"]
    assert [path.name for path in tmp_path.iterdir()] == ["in.tflite"]


def test_the_most_tensors_with_one_long_name_fit_in_memory(tenpool):
    model = repeated(make("Tensor", name=b"\xff" * (1 << 20)), 1 << 18)
    model.subgraphs[0].inputs = np.arange(1 << 18, dtype="<i4")
    assert tenpool("plan", pack(model), "--planner", "bump")["buffers"] == 1 << 18


def test_other_commands_and_options(tenpool, tmp_path):
    model = pack(models.chain())
    assert tenpool("compare", model, "--in-place")["arena_bytes"] == 32
    tenpool("plan", model, "--capacity", "47", status=3)
    tenpool("plan", model, "--memory", "sram", "--output", "out.tflite", status=2)
    assert "no offline plan" in tenpool("verify", model, status=1)["error"]
    tenpool("plan", model, "--output", "plan.csv")
    assert "\nx,0,4,16," in (tmp_path / "plan.csv").read_text()
