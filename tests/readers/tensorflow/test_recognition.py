import importlib.util
import shutil
from pathlib import Path

import pytest

from surgery.core.base.errors import SurgeryError
from surgery.readers.tensorflow.recognition import recognise
from tests.support import CASES, SAMPLES

MODELS = Path(__file__).with_name("models")


@pytest.mark.parametrize(
    ("name", "kind", "graph"),
    [
        ("awkward.bytes", "graph", "awkward.bytes"),
        ("policy", "graph", "raw_graph_def.pb"),
        ("policy/raw_graph_def.pb", "graph", "raw_graph_def.pb"),
        ("policy/checkpoint", "graph", "raw_graph_def.pb"),
        ("policy/model-10.ckpt", "graph", "raw_graph_def.pb"),
        ("classifier/model.meta", "meta graph", "model.meta"),
        ("classifier/model.index", "meta graph", "model.meta"),
        ("classifier/model.data-00000-of-00001", "meta graph", "model.meta"),
        ("saved_v1", "SavedModel", "saved_model.pb"),
        ("saved_v1/saved_model.pb", "SavedModel", "saved_model.pb"),
        ("saved_v2/saved_model.pb", "SavedModel", "saved_model.pb"),
        ("dense.keras", "Keras", "dense.keras"),
        ("dense.h5", "Keras", "dense.h5"),
    ],
)
def test_any_file_of_a_model_names_it(name, kind, graph):
    files = recognise(MODELS / name)
    assert (files.kind, files.graph.name) == (kind, graph)
    assert len(files.paths) == (1 if name.startswith(("awkward", "dense")) else 3)


def test_content_decides_and_not_the_name(tmp_path):
    assert recognise(shutil.copy(SAMPLES / "rover.pb", tmp_path / "rover.onnx")).kind == "graph"
    assert recognise(shutil.copy(SAMPLES / "rover.onnx", tmp_path / "rover.pb")) is None
    assert not any(recognise(path) for path in CASES.iterdir())


def test_a_checkpoint_moved_from_another_machine_is_found(tmp_path):
    folder = shutil.copytree(MODELS / "policy", tmp_path / "run")
    (folder / "checkpoint").write_text(r'model_checkpoint_path: "D:\\runs\\model-10.ckpt"')
    assert recognise(folder).weights == folder / "model-10.ckpt"


def test_weights_without_a_graph_are_refused(tmp_path):
    folder = shutil.copytree(MODELS / "policy", tmp_path / "run")
    (folder / "raw_graph_def.pb").unlink()
    with pytest.raises(SurgeryError, match="no graph is beside it"):
        recognise(folder)


def test_without_tensorflow_the_message_gives_the_command(surgery, monkeypatch):
    find = importlib.util.find_spec
    monkeypatch.setattr(importlib.util, "find_spec", lambda n: None if "tensor" in n else find(n))
    run = surgery("inspect", SAMPLES / "rover.pb")
    assert run.status == 2
    assert 'pip install ".[tensorflow]"' in run.err
