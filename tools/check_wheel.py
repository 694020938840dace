"""Builds the wheel, and uses it and the example plugin in a new environment outside the checkout.

With `--git`, installs the last commit from a git URL instead.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
COMMANDS = [
    "apply detector detector.onnx --inputs detector.npz --emit csharp --emit c --emit python"
    " --require-verified -o out --report out/report.html",
    "fix detector.onnx --target barracuda-3.0 --inputs detector.npz -o fixed",
    "check detector.onnx --target small-flash --select weights-budget --format github",
    "explain top_class",
]
EXPECTED = ["Detector.cs", "detector.c", "detector.py", "detector.tail.onnx", "report.html"]


def main() -> None:
    environment = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}
    with tempfile.TemporaryDirectory(prefix="surgery-wheel-") as name:
        folder = Path(name)
        scripts = folder / "venv" / ("Scripts" if os.name == "nt" else "bin")

        def run(program: str, *arguments: object) -> None:
            command = [scripts / program, *map(str, arguments)]
            subprocess.run(command, cwd=folder, env=environment, check=True)

        venv.create(folder / "venv", with_pip=True)
        package: object = f"git+{ROOT.as_uri()}"
        if "--git" not in sys.argv:
            run("pip", "wheel", "--quiet", "--no-deps", ROOT)
            (package,) = folder.glob("*.whl")
        run("pip", "install", "--quiet", package)
        run("pip", "install", "--quiet", "--no-deps", ROOT / "examples/plugin")
        for sample in ROOT.glob("sample_models/detector.*"):
            shutil.copy(sample, folder)
        for command in COMMANDS:
            run("surgery", *command.split(), "--quiet")
        if missing := [file for file in EXPECTED if not (folder / "out" / file).is_file()]:
            sys.exit(f"the installed package did not write {missing}")
    print("the installed package works")


if __name__ == "__main__":
    main()
