"""Export pretrained models from Hugging Face to ONNX, each with sample inputs.

Usage: export_hub.py OUT_DIR NAME...
NAME is a key of MODELS. Needs torch, transformers, onnxscript and safetensors, and for some
models peft and timm. Writes NAME.onnx and NAME.safetensors.
"""

import sys
from collections.abc import Callable
from pathlib import Path

import torch
import transformers
from safetensors.torch import save_file
from torch import Tensor, nn

Sample = dict[str, Tensor]
DISTILBERT = "distilbert/distilbert-base-uncased"


class FirstOutput(nn.Module):
    def __init__(self, model: nn.Module, names: list[str]) -> None:
        super().__init__()
        self.model, self.names = model, names

    def forward(self, inputs: list[Tensor]) -> Tensor:
        first: Tensor = self.model(**dict(zip(self.names, inputs, strict=True)))[0]
        return first


def sentences(rows: int = 16, length: int = 128) -> Sample:
    ids = torch.randint(1000, 20000, (rows, length))
    return {"input_ids": ids, "attention_mask": torch.ones_like(ids)}


def distilbert() -> tuple[nn.Module, Sample]:
    return transformers.AutoModelForSequenceClassification.from_pretrained(DISTILBERT), sentences()


def lora() -> tuple[nn.Module, Sample]:
    import peft

    model, sample = distilbert()
    config = peft.LoraConfig(task_type="SEQ_CLS", r=8, target_modules=["q_lin", "v_lin"])
    config.init_lora_weights = False
    return peft.get_peft_model(model, config), sample


def whisper_encoder() -> tuple[nn.Module, Sample]:
    model = transformers.WhisperModel.from_pretrained("openai/whisper-tiny")
    return model.encoder, {"input_features": torch.randn(1, 80, 3000)}


def wav2vec2() -> tuple[nn.Module, Sample]:
    model = transformers.Wav2Vec2ForCTC.from_pretrained("facebook/wav2vec2-base-960h")
    return model, {"input_values": torch.randn(1, 48000)}


def detr() -> tuple[nn.Module, Sample]:
    model = transformers.DetrForObjectDetection.from_pretrained("facebook/detr-resnet-50")
    return model, {"pixel_values": torch.randn(1, 3, 480, 640)}


MODELS: dict[str, Callable[[], tuple[nn.Module, Sample]]] = {
    make.__name__: make for make in [distilbert, lora, whisper_encoder, wav2vec2, detr]
}


def export(name: str, out: Path) -> None:
    model, sample = MODELS[name]()
    is_text = "input_ids" in sample
    axes = {0: "batch_size", 1: "sequence_length"} if is_text else {}
    torch.onnx.export(
        FirstOutput(model, list(sample)).eval(),
        (list(sample.values()),),
        out / f"{name}.onnx",
        input_names=list(sample),
        dynamic_shapes=([axes] * len(sample),),
        # Folding would merge the adapters' transposed weights under new names.
        optimize=name != "lora",
        verbose=False,
    )
    if is_text:
        sample["labels"] = torch.arange(len(sample["input_ids"])) % 2
    save_file(sample, out / f"{name}.safetensors")


if __name__ == "__main__":
    torch.manual_seed(0)
    for model_name in sys.argv[2:]:
        export(model_name, Path(sys.argv[1]))
