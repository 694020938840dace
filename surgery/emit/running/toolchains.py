"""The compilers on the PATH. Each builds sources into a folder, and says how to run the result."""

import json
import re
import shutil
import subprocess
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TypeAlias

Command: TypeAlias = list[str | Path]

BUILD_SECONDS = 300
MOST_QUOTED = 300  # characters of a compiler's complaint
DOTNET_LIBRARIES = ("Console", "Linq", "Private.CoreLib", "Runtime")


class HostFailure(Exception):
    """A program did not build or start, or it crashed."""


class SlowBuild(HostFailure):
    """A compiler took too long, which says nothing about the code."""


@dataclass(frozen=True)
class Toolchain:
    name: str
    build: Callable[[Sequence[Path], Path], Command]


def c_toolchains(flags: Sequence[str] = ("-O1",)) -> list[Toolchain]:
    found = filter(shutil.which, ("cc", "gcc", "clang"))
    return [Toolchain(name, partial(_build_c, name, flags)) for name in found]


def csharp_toolchains(flags: Sequence[str] = ()) -> list[Toolchain]:
    found = filter(shutil.which, ("mcs", "csc") if shutil.which("mono") else ())
    mono = [Toolchain(f"{name} and mono", partial(_build_mono, name, flags)) for name in found]
    dotnet = Toolchain("dotnet", partial(_build_dotnet, flags))
    return [*mono, dotnet] if shutil.which("dotnet") else mono


def _build_c(compiler: str, flags: Sequence[str], sources: Sequence[Path], folder: Path) -> Command:
    # With -I, the header of a model called "time" would hide the system's.
    homes = dict.fromkeys(source.parent for source in sources)
    includes = [word for home in homes for word in ("-iquote", str(home))]
    program = folder / "driver.exe"
    _run([compiler, "-std=c99", *flags, *includes, *sources, "-lm", "-o", program], folder)
    return [program]


def _build_mono(
    compiler: str, flags: Sequence[str], sources: Sequence[Path], folder: Path
) -> Command:
    _run([compiler, "-optimize+", *flags, "-out:driver.exe", *_copied(sources, folder)], folder)
    return ["mono", folder / "driver.exe"]


def _build_dotnet(flags: Sequence[str], sources: Sequence[Path], folder: Path) -> Command:
    """Calls the SDK's compiler itself, as `dotnet build` would ask the network for packages."""
    _, sdk = _newest("--list-sdks", "", folder)
    version, runtime = _newest("--list-runtimes", "Microsoft.NETCore.App ", folder)
    references = [f"-r:{runtime / f'System.{name}.dll'}" for name in DOTNET_LIBRARIES]
    options = ["-nologo", "-optimize+", *flags, *references, "-out:driver.dll"]
    _run(["dotnet", sdk / "Roslyn/bincore/csc.dll", *options, *_copied(sources, folder)], folder)
    settings = {
        "runtimeOptions": {"framework": {"name": "Microsoft.NETCore.App", "version": version}}
    }
    (folder / "driver.runtimeconfig.json").write_text(json.dumps(settings), encoding="ascii")
    return ["dotnet", folder / "driver.dll"]


def _newest(option: str, prefix: str, folder: Path) -> tuple[str, Path]:
    """A version and its folder. `dotnet` lists the newest last."""
    pattern = rf"^{re.escape(prefix)}(\S+) \[(.+)\]$"
    found = re.findall(pattern, _run(["dotnet", option], folder), re.MULTILINE)
    if not found:
        raise HostFailure(f"`dotnet {option}` lists nothing")
    version, home = found[-1]
    return version, Path(home, version)


def _copied(sources: Sequence[Path], folder: Path) -> list[str]:
    """C# compilers split a path at commas and semicolons, so they get bare names."""
    copies = Path(folder, "sources")
    copies.mkdir(exist_ok=True)
    return [str(Path(shutil.copy(source, copies)).relative_to(folder)) for source in sources]


def _run(command: Command, folder: Path) -> str:
    try:
        done = subprocess.run(
            [Path(shutil.which(command[0]) or command[0]).absolute(), *command[1:]],
            cwd=folder,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=BUILD_SECONDS,
            check=False,
        )
    except subprocess.TimeoutExpired:
        raise SlowBuild(f"it did not finish in {BUILD_SECONDS} s") from None
    except OSError as error:
        raise HostFailure(f"it does not start: {error.strerror}") from None
    if done.returncode:
        lines = (done.stderr + done.stdout).strip().splitlines()
        complaint = next((line for line in lines if "error" in line), lines[0] if lines else "")
        raise HostFailure(complaint[:MOST_QUOTED] or f"it exits with status {done.returncode}")
    return done.stdout
