"""Fuzzes the recipe and target loaders: `python -m benchmarks.fuzz_loaders KIND [SECONDS]`.

Each file must load or be refused with a next step, within 5 s. A recipe that loads must also read
back the same after being saved. The tests run the first seeds of the same sequence.
"""

import json
import random
import sys
from functools import partial
from pathlib import Path
from typing import Any

import yaml

from benchmarks import fuzzing
from surgery.checker import RULES, builtin_targets, load_target
from surgery.checker.target import KEYS as TARGET_KEYS
from surgery.core.base.errors import SurgeryError
from surgery.core.contract.steps import TRANSFORMS
from surgery.recipe import builtin_recipes, load_recipe
from surgery.recipe.manual import StepHelp
from surgery.recipe.writer import Passage, recipe_text

TOKENS = [
    *"[]{}:,-?#&*!|>'\"%@`\\\t\n\r \0\x1b\x85\xa0\u2028\ufeff\U0001f600",
    *("&a ", "*a", "<<: ", "---\n", "...\n", "!!python/name:os.system ", "!!str ", "? ", "|\n"),
    *("${batch}", "${", "$${", "\\ud800", "\\x00", "%YAML 1.3\n", "[" * 50, "9" * 5000),
    *("\n  - include: fuzzed.yaml", "\n  - include: static", "\nextends: fuzzed.yaml"),
]
SCALARS = [0, 1, -1, 44, 2**70, 0.5, 1e-5, float("inf"), float("nan"), True, None]
WORDS = ["", "on", "off", "action:0", "float16", "Relu", "static", "sentis-2.1", "fuzzed.yaml"]
ENCODINGS = ["utf-8"] * 6 + ["utf-8-sig", "utf-16", "utf-16-be", "utf-32", "cp1252"]


def fuzz(kind: str, seed: int, folder: Path) -> str:
    """Says `loaded` or `refused`, and raises on anything else."""
    path = folder / "fuzzed.yaml"
    path.write_bytes(make_file(kind, random.Random(seed)))
    try:
        loaded: Any = (load_recipe if kind == "recipe" else load_target)(path)
    except SurgeryError as error:
        assert error.help, f"no next step: {error}"
        return "refused"
    if kind == "recipe":
        path.write_text(recipe_text([loaded.description], {}, [Passage([], loaded.steps)]), "utf-8")
        saved, original = ([s.transform for s in r.steps] for r in (load_recipe(path), loaded))
        assert repr(saved) == repr(original), f"{original} was read back as {saved}"
    return "loaded"


def make_file(kind: str, rng: random.Random) -> bytes:
    if rng.random() < 0.4:
        known = builtin_recipes() if kind == "recipe" else builtin_targets()
        text = rng.choice(list(known.values())).read_text("utf-8")
    else:
        document = _recipe(rng) if kind == "recipe" else _target(rng)
        text = json.dumps(document) if rng.random() < 0.3 else yaml.safe_dump(document)
    for _ in range(rng.choice([0, 0, 1, 1, 2, 5])):
        start = rng.randrange(len(text) + 1)
        end = start + rng.choice([0, 0, 1, 4, 30])
        text = text[:start] + rng.choice([*TOKENS, text[start:end] * 2]) + text[end:]
    data = bytearray(text.encode(rng.choice(ENCODINGS), "replace"))
    if data and rng.random() < 0.1:
        data[rng.randrange(len(data))] = rng.randrange(256)
    return bytes(data[: rng.randrange(len(data) + 1)] if rng.random() < 0.05 else data)


def _recipe(rng: random.Random) -> dict[str, Any]:
    steps: list[Any] = []
    for name, step in rng.sample(list(TRANSFORMS.all().items()), rng.randint(1, 2)):
        steps.append({name: _some([option.name for option in StepHelp.of(step).options], rng)})
    if rng.random() < 0.15:
        steps.append({"include": _some(["recipe", "params"], rng) or _value(rng)})
    keys = ["version", "description", "target", "params", "parts", "emit"]
    return {"params": {"batch": _value(rng)}, "steps": steps} | _some(keys, rng, 0.06)


def _target(rng: random.Random) -> dict[str, Any]:
    rules = {
        name: _some([*rule.settings, "severity", "importer_error"], rng) or _value(rng)
        for name, rule in rng.sample(list(RULES.all().items()), rng.randint(0, 2))
    }
    parent = rng.choice(list(builtin_targets()))
    return {"extends": parent, "rules": rules} | _some(TARGET_KEYS, rng, 0.12)


def _some(keys: list[str], rng: random.Random, share: float = 0.5) -> dict[str, Any]:
    return {key: _value(rng) for key in keys if rng.random() < share}


def _value(rng: random.Random) -> Any:
    draw = rng.random()
    if draw < 0.2:
        return [_value(rng) for _ in range(rng.randrange(4))]
    if draw < 0.4:
        return {rng.choice(WORDS + TOKENS): _value(rng) for _ in range(rng.randrange(3))}
    return rng.choice(rng.choice([SCALARS, WORDS, TOKENS]))


def main(kind: str, seconds: str = "600") -> None:
    fuzzing.run(kind, partial(fuzz, kind), float(seconds))


if __name__ == "__main__":
    main(*sys.argv[1:])
