"""Tells PyTorch's files apart and says how to export each. Nothing is ever unpickled."""

import re
import zipfile
from collections.abc import Sequence
from pathlib import Path

from surgery.core.base.errors import SurgeryError

PICKLE_BYTES = 1 << 20  # that are searched for the names of classes
# Where training scripts put the model among the optimiser and the epoch, the likeliest first.
USUAL_KEYS = ("model_state_dict", "state_dict", "model_state", "net", "model")
TRUST = "# Loading this file runs the code in it, so be sure of its source."
EXAMPLE = "example = torch.zeros(1, 3, 224, 224)  # of the shape that your model takes"
EXPORT = 'torch.onnx.export(model, (example,), "model.onnx")'
EXPORT_BY_TRACING = 'torch.onnx.export(model, (example,), "model.onnx", dynamo=False)'


def _error(kind: str, *lines: str) -> SurgeryError:
    script = "".join(f"\n    {line}" for line in ("import torch", *lines))
    return SurgeryError(f"this is {kind}", f"export it to ONNX where it was made:{script}")


def pytorch_archive(path: Path, members: Sequence[str]) -> SurgeryError | None:
    """`members` are the names in the zip archive."""
    name = repr(path.name)
    if any(member.endswith("policy.pth") for member in members):
        return _error(
            "a Stable-Baselines3 archive",
            "from stable_baselines3 import PPO  # or the algorithm that you trained with",
            f'model = PPO.load({name}, device="cpu").policy.eval()',
            "# Your code clips the actions of PPO and A2C, and rescales those of SAC and TD3.",
            "model.forward = lambda obs: model._predict(obs, deterministic=True)",
            "example = torch.zeros(1, *model.observation_space.shape)",
            EXPORT_BY_TRACING,
        )
    if any(member.endswith("/constants.pkl") for member in members):
        load = f'model = torch.jit.load({name}, map_location="cpu").eval()'
        return _error("a TorchScript file", load, EXAMPLE, EXPORT_BY_TRACING)
    if any(member.endswith("models/model.json") for member in members):
        export = f'torch.onnx.export(torch.export.load({name}), f="model.onnx")'
        return _error("a program saved by torch.export", export)
    if pickled := next((member for member in members if member.endswith("data.pkl")), None):
        return _checkpoint(path, _start_of(path, pickled))
    return None


def old_checkpoint(path: Path) -> SurgeryError:
    """Before PyTorch 1.6 there was no archive, and three small pickles came first."""
    with path.open("rb") as file:
        return _checkpoint(path, file.read(PICKLE_BYTES).partition(b"uu.")[2])


def _checkpoint(path: Path, pickled: bytes) -> SurgeryError:
    """What `torch.save` wrote. A whole module pickles its hooks, and a state dict has none."""
    if _has_key(pickled, "Policy") and _has_key(pickled, "global_step"):
        help = "use the .onnx file that mlagents-learn saved beside it, or in the run's folder"
        return SurgeryError("this is a checkpoint of ML-Agents' trainer", help)
    load = f'torch.load({path.name!r}, map_location="cpu", weights_only=False)'
    entry = next((f'["{key}"]' for key in USUAL_KEYS if _has_key(pickled, key)), "")
    if b"_forward_hooks" in pickled:
        module = f"model = {load}{entry}.float().eval()"
        return _error("a whole PyTorch module", TRUST, module, EXAMPLE, EXPORT)
    kind = "a PyTorch checkpoint with a state dict"
    if entry:  # the rest is the trainer's, and may be of any class
        return _weights_alone(kind, load + entry, TRUST)
    return _weights_alone(kind, f'torch.load({path.name!r}, map_location="cpu")')


def _has_key(pickled: bytes, key: str) -> bool:
    """Whether this is a plain dict, with that string in it."""
    spellings = b"X" + len(key).to_bytes(4, "little"), bytes([0x8C, len(key)])
    is_dict = re.match(rb"\x80.(\x95.{8})?\}", pickled, re.DOTALL) is not None
    return is_dict and any(start + key.encode() in pickled for start in spellings)


def safetensors_file(path: Path) -> SurgeryError:
    imports = "from safetensors.torch import load_file"
    return _weights_alone("a safetensors file", f"load_file({path.name!r})", imports)


def _weights_alone(kind: str, weights: str, *first_lines: str) -> SurgeryError:
    return _error(
        f"{kind}, which holds weights but no graph",
        *first_lines,
        "model = YourModel().eval()  # the class that it was trained as",
        f"model.load_state_dict({weights})",
        EXAMPLE,
        EXPORT,
    )


def _start_of(path: Path, member: str) -> bytes:
    try:
        with zipfile.ZipFile(path) as archive, archive.open(member) as file:
            return file.read(PICKLE_BYTES)
    except Exception:  # a damaged archive fails in any of its codecs' ways
        return b""
