"""Export ONNX models, with PyTorch's own results as the reference.

Usage: export.py OUT_DIR NAME[:SIDE]...
NAME is a key of SMALL, or a torchvision classifier such as resnet18, which gets images of
SIDE x SIDE pixels (224 by default). Needs torch, torchvision, onnx, onnxscript and safetensors.

For each NAME it writes
  NAME.onnx              random weights under their PyTorch names; input `x`, output `y`
  NAME.default.onnx      the same as the exporter writes it by default: folded, weights beside it
  NAME.data.safetensors  `x` and `labels`: STEPS batches, in order
  NAME.ref.safetensors   `y` for all of `x` before training, `grad.<weight>` for batch 0, and
                         `change.<weight>` after all the SGD steps
  NAME.losses.json       per optimizer, its `lr` and the mean cross-entropy before each update

Batch normalisation's statistics are frozen, except in `statistics`. That model has no default
export, and adds `running.<buffer>` and the other optimizers and losses in VARIANTS.
"""

import copy
import json
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import torch
import torchvision
from safetensors.torch import save_file
from torch import Tensor, nn
from torch.nn import functional as F

BATCH, STEPS, CLASSES = 4, 5, 10
VOCABULARY, TOKENS = 64, 16


@dataclass(frozen=True)
class Recipe:
    """One way to train."""

    optimizer: Callable[..., torch.optim.Optimizer]
    rate: float
    clip_norm: float | None = None
    squared_error: bool = False


RECIPES = {"sgd": Recipe(torch.optim.SGD, 0.05), "adam": Recipe(torch.optim.Adam, 0.001)}
VARIANTS = {
    "momentum": Recipe(partial(torch.optim.SGD, momentum=0.9), 0.05),
    "adamw": Recipe(partial(torch.optim.AdamW, weight_decay=2.0), 0.01),
    "clipped": Recipe(torch.optim.SGD, 0.5, clip_norm=0.25),
    "mse": Recipe(torch.optim.SGD, 0.05, squared_error=True),
}
DEEP_RATE_FACTOR = 0.001  # deep models diverge at the small models' learning rates


def lenet() -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(1, 6, 5, padding=2),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.Conv2d(6, 16, 5),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.Flatten(),
        nn.Linear(400, 120),
        nn.ReLU(),
        nn.Linear(120, 84),
        nn.ReLU(),
        nn.Linear(84, CLASSES),
    )


class Residual(nn.Module):
    """Skip connections, depthwise convolution, a squeeze-excite gate and batch normalisation."""

    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(3, 16, 3, 2, 1, bias=False), nn.BatchNorm2d(16))
        self.body = nn.Sequential(
            nn.Conv2d(16, 48, 1), nn.ReLU6(), nn.Conv2d(48, 48, 3, padding=1, groups=48), nn.SiLU()
        )
        self.gate = nn.Conv2d(48, 48, 1)
        self.project = nn.Sequential(nn.Conv2d(48, 16, 1, bias=False), nn.BatchNorm2d(16))
        self.head = nn.Linear(16, CLASSES)

    def forward(self, x: Tensor) -> Tensor:
        x = F.relu(self.stem(x))
        wide = self.body(x)
        wide = wide * torch.sigmoid(self.gate(F.adaptive_avg_pool2d(wide, 1)))
        return self.head(F.relu(x + self.project(wide)).mean((2, 3)))


class Branches(nn.Module):
    """Nested concatenations whose parts have other readers, slices and a padded pool."""

    def __init__(self) -> None:
        super().__init__()
        self.a = nn.Conv2d(3, 8, 3, padding=1)
        self.b = nn.Conv2d(8, 8, 3, padding=2, dilation=2)
        self.c = nn.Conv2d(16, 8, 1)
        self.head = nn.Linear(12, CLASSES)

    def forward(self, x: Tensor) -> Tensor:
        a = F.relu(self.a(x))
        ab = torch.cat([a, torch.tanh(self.b(a))], 1)
        abc = torch.cat([ab, F.relu(self.c(ab)) + a], 1)
        pooled = F.avg_pool2d(abc, 3, 2, 1)
        return self.head((pooled[:, :12] * pooled[:, 12:]).mean((2, 3)))


class Transformer(nn.Module):
    """Two causal attention blocks over token ids."""

    def __init__(self, width: int = 32, heads: int = 4) -> None:
        super().__init__()
        self.heads = heads
        self.embed = nn.Embedding(VOCABULARY, width)
        self.position = nn.Parameter(torch.randn(TOKENS, width) * 0.1)
        self.blocks = nn.ModuleList(
            nn.ModuleList(
                [
                    nn.LayerNorm(width),
                    nn.Linear(width, 3 * width),
                    nn.Linear(width, width),
                    nn.Sequential(
                        nn.LayerNorm(width),
                        nn.Linear(width, 4 * width),
                        nn.GELU(),
                        nn.Linear(4 * width, width),
                    ),
                ]
            )
            for _ in range(2)
        )
        self.head = nn.Linear(width, CLASSES)

    def forward(self, x: Tensor) -> Tensor:
        h = self.embed(x) + self.position
        mask = torch.full((TOKENS, TOKENS), -1e9).triu(1)
        for norm, qkv, out, mlp in self.blocks:
            packed = qkv(norm(h)).unflatten(2, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
            q, k, v = packed[0], packed[1], packed[2]
            weights = (q @ k.transpose(2, 3) / q.shape[3] ** 0.5 + mask).softmax(3)
            h = h + out((weights @ v).transpose(1, 2).flatten(2))
            h = h + mlp(h)
        return self.head(h[:, -1])


def statistics() -> nn.Module:
    """Batch normalisation after a convolution and after a dense layer, exported for training."""
    return nn.Sequential(
        nn.Conv2d(3, 8, 3, padding=1, bias=False),
        nn.BatchNorm2d(8),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.Flatten(),
        nn.Linear(128, 16, bias=False),
        nn.BatchNorm1d(16, momentum=0.3),
        nn.Tanh(),
        nn.Linear(16, CLASSES),
    )


ROWS = BATCH * STEPS
SMALL: dict[str, Callable[[], tuple[nn.Module, Tensor]]] = {
    "lenet": lambda: (lenet(), torch.rand(ROWS, 1, 28, 28)),
    "residual": lambda: (Residual(), torch.randn(ROWS, 3, 32, 32)),
    "branches": lambda: (Branches(), torch.randn(ROWS, 3, 16, 16)),
    "transformer": lambda: (Transformer(), torch.randint(VOCABULARY, (ROWS, TOKENS))),
    "statistics": lambda: (statistics(), torch.randn(ROWS, 3, 8, 8)),
}


def classifier(name: str, side: int = 224) -> tuple[nn.Module, Tensor]:
    model = torchvision.models.get_model(name, num_classes=CLASSES)
    return model, torch.randn(ROWS, 3, side, side)


def calibrate(model: nn.Module, x: Tensor) -> None:
    """Make outputs depend on the input, then freeze batch normalisation's statistics."""
    for layer in model.modules():
        if isinstance(layer, nn.Conv2d):
            nn.init.kaiming_normal_(layer.weight)
        if isinstance(layer, nn.BatchNorm2d):
            layer.momentum = 1.0
            nn.init.normal_(layer.bias, std=0.1)
    with torch.no_grad():
        model.train()(x)
    model.eval()


def curve(model: nn.Module, x: Tensor, labels: Tensor, recipe: Recipe, factor: float) -> dict:
    """Train `model` in place."""
    rate = recipe.rate * factor
    optimizer = recipe.optimizer(model.parameters(), lr=rate)
    seen = []
    for inputs, wanted in zip(x.split(BATCH), labels.split(BATCH), strict=True):
        optimizer.zero_grad()
        if recipe.squared_error:
            loss = F.mse_loss(model(inputs), F.one_hot(wanted, CLASSES).float())
        else:
            loss = F.cross_entropy(model(inputs), wanted)
        loss.backward()
        if recipe.clip_norm:
            nn.utils.clip_grad_norm_(model.parameters(), recipe.clip_norm)
        optimizer.step()
        seen.append(loss.item())
    return {"lr": rate, "losses": seen}


def write_frozen(model: nn.Module, x: Tensor, stem: Path) -> None:
    program = torch.onnx.export(
        model,
        (x,),
        input_names=["x"],
        output_names=["y"],
        dynamic_shapes=({0: "batch"},),
        optimize=False,
        verbose=False,
    )
    for node in program.model.graph:
        node.metadata_props.clear()
    program.save(f"{stem}.onnx", external_data=False)
    program.optimize()
    program.save(f"{stem}.default.onnx", external_data=True)


def write_training(model: nn.Module, x: Tensor, stem: Path) -> None:
    """Only the TorchScript exporter writes BatchNormalization with training_mode=1.

    Its tracing moves the running statistics once, in `model` and in the file alike.
    """
    torch.onnx.export(
        model,
        (x,),
        f"{stem}.onnx",
        input_names=["x"],
        output_names=["y"],
        dynamic_axes={"x": {0: "batch"}, "y": {0: "batch"}},
        dynamo=False,
        training=torch.onnx.TrainingMode.TRAINING,
        do_constant_folding=False,
    )


def export(name: str, side: int, out: Path) -> None:
    torch.manual_seed(0)
    model, x = SMALL[name]() if name in SMALL else classifier(name, side)
    labels = torch.randint(CLASSES, (ROWS,))
    frozen = name != "statistics"
    if frozen:
        calibrate(model, x)
    (write_frozen if frozen else write_training)(model, x[:BATCH], out / name)
    save_file({"x": x, "labels": labels}, out / f"{name}.data.safetensors")

    recipes = RECIPES if frozen else RECIPES | VARIANTS
    factor = 1 if name in SMALL else DEEP_RATE_FACTOR
    trained = {key: copy.deepcopy(model) for key in recipes}
    curves = {key: curve(trained[key], x, labels, recipes[key], factor) for key in recipes}
    F.cross_entropy(model(x[:BATCH]), labels[:BATCH]).backward()
    with torch.no_grad():
        reference = {"y": model(x)}
        for key, weight in model.named_parameters():
            reference[f"grad.{key}"] = weight.grad
            reference[f"change.{key}"] = trained["sgd"].get_parameter(key) - weight
    if not frozen:
        buffers = trained["sgd"].named_buffers()
        reference |= {f"running.{key}": value for key, value in buffers if "running" in key}
    save_file(reference, out / f"{name}.ref.safetensors")
    # Written last, so that its presence means a finished export.
    (out / f"{name}.losses.json").write_text(json.dumps(curves) + "\n")


if __name__ == "__main__":
    for argument in sys.argv[2:]:
        model_name, _, model_side = argument.partition(":")
        export(model_name, int(model_side or 224), Path(sys.argv[1]))
