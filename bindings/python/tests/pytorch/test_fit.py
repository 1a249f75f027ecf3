"""`fit` as a user meets it."""

import copy
import inspect
import io
import pickle

import pytest
import tenpool
import torch
from against_eager import check, check_peak, measured_peak, outcome, smallest_budget, training
from tenpool.torch import DoesNotFit, GraphBreakWarning, fit
from torch import nn
from torch.testing import assert_close

AMPLE = "1GiB"


def convolutions(depth=4):
    def block():
        return nn.Conv2d(8, 8, 3, padding=1), nn.BatchNorm2d(8), nn.ReLU(True), nn.Dropout(0.2)

    layers = [layer for _ in range(depth) for layer in block()]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(8, 3))


def perceptron(depth=4):
    return nn.Sequential(*(layer for _ in range(depth) for layer in (nn.Linear(16, 16), nn.Tanh())))


def test_every_budget_gives_eager_results_within_it(device):
    model = convolutions(6).to(device)
    step = training(torch.randn(8, 8, 32, 32, device=device))
    step(model), model.zero_grad()
    eager = measured_peak(lambda: (step(model), model.zero_grad()), device)
    smallest = smallest_budget(model, step)
    assert smallest < eager / 2
    repeats = []
    for budget in smallest, (smallest + eager) // 2, 2 * eager:
        fitted = check(model, step, budget)
        assert check_peak(fitted, step, device) > 0.9 * fitted.memory_plan.peak_bytes
        assert fitted.memory_plan.smallest_bytes == smallest
        repeats.append(len(fitted.memory_plan.recomputed))
        model.zero_grad()
    assert repeats[0] > repeats[1] > repeats[2] == 0


def test_a_budget_that_is_too_small_names_the_smallest_and_changes_nothing():
    model, step = convolutions(2), training(torch.randn(2, 8, 8, 8))
    smallest = smallest_budget(model, step)
    before = copy.deepcopy((model.state_dict(), torch.get_rng_state()))
    with pytest.raises(tenpool.DoesNotFit, match=f"work is {smallest} bytes") as refusal:
        step(fit(model, smallest - 1))
    assert (refusal.value.missing_bytes, refusal.value.proved) == (1, False)
    assert_close((model.state_dict(), torch.get_rng_state()), before, rtol=0, atol=0)


def test_bad_arguments_are_refused_at_once():
    for budget in "lots", "-1MiB", "", "1.5", -1, None, True, float("nan"):
        with pytest.raises(ValueError, match="number of bytes"):
            fit(perceptron(), budget)
    with pytest.raises(TypeError, match="Module"):
        fit(torch.relu, AMPLE)


def test_the_plan_names_what_is_recomputed_and_draws_it(tmp_path):
    model = nn.ModuleDict({"body": perceptron(6)})
    model.forward = lambda x: model["body"](x).sum()
    step = training(torch.randn(512, 16))
    fitted = fit(model, smallest_budget(model, step))
    assert fitted.memory_plan is None
    step(fitted)
    plan = fitted.memory_plan
    assert "body.0 addmm" in plan.recomputed and 0 < plan.added_seconds < plan.seconds
    assert "recomputed" in str(plan)
    plan.write_report(tmp_path / "plan.html")
    assert "body.0 addmm again" in (tmp_path / "plan.html").read_text()


def test_a_dropout_mask_is_kept_in_a_byte_for_each_element():
    model = nn.Sequential(nn.Linear(16, 16), *(nn.Dropout(0.1) for _ in range(16)))
    x = torch.randn(16384, 16)
    # As floats, the masks alone would take 16 times the input's bytes.
    fitted = check(model, training(x), 10 * x.nbytes)
    assert not [name for name in fitted.memory_plan.recomputed if "bernoulli" in name]


def test_it_trains_like_the_plain_module_with_an_optimiser_and_accumulation(device):
    plain = convolutions(2).to(device)
    batches = torch.randn(6, 4, 8, 8, 8, device=device)
    model = copy.deepcopy(plain)
    fitted = fit(model, smallest_budget(model, training(batches[0])))
    for module in plain, fitted:
        torch.manual_seed(1)
        optimiser = torch.optim.AdamW(module.parameters())
        for number, batch in enumerate(batches):
            training(batch)(module)
            if number % 2:
                optimiser.step()
                optimiser.zero_grad()
    assert_close(fitted.state_dict(), plain.state_dict(), rtol=0, atol=0)


def test_it_shares_names_attributes_and_overridden_methods():
    class Frozen(nn.Sequential):
        def train(self, mode=True):
            super().train(mode)
            self[1].eval()
            return self

        def describe(self):
            return self.label

    model = Frozen(*convolutions(1))
    fitted = fit(fit(model, 1), AMPLE)
    fitted.label = "ours"
    assert fitted.__wrapped__ is model and fitted.describe() == "ours"
    assert fitted[0] is model[0] and list(fitted) == list(model) and len(fitted) == len(model)
    assert inspect.signature(fitted.forward) == inspect.signature(model.forward)
    assert fitted.eval().train() is fitted and model.training and not model[1].training
    assert fitted.double() is fitted and model[0].weight.dtype == torch.float64
    assert dict(fitted.named_parameters()).keys() == dict(model.named_parameters()).keys()
    ours, theirs = nn.Sequential(fitted), nn.Sequential(Frozen(*convolutions(1)).double())
    ours.load_state_dict(theirs.state_dict())
    assert_close(ours.state_dict(), theirs.state_dict())
    assert ours.state_dict()._metadata == theirs.state_dict()._metadata


def test_it_can_be_copied_and_saved_after_a_call():
    fitted, x = fit(perceptron(1), AMPLE), torch.randn(2, 16)
    expected, file = fitted(x), io.BytesIO()
    torch.save(fitted, file)
    loaded = torch.load(io.BytesIO(file.getvalue()), weights_only=False)
    for other in copy.deepcopy(fitted), loaded:
        assert other[0].weight is not fitted[0].weight and torch.equal(other(x), expected)
        assert other.memory_plan.budget == 1 << 30
    with pytest.raises(DoesNotFit) as refusal:
        fit(fitted, 0)(x)
    assert pickle.loads(pickle.dumps(refusal.value)).smallest_bytes == refusal.value.smallest_bytes


def test_new_shapes_and_modes_are_each_planned(device):
    plain = convolutions(1).to(device)
    fitted = fit(copy.deepcopy(plain), AMPLE)
    peaks = {}
    for batch in 2, 3, 4, 5, 6, 7, 2:
        step = training(torch.randn(batch, 8, 16, 16, device=device))
        assert_close(outcome(fitted, step, 0), outcome(plain, step, 0), rtol=0, atol=0)
        peaks[batch] = fitted.memory_plan.peak_bytes
    assert list(peaks.values()) == sorted(set(peaks.values()))
    x = torch.randn(4, 8, 16, 16, device=device)
    fitted.eval(), plain.eval()
    assert_close(outcome(fitted, training(x), 0), outcome(plain, training(x), 0), rtol=0, atol=0)
    for mode in torch.no_grad, torch.inference_mode:
        with mode():
            assert torch.equal(fitted(x.clone()), plain(x)) and not fitted(x).requires_grad
            check_peak(fitted, lambda module: module(x), device)
        assert fitted.memory_plan.peak_bytes < peaks[4]


def test_changes_to_the_module_are_noticed():
    plain, step = convolutions(1), training(torch.randn(2, 8, 8, 8))
    fitted = fit(copy.deepcopy(plain), AMPLE)
    changes = [
        lambda module: None,
        lambda module: setattr(module[3], "p", 0.6),
        lambda module: module[0].requires_grad_(False),
        lambda module: module[2].register_forward_hook(lambda _, __, output: output * 2),
    ]
    for change in changes:
        change(plain), change(fitted)
        assert_close(outcome(fitted, step, 0), outcome(plain, step, 0), rtol=0, atol=0)


def test_autocast(device):
    x = torch.randn(4, 8, 16, 16, device=device)

    def step(module):
        with torch.autocast(device, torch.bfloat16):
            output = module(x)
        output.float().square().sum().backward()
        return output.detach()

    fitted = check(convolutions(3).to(device), step)
    check_peak(fitted, step, device)
    assert step(fitted).dtype == torch.bfloat16


def test_the_first_call_can_be_profiled_and_stays_within_the_budget():
    model, step = perceptron(), training(torch.randn(300, 16))
    fitted = fit(model, smallest_budget(model, step))
    assert measured_peak(lambda: step(fitted)) <= fitted.memory_plan.budget


class Breaking(nn.Module):
    def __init__(self, cause):
        super().__init__()
        self.before, self.after, self.cause = perceptron(), perceptron(), cause
        self.dropout, self.calls = nn.Dropout(), 0

    def forward(self, x):
        self.calls += 1
        return self.after(self.cause(self.dropout(self.before(x)))).sum()


def branches(x):
    return x if x.sum() > 0 else -x


def reads(x):
    return x * x.max().item()


def selects(x):
    return x[x[:, 0] > 0]


def prints(x):
    return print(end="") or x


@pytest.mark.parametrize("cause", [branches, reads, selects, prints])
def test_a_graph_break_is_named_once_and_the_results_are_right(cause):
    model, step = Breaking(cause), training(torch.randn(1024, 16))
    with pytest.warns(GraphBreakWarning, match="cannot promise the budget") as warned:
        fitted = check(model, step, budget=1)
    [warning] = [each for each in warned if each.category is GraphBreakWarning]
    assert f"{__file__}:{cause.__code__.co_firstlineno + 1}" in str(warning.message)
    assert (fitted.memory_plan, model.calls) == (None, 2)
    assert measured_peak(lambda: step(fitted)) < 0.9 * measured_peak(lambda: step(model))


def test_a_mistake_in_the_call_raises_what_the_module_raises():
    fitted = fit(perceptron(1), AMPLE)
    with pytest.raises(RuntimeError, match="mat1 and mat2 shapes cannot be multiplied"):
        fitted(torch.randn(2, 5))
    with pytest.raises(TypeError, match="unexpected keyword"):
        fitted(torch.randn(2, 16), scale=2)
    fitted(torch.randn(2, 16))
    assert fitted.memory_plan is not None

    lookup = fit(nn.Embedding(4, 4), AMPLE)
    with pytest.raises(IndexError):
        lookup(torch.tensor([9]))
    lookup(torch.tensor([3]))
    assert lookup.memory_plan is not None
