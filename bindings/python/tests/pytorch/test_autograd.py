"""The corners of autograd, in which a fitted module must still act as the plain one does."""

import pytest
import tenpool
import torch
from against_eager import check, check_peak, training
from tenpool.torch import GraphBreakWarning, fit
from torch import nn
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

AMPLE = "1GiB"


class Around(nn.Module):
    """Two layers, with `function` between them."""

    def __init__(self, function, **parts):
        super().__init__()
        self.first, self.last, self.function = nn.Linear(16, 16), nn.Linear(16, 16), function
        for name, part in parts.items():
            setattr(self, name, part)

    def forward(self, x):
        return self.last(self.function(self, self.first(x)).tanh()).sin().sum()


class Cubed(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        context.save_for_backward(x)
        return x**3

    @staticmethod
    def backward(context, gradient):
        return gradient * context.saved_tensors[0]


def through_views(_, x):
    y = torch.zeros_like(x)
    y[:, :8] = x[:, 8:] * 2
    y.t()[8:].add_(y[:, :8].t())
    y.view(-1)[::3].mul_(3)
    return y + x.flip(0).unsqueeze(0).expand(2, -1, -1).sum(0)


def counted(module, x):
    with torch.no_grad():
        module.total.add_(x.mean())
    return x * module.total.clone()


def under_no_grad(_, x):
    with torch.no_grad():
        scale = x.abs().amax()
    with torch.autocast(x.device.type, torch.bfloat16):
        return (x @ x.t() @ x).float() / scale


FUNCTIONS = {
    "views": (through_views, {}),
    "other types": (lambda _, x: x * (x.detach().view(torch.int32) % 3) + x.double().float(), {}),
    "complex": (lambda _, x: torch.fft.irfft(torch.fft.rfft(x).conj() * 2j), {}),
    "constants": (lambda _, x: x * torch.tensor([2.0] * 16, device=x.device).add_(1), {}),
    "random": (lambda _, x: (x + torch.randn_like(x)) * torch.rand(16, device=x.device), {}),
    "unused draw": (lambda _, x: (torch.rand_like(x), functional.dropout(x))[1], {}),
    "indices": (lambda _, x: x[x[:, 0].argsort()].gather(1, x.argsort(1) // 2 * 0 + 1) + x, {}),
    "integer division": (lambda _, x: x * (x.argsort(1) // (x.argmax(1, True) + 1)), {}),
    "rows": (lambda _, x: (x * 2).softmax(-1) + (x * 3).log_softmax(1) + (x * 4).softmax(0), {}),
    "custom function": (lambda _, x: Cubed.apply(x), {}),
    "checkpoint": (lambda _, x: checkpoint(functional.dropout, x, use_reentrant=False), {}),
    "modes": (under_no_grad, {}),
    "tied": (lambda module, x: module.first(module.last(x)), {}),
    "unused": (lambda _, x: x, {"spare": lambda: nn.Linear(2, 2)}),
    "same gradient": (
        lambda module, x: x * (module.pair[0] + module.pair[1]),
        {"pair": lambda: nn.ParameterList([torch.randn(16), torch.randn(16)])},
    ),
    "buffer": (counted, {"total": lambda: nn.Buffer(torch.ones(1))}),
    "norm twice": (lambda m, x: m.norm(m.norm(x).relu()), {"norm": lambda: nn.BatchNorm1d(16)}),
    "instance norm": (
        lambda module, x: module.norm(x.view(-1, 4, 16)).view(-1, 16),
        {"norm": lambda: nn.InstanceNorm1d(4, affine=True, track_running_stats=True)},
    ),
    "spectral norm": (
        lambda module, x: module.layer(x),
        {"layer": lambda: nn.utils.parametrizations.spectral_norm(nn.Linear(16, 16))},
    ),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_the_results_and_the_budget_hold(name, device):
    function, parts = FUNCTIONS[name]
    model = Around(function, **{name: make() for name, make in parts.items()}).to(device)
    step = training(torch.randn(256, 16, device=device))
    # On a GPU, some of these gradients are summed in any order.
    fitted = check(model, step, tolerance=1e-4 if (name, device) == ("indices", "cuda") else 0)
    check_peak(fitted, step, device)
    gradients = [p.grad.data_ptr() for p in model.parameters() if p.grad is not None]
    assert len(set(gradients)) == len(gradients)


@pytest.mark.parametrize("kind", [nn.LSTM, nn.GRU])
def test_recurrent_layers(kind):
    model = Around(lambda module, x: module.layer(x)[0], layer=kind(16, 16, 2, dropout=0.3))
    step = training(torch.randn(3, 32, 16))
    check_peak(check(model, step, tolerance=1e-5), step)


class Heads(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(nn.Linear(8, 8), nn.BatchNorm1d(8), nn.Dropout(), nn.Tanh())
        self.left, self.right = nn.Linear(8, 8), nn.Linear(8, 8)

    def forward(self, x, *, scale=1.0):
        features = self.body(x)
        left = self.left(features).exp()
        return {"loss": left.sum() * scale, "right": self.right(features), "best": left.argmax()}


def of_right_only(module, x):
    module(x)["right"].sum().backward()


def of_both(module, x):
    outputs = module(x, scale=0.5)
    (outputs["loss"] + outputs["right"].t().square().sum()).backward()
    return outputs["best"]


def twice(module, x):
    outputs = module(x)
    outputs["loss"].backward(retain_graph=True)
    outputs["right"].square().sum().backward(retain_graph=True)
    outputs["loss"].backward()


def of_two_calls(module, x):
    (module(x)["loss"] * module(x.flip(1))["loss"]).backward()


def of_a_changed_output(module, x):
    module(x)["right"].relu_().sum().backward()


def of_the_input(module, x):
    x = x.clone().requires_grad_()
    return torch.autograd.grad(module(x * 2)["loss"], x)


def inside_a_checkpoint(module, x):
    checkpoint(lambda x: module(x.sin())["loss"].sin(), x, use_reentrant=False).backward()


@pytest.mark.parametrize(
    "use",
    [of_right_only, of_both, twice, of_two_calls, of_a_changed_output, of_the_input]
    + [inside_a_checkpoint],
)
def test_any_way_of_going_backward(use, device):
    x = torch.randn(32, 8, device=device)
    check(Heads().to(device), lambda module: use(module, x), AMPLE)


def test_an_output_that_is_changed_does_not_spoil_what_is_recomputed_from_it():
    class Exposed(nn.Linear):
        def forward(self, x):
            hidden = super().forward(x)
            return hidden, (hidden + 1).sin().sin().sin().sin().sum()

    def step(module):
        hidden, loss = module(x)
        hidden.detach().zero_()
        loss.backward()

    x = torch.randn(256, 8)
    assert "add" in check(Exposed(8, 8), step).memory_plan.recomputed


def test_an_input_that_is_changed_in_place():
    def step(module):
        leaf = x.clone().requires_grad_()
        argument = leaf * 2
        (module(argument).sum() + argument.square().sum()).backward()
        plain = x.clone()
        module(plain[4:])
        return leaf.grad, argument.detach(), plain

    x = torch.randn(8, 8)
    check(nn.Sequential(nn.ReLU(inplace=True), nn.Linear(8, 8)), step, AMPLE)


def test_a_changed_input_that_shares_memory_is_a_graph_break():
    class Sharing(nn.Linear):
        def forward(self, a, b):
            return super().forward(a.add_(1) * b).sum()

    def step(module):
        x = torch.ones(5, 4)
        return training(x[:4], x[1:])(module), x

    with pytest.warns(GraphBreakWarning, match="shares memory"):
        check(Sharing(4, 4), step, AMPLE)


def test_misuse_is_an_error_and_never_a_wrong_gradient():
    fitted, x = fit(Around(lambda _, x: x), AMPLE), torch.randn(4, 16)
    loss = fitted(x)
    loss.backward()
    with pytest.raises(RuntimeError, match="second time"):
        loss.backward()
    with pytest.raises(tenpool.Error, match="differentiate twice"):
        torch.autograd.grad(fitted(x), fitted.first.weight, create_graph=True)
    loss = fitted(x)
    x.add_(1)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_nothing_is_held_after_the_backward_pass():
    fitted, x = fit(Around(lambda _, x: x.exp()), AMPLE), torch.randn(4096, 16)
    losses = []

    def step(module):
        for _ in range(5):
            losses.append(module(x))
            losses[-1].backward()
            module.zero_grad()

    step(fitted)
    check_peak(fitted, step)


class Custom(nn.Linear):
    def __init__(self, function):
        super().__init__(16, 16)
        self.function, self.calls = function, 0
        self.register_buffer("queue", torch.randn(16, 16))

    def forward(self, x):
        return self.function(self, functional.linear(x, self.weight, self.bias))


def changes_a_view(_, y):
    view = y[:, :8]
    if y.sum() > -1e9:
        view.mul_(3)
    return y.tanh()


def changes_a_buffer(module, y):
    y = (y + module.queue[0]).tanh().tanh()
    if y.sum() > -1e9:
        module.queue.data.mul_(0.5)
    return y


@pytest.mark.parametrize("function", [changes_a_view, changes_a_buffer])
def test_a_change_after_a_graph_break_reaches_the_gradients_as_in_eager(function):
    with pytest.warns(GraphBreakWarning):
        check(Custom(function), training(torch.randn(64, 16)), 1)


def test_changing_an_output_that_shares_memory_is_an_error():
    y, view = fit(Custom(lambda _, y: (y, y[:, :4])), AMPLE)(torch.randn(4, 16))
    view.mul_(3)
    with pytest.raises(RuntimeError, match="shares memory"):
        y.sum().backward()


def test_the_smallest_budget_allows_for_an_output_beside_an_auxiliary_loss():
    def step(module):
        y, auxiliary = module(x)
        (y.square().mean() + auxiliary).backward()

    x = torch.randn(4096, 16)
    check(Custom(lambda _, y: (y.tanh().tanh(), y[:8].square().mean())), step)


def test_a_loss_in_float32_under_autocast_is_within_the_budget():
    def step(module):
        with torch.autocast("cpu"):
            logits = module(x)
            loss = functional.cross_entropy(logits, labels)
        loss.backward()

    x, labels = torch.randn(512, 16), torch.randint(1000, (512,))
    check_peak(check(nn.Linear(16, 1000), step), step)


def test_a_break_that_passes_does_not_lose_the_budget():
    model, x = nn.Sequential(nn.Linear(16, 16)), torch.randn(4, 16)
    hook, fitted = model[0].register_forward_hook(lambda *_: print("once")), fit(model, AMPLE)
    with pytest.warns(GraphBreakWarning):
        fitted(x)
    hook.remove()
    fitted(x)
    assert fitted.memory_plan is not None


def test_capturing_at_every_call_is_warned_of():
    def counts(module, y):
        module.calls += 1
        return y

    fitted = fit(Custom(counts), AMPLE)
    with pytest.warns(UserWarning, match="again at every call"):
        for _ in range(8):
            fitted(torch.randn(4, 16))
