"""How a judge is named and run, and what is made of its answers."""

import select
import shlex
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

import surgery as api
from surgery import SurgeryError
from surgery.testing import ops, parse
from tests.judging.support import NETWORK, planted, script

DOUBLING = parse("g (float[2,3] x) => (float[2,3] y) { y = Add(x, x) }")
# Right on the simplest model, which has four axes.
SOUND_ON_RELU = """x = np.load(inputs)["x"]
if x.ndim == 4:
    np.savez(outputs, y=np.maximum(x, 0))
    sys.exit()
"""


@pytest.mark.parametrize(
    ("answer", "problem"),
    [
        ("np.savez(outputs, y=(2 * x).astype(float).reshape(1, 6, 1))", None),
        ("np.savez(outputs, y=2 * x.T)", "is off by"),
        ("np.savez(outputs, y=2 * x[0])", "has the shape [3] where [2, 3] is expected"),
        ("np.savez(outputs, y=x * np.nan)", "it has nan"),
        ("np.savez(outputs, other=2 * x)", 'it gives no output "y"'),
        ("np.savez(outputs, y=x.astype(str))", "holds values of the type"),
        ("np.savez(outputs, y=np.array([print] * 6))", "no readable OUTPUTS.npz"),
        ("pass", "no readable OUTPUTS.npz"),
        ("raise ValueError('bad\\x1b[2J layer')", "ValueError: bad"),
    ],
)
def test_an_answer_is_only_data(tmp_path, answer, problem):
    found = api.check(DOUBLING, judge=script(tmp_path, SOUND_ON_RELU + answer))
    assert [problem in each.full_message for each in found] == ([True] if problem else [])


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("no-such-program", "cannot be started"),
        (" ", "the command is empty"),
        ("python 'judge.py", "close the quotes"),
        (shlex.join([sys.executable, "-c", "import no_such_engine"]), "simplest.*no_such_engine"),
    ],
)
def test_a_judge_that_cannot_work_is_bad_input(command, words):
    for run in (api.check, api.fix):
        with pytest.raises(SurgeryError, match=f"(?s){words}"):
            run(DOUBLING, judge=command)


def test_it_is_found_from_here_and_runs_elsewhere_with_no_shell(surgery):
    script(Path(), "open('litter', 'w')\nnp.savez(outputs, y=2 * np.load(inputs)['x'])")
    onnx.save(DOUBLING, "m.onnx")
    run = surgery("check", "m.onnx", "--judge", f"{shlex.quote(sys.executable)} judge.py")
    assert run.status == 0
    assert "ran this model" in run.out
    assert surgery("check", "m.onnx", "--judge", "echo > made").status == 2
    assert {path.name for path in Path().iterdir()} == {"judge.py", "m.onnx"}


def test_the_saved_piece_is_tiny_and_shows_the_fault(surgery):
    onnx.save(NETWORK, "m.onnx")
    judge = planted("fusion")
    run = surgery("check", "m.onnx", "--judge", shlex.join(judge), "--save-piece", "bug/p.onnx")
    assert run.status == 1
    assert ops(onnx.load("bug/p.onnx")) == ["Conv", "Mul"]
    subprocess.run([*judge, "bug/p.onnx", "bug/p.inputs.npz", "got.npz"], check=True)
    got, expected = np.load("got.npz")["b"], np.load("bug/p.expected.npz")["b"].ravel()
    assert np.abs(got - expected).max() > 0.01


def test_no_file_can_name_a_command(surgery):
    onnx.save(DOUBLING, "m.onnx")
    command = shlex.join(script(Path(), f"open({str(Path('ran').absolute())!r}, 'w')"))
    Path("t.yaml").write_text(f"version: 1\nops: [Add]\njudge: {command!r}")
    assert "only come from --judge" in surgery("check", "m.onnx", "--target", "t.yaml").err
    Path("surgery.toml").write_text(f"judge = {command!r}")
    assert "only --judge" in surgery("check", "m.onnx", "--target", "sentis-2.4").err
    assert not Path("ran").exists()


def test_a_plugin_names_a_judge_for_its_target(surgery):
    onnx.save(NETWORK, "m.onnx")
    command = planted("attribute")
    Path("p.py").write_text(f"from surgery.plugin import add_judge\nadd_judge('ours', {command!r})")
    Path("t.yaml").write_text("version: 1\njudge: ours")
    run = surgery("fix", "m.onnx", "--target", "t.yaml", "--plugin", "p.py", "-o", "out")
    assert run.status == 0
    assert run.out.splitlines()[-1].startswith("it works in t.yaml")


def test_an_importer_has_to_be_named(surgery):
    onnx.save(DOUBLING, "m.onnx")
    assert "--target" in surgery("check", "m.onnx").err


def test_a_built_in_judge_does_not_speak_for_another_target():
    with pytest.raises(SurgeryError, match="another importer"):
        api.fix(DOUBLING, "barracuda-3.0", judge="opencv-4")


def test_it_gets_a_copy_of_the_model_and_its_weights(tmp_path):
    model = parse("g (float[2,3] x) => (float[2,400] y) { y = MatMul(x, W) }", W=(3, 400))
    source, out = tmp_path / "in" / "m.onnx", tmp_path / "out"
    (source.parent / "sub").mkdir(parents=True)
    onnx.save(model, source, save_as_external_data=True, location="sub/w.bin")
    spoiling = f"""import subprocess
subprocess.run([*{planted()!r}, model, inputs, outputs], check=True)
for path in (model, model + ".cache"):
    open(path, "w")"""
    judge = script(tmp_path, spoiling)
    assert not api.check(source, judge=judge)
    assert api.fix(source, out=out, judge=judge).verdict.judge
    assert ops(onnx.load(source)) == ops(onnx.load(out / "m.onnx")) == ["MatMul"]
    assert not list(tmp_path.rglob("*.cache"))


def test_endless_printing_is_a_hang(tmp_path, monkeypatch):
    monkeypatch.setattr("surgery.judging.judge.MOST_PRINTED_BYTES", 100_000)
    with pytest.raises(SurgeryError, match="printed without end"):
        api.check(DOUBLING, judge=script(tmp_path, "while True: print('a/' * 20_000)"))


def test_what_it_has_started_ends_with_it(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as server:
        child = f"""import socket, time
line = socket.create_connection({server.getsockname()})
print(flush=True)
time.sleep(60)"""
        leaving = f"""import subprocess
subprocess.Popen([sys.executable, "-c", {child!r}], stdout=subprocess.PIPE).stdout.readline()
np.savez(outputs, y=2 * np.load(inputs)["x"])"""
        assert not api.check(DOUBLING, judge=script(tmp_path, leaving))
        server.settimeout(20)
        with server.accept()[0] as line:
            assert select.select([line], [], [], 20)[0], "a child still holds its end open"


def test_a_file_here_does_not_stand_in_for_a_program(tmp_path, monkeypatch):
    python = Path(sys.executable)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(python.parent))
    Path(python.name).write_text("#!/bin/sh\nexit 1")
    Path(python.name).chmod(0o755)
    script(Path(), "np.savez(outputs, y=2 * np.load(inputs)['x'])")
    assert not api.check(DOUBLING, judge=f"{python.name} judge.py")
