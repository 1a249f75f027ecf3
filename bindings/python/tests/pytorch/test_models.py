"""Published architectures as they are, at the smallest budget. benches/torch_step.py has more."""

import torch
import torchvision
import transformers
from against_eager import check, check_peak, training
from torch import nn


def test_a_resnet_in_channels_last(device):
    model = torchvision.models.ResNet(torchvision.models.resnet.BasicBlock, [1, 1, 1, 1], 10)
    model = model.to(device, memory_format=torch.channels_last)
    step = training(torch.randn(4, 3, 64, 64, device=device))
    fitted = check(model, step, tolerance=0 if device == "cpu" else 1e-4)
    check_peak(fitted, step, device)


def test_an_encoder_with_a_padding_mask(device):
    layer = nn.TransformerEncoderLayer(32, 2, 64, batch_first=True)
    model = nn.TransformerEncoder(layer, 2).to(device)
    padding = torch.arange(24, device=device) >= torch.tensor([[24], [10]], device=device)
    step = training(torch.randn(2, 24, 32, device=device), src_key_padding_mask=padding)
    check_peak(check(model, step), step, device)


def test_a_language_model_with_keywords_a_cache_and_generation(device):
    config = transformers.GPT2Config(vocab_size=64, n_embd=32, n_layer=2, n_head=2)
    model = transformers.GPT2LMHeadModel(config).train().to(device)
    tokens = torch.randint(64, (2, 16), device=device)
    mask = (torch.arange(16) < torch.tensor([[16], [9]])).to(device)
    step = training(input_ids=tokens, attention_mask=mask, labels=tokens)
    fitted = check(model, step)
    check_peak(fitted, step, device)
    assert fitted.config is config and fitted.memory_plan.recomputed
    assert fitted.generate(tokens[:1], max_new_tokens=2).shape == (1, 18)
