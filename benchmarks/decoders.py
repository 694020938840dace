"""Real decoders, after `decoder` and `fix`, against the greedy tokens of transformers itself.

It needs torch and optimum-onnx, and downloads the models.
"""

import argparse
import functools
import runpy
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from optimum.exporters.onnx import onnx_export_from_model

import surgery

TOKENS = 20
PROMPT = "The knight opened the gate, and"
TRANSCRIBE_ENGLISH = [50258, 50259, 50359, 50363]


def gpt2() -> tuple[Any, str, list[int], dict[str, Any]]:
    name = "distilbert/distilgpt2"
    prompt = transformers.AutoTokenizer.from_pretrained(name)(PROMPT)["input_ids"]
    return transformers.AutoModelForCausalLM.from_pretrained(name), "text-generation", prompt, {}


def whisper() -> tuple[Any, str, list[int], dict[str, Any]]:
    model = transformers.WhisperForConditionalGeneration.from_pretrained("openai/whisper-tiny")
    noise = torch.randn(1, 80, 3000, generator=torch.Generator().manual_seed(0))
    encoded = {"encoder_hidden_states": model.get_encoder()(noise).last_hidden_state}
    return model, "automatic-speech-recognition", TRANSCRIBE_ENGLISH, encoded


def greedy_tokens(model: Any, prompt: list[int], others: Mapping[str, Any]) -> list[int]:
    """Without a cache: the whole sequence runs again for each token."""
    tokens = list(prompt)
    for _ in range(TOKENS):
        ids = torch.tensor([tokens])
        given = {"decoder_input_ids": ids, "encoder_outputs": tuple(others.values())}
        tokens.append(int((model(**given) if others else model(ids)).logits[0, -1].argmax()))
    return tokens[len(prompt) :]


def compare(name: str, folder: Path) -> None:
    model, task, prompt, others = MODELS[name]()
    expected = greedy_tokens(model.eval(), prompt, others)
    source = folder / ("decoder_model_merged.onnx" if others else "model.onnx")
    if not source.exists():
        onnx_export_from_model(model, folder, task=f"{task}-with-past", do_validation=False)
    start, feeds = time.perf_counter(), {key: value.numpy() for key, value in others.items()}
    np.savez(folder / "expected.npz", prompt=prompt, tokens=expected, **feeds)
    carried = folder / "carried" / f"{name}.onnx"
    runs = [surgery.apply("decoder", source, carried, params={"pick_token": True})]
    runs.append(surgery.fix(carried, "sentis-2.4", folder / "out", emit=["python", "csharp"]))
    verdicts = ", ".join(f"{run.verdict.status} {run.verdict.reason}".strip() for run in runs)
    print(
        f"{name}: {verdicts} in {time.perf_counter() - start:.0f} s; imports: {runs[1].succeeded}"
    )
    decoder, tokens = runpy.run_path(str(folder / "out" / f"{name}.py"))["Model"](), []
    for _ in range(TOKENS):
        new = decoder.run(feeds | {"input_ids": [tokens[-1:] or prompt]})["next_token"]
        tokens.append(new.item())
    print(
        f"  {sum(np.equal(tokens, expected))} of {TOKENS} tokens equal; {len(set(tokens))} distinct"
    )


MODELS = {"distilgpt2": gpt2, "whisper": whisper}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="for the exports and the results")
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    arguments = parser.parse_args()
    torch.set_grad_enabled(False)
    torch.onnx.export = functools.partial(torch.onnx.export, dynamo=False)
    for chosen in arguments.models:
        compare(chosen, arguments.folder / chosen)
