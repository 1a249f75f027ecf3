"""PyTorch models with random weights, the blocks that one would checkpoint, and a batch."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
import torchvision
import transformers
from torch import Tensor, nn


class Workload(NamedTuple):
    model: nn.Module
    """Returns a loss."""
    blocks: list[nn.Module]
    batch: tuple[Any, ...]


class WithLoss(nn.Module):
    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, x: Tensor, labels: Tensor) -> Tensor:
        y = self.model(x)
        y = (
            y["out"].movedim(1, -1)
            if type(y).__name__ == "OrderedDict"
            else getattr(y, "logits", y)
        )
        return nn.functional.cross_entropy(y.flatten(0, -2), labels.flatten())


class OwnLoss(nn.Module):
    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, keywords: dict[str, Tensor]) -> Tensor:
        return self.model(**keywords).loss


def blocks_of(model: nn.Module, kind: str) -> list[nn.Module]:
    return [part for part in model.modules() if type(part).__name__.endswith(kind)]


def vision(name: str, block: str, batch: int, side: int, **options: Any) -> Workload:
    model = torchvision.models.get_model(name, **options)
    labels = torch.randint(10, (batch, side, side) if "weights_backbone" in options else (batch,))
    images = torch.randn(batch, 3, side, side)
    return Workload(WithLoss(model), blocks_of(model, block), (images, labels))


def encoder() -> Workload:
    blocks: list[nn.Module] = [
        nn.TransformerEncoderLayer(256, 4, 1024, 0.0, "gelu", batch_first=True, norm_first=True)
        for _ in range(6)
    ]
    model = WithLoss(nn.Sequential(*blocks, nn.Linear(256, 1000)))
    return Workload(model, blocks, (torch.randn(16, 256, 256), torch.randint(1000, (16, 256))))


def language(kind: str, block: str, **options: Any) -> Workload:
    config = transformers.AutoConfig.for_model(kind, vocab_size=2048, use_cache=False, **options)
    model = transformers.AutoModelForCausalLM.from_config(config).train()
    batch = torch.randint(2048, (8, 256)), torch.randint(2048, (8, 256))
    return Workload(WithLoss(model), blocks_of(model, block), batch)


def labelled(task: str, kind: str, block: str, **options: Any) -> Workload:
    """A model that is given keyword arguments, and computes its own loss."""
    config = transformers.AutoConfig.for_model(kind, vocab_size=1024, **options)
    model = getattr(transformers, f"AutoModelFor{task}").from_config(config).train()
    tokens = torch.randint(3, 1024, (4, 128))
    mask = (torch.arange(128) < torch.tensor([[128], [100], [128], [64]])).long()
    keywords = {"input_ids": tokens, "attention_mask": mask, "labels": tokens.clone()}
    return Workload(OwnLoss(model), blocks_of(model, block), (keywords,))


def sizes(width: int, hidden: int, layers: int, **more: Any) -> dict[str, Any]:
    shape = {"hidden_size": width, "intermediate_size": hidden, "num_hidden_layers": layers}
    return shape | {"num_attention_heads": 4} | more


SMALL = sizes(128, 384, 6)
GROUPED = SMALL | {"num_key_value_heads": 2, "head_dim": 32}
T5 = {"d_model": 128, "d_kv": 32, "d_ff": 384, "num_layers": 3, "num_heads": 4, "use_cache": False}
BART = {"d_model": 128} | {
    f"{half}_{name}": size
    for half in ("encoder", "decoder")
    for name, size in {"layers": 3, "attention_heads": 4, "ffn_dim": 384}.items()
}

WORKLOADS: dict[str, Callable[[], Workload]] = {
    "resnet50": lambda: vision("resnet50", "Bottleneck", 8, 224),
    "encoder": encoder,
    "gpt2": lambda: language(
        "gpt2", "Block", n_embd=256, n_layer=8, n_head=4, bos_token_id=0, eos_token_id=0
    ),
    "llama": lambda: language("llama", "DecoderLayer", **sizes(256, 704, 8), num_key_value_heads=2),
}
OTHERS: dict[str, Callable[[], Workload]] = {
    "densenet121": lambda: vision("densenet121", "DenseBlock", 4, 128),
    "efficientnet_b0": lambda: vision("efficientnet_b0", "MBConv", 8, 128),
    "mobilenet_v3": lambda: vision("mobilenet_v3_large", "InvertedResidual", 8, 160),
    "shufflenet_v2": lambda: vision("shufflenet_v2_x1_0", "InvertedResidual", 16, 128),
    "googlenet": lambda: vision(
        "googlenet", "Inception", 4, 128, aux_logits=False, init_weights=False
    ),
    "convnext_tiny": lambda: vision("convnext_tiny", "CNBlock", 4, 128),
    "swin_t": lambda: vision("swin_t", "SwinTransformerBlock", 2, 224),
    "lraspp": lambda: vision(
        "lraspp_mobilenet_v3_large", "InvertedResidual", 4, 160, weights_backbone=None
    ),
    "bert": lambda: labelled("MaskedLM", "bert", "BertLayer", **SMALL),
    "t5": lambda: labelled("Seq2SeqLM", "t5", "T5Block", **T5, decoder_start_token_id=0),
    "bart": lambda: labelled("Seq2SeqLM", "bart", "coderLayer", **BART),
    "qwen3": lambda: labelled("CausalLM", "qwen3", "DecoderLayer", **GROUPED, use_cache=False),
    "gemma2": lambda: labelled("CausalLM", "gemma2", "DecoderLayer", **GROUPED, use_cache=False),
    "gpt_neox": lambda: labelled("CausalLM", "gpt_neox", "NeoXLayer", **SMALL, use_cache=False),
    "mixtral": lambda: labelled("CausalLM", "mixtral", "DecoderLayer", **GROUPED, use_cache=False),
}
