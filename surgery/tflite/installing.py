"""`surgery setup tflite`: each tool that exists for this platform goes into `tools.FOLDER`."""

import importlib.util
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from surgery.core.base.errors import SurgeryError
from surgery.tflite import tools

LOST_WITHOUT = {
    "onnx2tf": "--emit tflite does not work",
    "ai_edge_litert": "no .tflite can be written or read",
    "tflite_micro": (
        "a .tflite for tflite-micro runs in LiteRT instead, and its ops are looked up in a list. "
        "Its values in TFLite Micro, the types that those kernels take, its arena and --ram "
        "cannot be checked"
    ),
    "ai_edge_quantizer": "--quantise cannot make a .tflite of integers",
}
OPTIONS = ("--no-deps", "--only-binary=:all:", "--ignore-requires-python", "--upgrade")
NO_WHEEL = "No matching distribution found"
# pip ends on the words above when it is offline too, but then has tried again first.
NO_NETWORK = "Retrying"


@dataclass
class Installation:
    """Of modules, by name."""

    installed: list[str] = field(default_factory=list)
    unavailable: list[str] = field(default_factory=list)

    @property
    def can_emit(self) -> bool:
        return set(tools.CONVERTER_MODULES).isdisjoint(self.unavailable)


def set_up() -> Installation:
    """One tool at a time, since pip installs nothing if one package is lacking."""
    installation = Installation()
    for module in tools.missing(*tools.PACKAGES):
        if tools.may_exist(module) and _install(tools.PACKAGES[module]):
            installation.installed.append(module)
        else:
            installation.unavailable.append(module)
    return installation


def _install(packages: Sequence[str]) -> bool:
    """False if there is no wheel for this system and this Python."""
    command = [*find_pip(), "--disable-pip-version-check", "install", *OPTIONS]
    # `user = true` in someone's pip.conf would clash with --target.
    command += ["--no-user", "--target", str(tools.FOLDER), *packages]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    if not done.returncode:
        return True
    if NO_WHEEL in done.stderr and NO_NETWORK not in done.stderr:
        return False
    reason = (done.stderr.strip().splitlines() or ["no reason was given"])[-1]
    help = "it needs the network, and the right to write to this folder"
    raise SurgeryError(f"pip could not install {packages[0]}: {reason}", help, str(tools.FOLDER))


def find_pip() -> list[str]:
    """uv and pipx make environments without pip, but Python ships with a wheel of it that runs."""
    if importlib.util.find_spec("pip"):
        return [sys.executable, "-m", "pip"]
    for folder in _wheel_folders():
        if wheel := max(folder.glob("pip-*.whl"), default=None):
            return [sys.executable, str(wheel / "pip")]
    if pip := shutil.which("pip") or shutil.which("pip3"):
        return [pip, "--python", sys.executable]
    help = "add it to this environment, for example with: uv pip install pip"
    raise SurgeryError("there is no pip to install the TFLite tools with", help)


def _wheel_folders() -> list[Path]:
    """Linux distributions move the wheel out of `ensurepip`."""
    bundled = Path(sysconfig.get_path("stdlib"), "ensurepip", "_bundled")
    moved = sysconfig.get_config_var("WHEEL_PKG_DIR")
    return [bundled, Path(moved)] if moved else [bundled]
