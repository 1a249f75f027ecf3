"""The oracles: eager PyTorch for results, and its profiler for memory."""

import copy
import itertools

import pytest
import torch
from tenpool.torch import DoesNotFit, fit
from torch.testing import assert_close


def measured_peak(step, device="cpu"):
    """The most bytes that PyTorch's allocator has handed out at once during `step`."""
    if device == "cuda":
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_stats()["requested_bytes.all.current"]
        step()
        return torch.cuda.memory_stats()["requested_bytes.all.peak"] - before
    with torch.profiler.profile(profile_memory=True) as profile:
        step()
    events = [e for e in profile.profiler.kineto_results.events() if e.name() == "[memory]"]
    events.sort(key=lambda event: event.start_ns())
    return max(itertools.accumulate(event.nbytes() for event in events))


def smallest_budget(module, step):
    with pytest.raises(DoesNotFit) as refusal:
        step(fit(module, 0))
    return refusal.value.smallest_bytes


def outcome(module, step, seed):
    torch.manual_seed(seed)
    result = step(module)
    gradients = {name: parameter.grad for name, parameter in module.named_parameters()}
    module.zero_grad()
    device = next(module.parameters()).device
    return result, gradients, module.state_dict(), torch.rand(2), torch.rand(2, device=device)


def check(module, step, budget=None, tolerance=0.0):
    """Twice, `step` gives eager's results, gradients, buffers and generator state.

    The budget is by default the smallest, at which most is recomputed. Returns the fitted module.
    """
    plain = copy.deepcopy(module)
    fitted = fit(module, smallest_budget(module, step) if budget is None else budget)
    for seed in range(2):
        ours, theirs = outcome(fitted, step, seed), outcome(plain, step, seed)
        assert_close(ours, theirs, rtol=tolerance, atol=tolerance)
    return fitted


def check_peak(fitted, step, device="cpu"):
    fitted.zero_grad()
    peak = measured_peak(lambda: step(fitted), device)
    assert peak <= fitted.memory_plan.peak_bytes <= fitted.memory_plan.budget
    return peak


def training(*arguments, **keywords):
    """A step that calls a module and backpropagates from its loss, or from its squared output."""

    def step(module):
        output = module(*arguments, **keywords)
        loss = getattr(output, "loss", output)
        loss = loss.float().square().mean() if loss.dim() else loss
        loss.backward()
        return loss.detach()

    return step
