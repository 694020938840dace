"""Runs the tests on Windows' Python, under Wine. Arguments are passed to pytest.

The first run sets up `build/windows`: conda-forge's Python, our dependencies, the TFLite tools
that exist for Windows, and a Wine prefix.
"""

import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
FOLDER = ROOT / "build" / "windows"
PYTHON = FOLDER / "python"
PYTHON_VERSION = "3.11"
PROGRAMS = {"wine": "Debian's wine and wine64", "micromamba": "micromamba, from conda-forge"}
TEST_PACKAGES = [
    # pip reads markers as on this system, and so misses these two, which only Windows needs.
    "cffi",
    "colorama",
    "hypothesis",
    "opencv-python-headless<5",
    "pillow",
    "pytest",
    "pytest-xdist",
    "selenium",
    # Later releases need modules written in Rust, which Wine 8 cannot load.
    "jsonschema<4.18",
    "typer==0.16.*",
]
ENVIRONMENT = os.environ | {
    "CI": "",  # tests may skip for a missing compiler
    "CONDA_OVERRIDE_WIN": "10",
    "ORT_DISABLE_TELEMETRY": "1",
    "WINEDEBUG": "-all",
    # Microsoft's C runtime, which comes with that Python, goes before Wine's. No .NET, no Gecko.
    "WINEDLLOVERRIDES": "ucrtbase,msvcp140,vcruntime140,vcruntime140_1=n,b;mscoree,mshtml=",
    "WINEPREFIX": str(FOLDER / "prefix"),
}


def main() -> None:
    for program, source in PROGRAMS.items():
        if not shutil.which(program):
            sys.exit(f"{program} is not installed\n  help: install {source}")
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    wanted, record = [*project["dependencies"], *TEST_PACKAGES], FOLDER / "installed.txt"
    if not record.exists() or record.read_text(encoding="utf-8").splitlines() != wanted:
        set_up()
        record.write_text("\n".join(wanted), encoding="utf-8")
    sys.exit(run_python("-m", "pytest", *sys.argv[1:]))


def set_up() -> None:
    if not (PYTHON / "python.exe").exists():
        conda = ["--platform", "win-64", "--channel", "conda-forge", f"python={PYTHON_VERSION}"]
        run("micromamba", "create", "--yes", "--quiet", "--prefix", PYTHON, *conda)
    packages = PYTHON / "Lib" / "site-packages"
    wheels = ["--platform=win_amd64", f"--python-version={PYTHON_VERSION}", "--only-binary=:all:"]
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--upgrade", "--no-compile"]
    run(*pip, "--target", packages, *wheels, ROOT, *TEST_PACKAGES)
    # The checkout goes before the installed copy, as in an editable install.
    link = f"import sys; sys.path.insert(0, {'Z:' + str(ROOT)!r})\n"
    (packages / "checkout.pth").write_text(link, encoding="utf-8")
    run("wine", "winecfg", "-v", "win10")
    if status := run_python("-m", "surgery", "setup", "tflite"):
        sys.exit(status)


def run(*command: object) -> None:
    subprocess.run(list(map(str, command)), env=ENVIRONMENT, check=True)


def run_python(*arguments: str) -> int:
    """Under Wine, Python starts only if its standard streams are pipes."""
    with subprocess.Popen(
        ["wine", PYTHON / "python.exe", *arguments],
        cwd=ROOT,
        env=ENVIRONMENT,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    ) as process:
        while output := os.read(process.stdout.fileno(), 4096):
            sys.stdout.buffer.write(output)
            sys.stdout.buffer.flush()
    return process.returncode


if __name__ == "__main__":
    main()
