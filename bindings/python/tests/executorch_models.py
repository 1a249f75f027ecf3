"""Our plans in ExecuTorch's runtime, against its greedy planner's. Run by check-executorch."""

import copy

import pytest
import tenpool.executorch
import torch
import torchvision
from executorch.exir import ExecutorchBackendConfig, to_edge
from executorch.exir.error import InternalError
from executorch.exir.memory_planning import Verifier
from executorch.exir.passes import MemoryPlanningPass
from executorch.exir.tensor import TensorSpec
from executorch.runtime import Runtime


def mobilenet_v2():
    model = torchvision.models.mobilenet_v2()
    images = torch.randn(2, 3, 224, 224)
    # Without statistics of its own, an untrained network's output vanishes.
    for module in model.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = 1.0
    model(images)
    return model, (images[:1].clone(),)


def transformer():
    layer = torch.nn.TransformerEncoderLayer(128, 4, 512, batch_first=True, activation="gelu")
    model = torch.nn.TransformerEncoder(layer, 4, enable_nested_tensor=False)
    return model, (torch.randn(1, 64, 128),)


def branches_and_state():
    class Model(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("total", torch.zeros(64))

        def forward(self, x):
            held = x.cos()
            y = torch.cond(x.sum() > 0, lambda x: x.sin() * x + x, lambda x: x.exp() - x, (x,))
            self.total.add_(y)
            return y * held + self.total

    return Model(), (torch.randn(64),)


def overlapping(alignment, specs, *arguments):
    """Our arena, with every tensor at its start."""
    sizes = tenpool.executorch.algorithm(alignment, specs, *arguments)
    for spec in specs:
        spec.mem_offset = 0
    return sizes


def export(edge, planning_pass):
    config = ExecutorchBackendConfig(memory_planning_pass=planning_pass)
    return copy.deepcopy(edge).to_executorch(config)


def check_reuse(program):
    exported = program.exported_program()
    verifier = Verifier(exported.graph_module, True, True, True, exported.graph_signature)
    return verifier.verify_storage_reuse()


def run(program, inputs):
    """Returns the outputs of two runs, and the arena that the program asks the runtime for."""
    loaded = Runtime.get().load_program(program.buffer)
    method = loaded.load_method("forward")
    outputs = [method.execute([x * sign for x in inputs])[0].clone() for sign in (1, -1)]
    (stored,) = program.executorch_program.execution_plan
    return torch.stack(outputs), stored.non_const_buffer_sizes[1]


@pytest.mark.parametrize("build", [mobilenet_v2, transformer, branches_and_state])
def test_same_outputs_in_a_smaller_arena(build):
    torch.manual_seed(0)
    model, inputs = build()
    edge = to_edge(torch.export.export(model.eval(), inputs))
    expected, greedy_bytes = run(export(edge, MemoryPlanningPass()), inputs)
    assert expected.isfinite().all() and not torch.equal(expected[0], expected[1])

    returned = []

    def recorded(*arguments):
        returned[:] = tenpool.executorch.algorithm(*arguments)
        return list(returned)

    program = export(edge, MemoryPlanningPass(memory_planning_algo=recorded))
    assert check_reuse(program) > 0
    outputs, our_bytes = run(program, inputs)
    print(f"\n{build.__name__}: greedy {greedy_bytes} bytes, tenpool {our_bytes} bytes")
    assert outputs.numpy().tobytes() == expected.numpy().tobytes()
    assert our_bytes == returned[1] <= greedy_bytes

    bad = export(edge, MemoryPlanningPass(memory_planning_algo=overlapping))
    with pytest.raises(InternalError, match="overlap"):
        check_reuse(bad)
    assert not torch.equal(run(bad, inputs)[0], expected)


def test_aliases_arenas_and_padding():
    def spec(elements, lifetime, **fields):
        made = TensorSpec(torch.float32, torch.Size([elements]))
        vars(made).update(lifetime=lifetime, **fields)
        return made

    base, later, apart = spec(16, [0, 1]), spec(4, [3, 3]), spec(4, [0, 0], mem_id=3)
    alias = spec(4, [1, 3], storage_base=base, storage_base_offset=32)
    sizes = tenpool.executorch.algorithm(16, {base, later, apart, alias}, None, None, 64)
    assert sizes == [0, 80 + 64, 0, 16 + 64]
    assert (alias.mem_id, alias.mem_offset, apart.mem_id) == (1, base.mem_offset + 32, 3)
