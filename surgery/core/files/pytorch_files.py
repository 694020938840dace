"""Tells PyTorch's files apart and says how to export each. Nothing is ever unpickled."""

import zipfile
from collections.abc import Sequence
from pathlib import Path

from surgery.core.base.errors import SurgeryError

PICKLE_BYTES = 1 << 20  # that are searched for the names of classes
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
        return checkpoint(path, _start_of(path, pickled))
    return None


def checkpoint(path: Path, pickled: bytes) -> SurgeryError:
    """What `torch.save` wrote. A whole module pickles its hooks, and a state dict has none."""
    if b"_forward_hooks" in pickled:
        load = f'model = torch.load({path.name!r}, map_location="cpu", weights_only=False).eval()'
        return _error("a whole PyTorch module", load, EXAMPLE, EXPORT)
    weights = f'torch.load({path.name!r}, map_location="cpu")'
    return _weights_alone("a PyTorch checkpoint with a state dict", weights)


def safetensors_file(path: Path) -> SurgeryError:
    imports = "from safetensors.torch import load_file"
    return _weights_alone("a safetensors file", f"load_file({path.name!r})", imports)


def _weights_alone(kind: str, weights: str, *imports: str) -> SurgeryError:
    return _error(
        f"{kind}, which holds weights but no graph",
        *imports,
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
