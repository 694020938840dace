"""Writes `models/`: tiny decoders with seeded weights, and PyTorch's logits for 12 tokens.

It needs torch, onnxscript and optimum-onnx, which the tests do not.
"""

import functools
import tempfile
from pathlib import Path

import numpy as np
import onnx
import torch
import transformers
from optimum.exporters.onnx import onnx_export_from_model

FOLDER = Path(__file__).with_name("models")
CACHES = [f"{layer}.{kind}" for layer in (0, 1) for kind in ("key", "value")]


class WithPlainCache(torch.nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, ids, mask, positions, k0, v0, k1, v1):
        cache = transformers.DynamicCache()
        cache.update(k0, v0, 0)
        cache.update(k1, v1, 1)
        result = self.model(ids, mask, positions, past_key_values=cache, use_cache=True)
        first, second = result.past_key_values.layers
        return result.logits, first.keys, first.values, second.keys, second.values


def save(name, model, **truth):
    for node in model.graph.node:
        del node.metadata_props[:]  # stack traces
    onnx.save(model, FOLDER / f"{name}.onnx")
    np.savez(
        FOLDER / f"{name}.npz", **{key: value.detach().numpy() for key, value in truth.items()}
    )


def llama(ids):
    """By PyTorch's newer exporter."""
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 2}
    heads = {"num_attention_heads": 4, "num_key_value_heads": 2}
    config = transformers.LlamaConfig(vocab_size=48, initializer_range=0.3, **sizes, **heads)
    model, free = transformers.LlamaForCausalLM(config).eval(), torch.export.Dim.DYNAMIC
    mask, positions = torch.ones(1, 8, dtype=torch.long), torch.arange(5, 8)[None]
    exported = torch.onnx.export(
        WithPlainCache(model).eval(),
        (ids[:, :3], mask, positions, *(torch.randn(1, 2, 5, 4) for _ in CACHES)),
        input_names=["input_ids", "attention_mask", "position_ids"]
        + [f"past_key_values.{name}" for name in CACHES],
        output_names=["logits", *(f"present.{name}" for name in CACHES)],
        dynamic_shapes=(*[{1: free}] * 3, *[{2: free}] * 4),
    )
    save("llama", exported.model_proto, input_ids=ids, logits=model(ids).logits)


def merged(name, model, task, ids):
    """By Optimum, with PyTorch's older exporter."""
    encoded = torch.randn(1, 10, 16)
    logits = model.eval()(decoder_input_ids=ids, encoder_outputs=(encoded,)).logits
    with tempfile.TemporaryDirectory() as folder:
        onnx_export_from_model(model, folder, task=f"{task}-with-past", do_validation=False)
        exported = onnx.load(Path(folder, "decoder_model_merged.onnx"))
    save(name, exported, input_ids=ids, encoder_hidden_states=encoded, logits=logits)


if __name__ == "__main__":
    torch.manual_seed(0)
    tokens = torch.randint(3, 48, (1, 12))
    llama(tokens)
    torch.onnx.export = functools.partial(torch.onnx.export, dynamo=False)
    t5 = transformers.T5Config(48, 16, 4, 16, 1, num_heads=4, decoder_start_token_id=0)
    merged("t5", transformers.T5ForConditionalGeneration(t5), "text2text-generation", tokens)
    whisper = transformers.WhisperConfig(
        vocab_size=48,
        d_model=16,
        max_target_positions=48,
        init_std=0.3,
        **{f"{side}_layers": 1 for side in ("encoder", "decoder")},
        **{f"{side}_attention_heads": 4 for side in ("encoder", "decoder")},
        **{f"{side}_ffn_dim": 16 for side in ("encoder", "decoder")},
        **{f"{kind}_token_id": 1 for kind in ("pad", "bos", "eos", "decoder_start")},
        begin_suppress_tokens=None,
    )
    speech = transformers.WhisperForConditionalGeneration(whisper)
    merged("whisper", speech, "automatic-speech-recognition", tokens)
