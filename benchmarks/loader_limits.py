"""How long recipes and targets past a limit take to refuse, under a 2 GB cap on memory (POSIX)."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

MEMORY_CAP = 2 * 2**30


class Case(NamedTuple):
    message: str
    files: list[str]  # saved as 0.yaml, 1.yaml and so on
    is_target: bool = False


ALIASES = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [{f'*a{n - 1},' * 9}]\n" for n in range(1, 12))
FAN_OUT = [f"steps: [{f'include: {n + 1}.yaml,' * 9}]" for n in range(9)]
REFERENCES = "params: {p: %s}\nsteps: [keep_outputs: {names: [%s]}]"
PAST_A_LIMIT = {
    "recipe size": Case("larger than 1 MB", ["#" * 2_000_000]),
    "target size": Case("larger than 1 MB", ["#" * 2_000_000], True),
    "recipe aliases": Case("100,000 values", [ALIASES]),
    "target aliases": Case("100,000 values", [ALIASES], True),
    "plain values": Case("100,000 values", ["[" + "a," * 400_000 + "]"]),
    "list references": Case("100,000 values", [REFERENCES % (["a"] * 9999, '"${p}",' * 9999)]),
    "text references": Case("100,000 values", [REFERENCES % ("a" * 10**5, f'"{"${p}" * 10**5}"')]),
    "recipe nesting": Case("32 deep", ["[" * 900_000]),
    "target nesting": Case("32 deep", ["{a: " * 200_000], True),
    "steps": Case("1,000 steps", ["steps: [" + "simplify," * 90_000 + "]"]),
    "include depth": Case("16 deep", [f"steps: [include: {n + 1}.yaml]" for n in range(20)]),
    "extends depth": Case("16 deep", [f"extends: {n + 1}.yaml" for n in range(20)], True),
    "extends cycle": Case(
        "0.yaml -> 1.yaml -> 0.yaml", ["extends: 1.yaml", "extends: 0.yaml"], True
    ),
    "includes": Case("64 includes", [*FAN_OUT, "steps:"]),
    "included size": Case("100,000 values", [*FAN_OUT, "steps:" + "\n" * 999_000]),
}


def write_case(name: str, folder: Path) -> list[str]:
    """Gives the arguments of a command that reads it."""
    case = PAST_A_LIMIT[name]
    for index, text in enumerate(case.files):
        (folder / f"{index}.yaml").write_text(text, "utf-8", newline="\n")
    first = str(folder / "0.yaml")
    return ["check", "m", "--target", first] if case.is_target else ["apply", first, "m", "-o", "o"]


def main() -> None:
    import resource

    resource.setrlimit(resource.RLIMIT_AS, (MEMORY_CAP, MEMORY_CAP))
    for name, case in PAST_A_LIMIT.items():
        with tempfile.TemporaryDirectory() as folder:
            command = [sys.executable, "-m", "surgery", *write_case(name, Path(folder))]
            start, used = time.monotonic(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
            done = subprocess.run(command, capture_output=True, text=True)
        cpu = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - used
        assert done.returncode == 2 and case.message in done.stderr, done.stderr
        print(f"{name}: {time.monotonic() - start:.1f} s, {cpu:.1f} s of CPU")


if __name__ == "__main__":
    main()
