"""Write a Llama-family model from Hugging Face in the forms that people deploy.

Usage: make_language_models.py OUT_DIR [REPO]   (default HuggingFaceTB/SmolLM2-135M-Instruct)
Needs torch, transformers, onnxscript, onnx_ir, onnxruntime-genai and gguf, and llama-quantize on
PATH. With PyTorch from a conda environment, set LD_LIBRARY_PATH to that environment's lib folder.

  int4/model.onnx  4-bit weights and com.microsoft operators, from ONNX Runtime GenAI's builder
  f32/model.onnx   standard operators, from torch.onnx; each step concatenates the cache
  q4_0.gguf        the same weights for llama-bench; it has no tokenizer
"""

import shutil
import subprocess
import sys
from pathlib import Path

import gguf
import torch
import transformers
from torch import Tensor


class Step(torch.nn.Module):
    """One decoding step, with the cache as flat inputs and outputs."""

    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(
        self, ids: Tensor, mask: Tensor, positions: Tensor, past: list[Tensor]
    ) -> tuple[Tensor, ...]:
        cache = transformers.DynamicCache()
        for layer, (key, value) in enumerate(zip(past[::2], past[1::2], strict=True)):
            cache.update(key, value, layer)
        out = self.model(
            input_ids=ids, attention_mask=mask, position_ids=positions, past_key_values=cache
        )
        return (
            out.logits,
            *(t for layer in out.past_key_values.layers for t in (layer.keys, layer.values)),
        )


def write_plain(model: transformers.PreTrainedModel, path: Path) -> None:
    config = model.config
    width = config.hidden_size // config.num_attention_heads
    heads = getattr(config, "num_key_value_heads", config.num_attention_heads)
    names = [
        f"{layer}.{part}" for layer in range(config.num_hidden_layers) for part in ("key", "value")
    ]
    past = [torch.randn(1, heads, 5, width) for _ in names]
    sample = (
        torch.tensor([[7, 8, 9]]),
        torch.ones(1, 8, dtype=torch.long),
        torch.arange(5, 8)[None],
        past,
    )
    new, total, old = (
        {1: "sequence_length"},
        {1: "total_sequence_length"},
        {2: "past_sequence_length"},
    )
    torch.onnx.export(
        Step(model).eval(),
        sample,
        path,
        dynamic_shapes=(new, total, new, [old] * len(names)),
        verbose=False,
        input_names=[
            "input_ids",
            "attention_mask",
            "position_ids",
            *(f"past_key_values.{n}" for n in names),
        ],
        output_names=["logits", *(f"present.{n}" for n in names)],
    )


def write_gguf(model: transformers.PreTrainedModel, path: Path) -> None:
    """For timing only: rotary halves are not permuted as llama.cpp expects."""
    config, wide = model.config, path.with_name("f32.gguf")
    writer = gguf.GGUFWriter(wide, "llama")
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_vocab_size(config.vocab_size)
    writer.add_tokenizer_model("none")
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    for name, weight in model.named_parameters():
        writer.add_tensor(names.get_name(name, try_suffixes=(".weight",)), weight.detach().numpy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    subprocess.run(
        ["llama-quantize", "--pure", wide, path, "Q4_0"], check=True, capture_output=True
    )
    wide.unlink()


def main(out: Path, repo: str = "HuggingFaceTB/SmolLM2-135M-Instruct") -> None:
    (out / "f32").mkdir(parents=True, exist_ok=True)
    builder = [
        sys.executable,
        "-m",
        "onnxruntime_genai.models.builder",
        "-m",
        repo,
        "-p",
        "int4",
        "-e",
        "cpu",
    ]
    subprocess.run(
        [*builder, "-o", out / "int4", "-c", out / "download", "--extra_options", "hf_token=false"],
        check=True,
    )
    shutil.rmtree(out / "download", ignore_errors=True)
    shutil.copy(out / "int4/tokenizer.json", out / "f32")
    model = transformers.AutoModelForCausalLM.from_pretrained(repo, dtype=torch.float32).eval()
    write_plain(model, out / "f32/model.onnx")
    write_gguf(model, out / "q4_0.gguf")


if __name__ == "__main__":
    main(Path(sys.argv[1]), *sys.argv[2:])
