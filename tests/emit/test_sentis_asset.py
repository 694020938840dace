import re
import subprocess

import numpy as np
import pytest

import surgery
from surgery.core.base.errors import SurgeryError
from surgery.core.files.load import from_proto
from surgery.core.files.save import to_proto
from surgery.emit.running.toolchains import csharp_toolchains
from surgery.emit.sentis_asset.rounding import as_quantised
from surgery.report.results import show_outcome
from surgery.testing import parse
from tests.emit.hosts import first_of
from tests.support import run_onnx
from tests.transforms import text_models

TABLE_BYTES = text_models.VOCABULARY * text_models.WIDTH * 4
EDITOR = """
namespace UnityEngine { public static class Debug { public static void Log(string text) { } } }
namespace UnityEditor {
    public class MenuItem : System.Attribute { public MenuItem(string path) { } }
    public static class AssetDatabase {
        public static string[] GetAllAssetPaths() =>
            new[] { "Assets/A/model.onnx", "Assets/old model.onnx", "Packages/model.onnx" };
        public static T LoadAssetAtPath<T>(string path) where T : new() => new T();
        public static void ImportAsset(string path) => System.Console.Write(" imported");
    }
}
namespace ENGINE {
    public class ModelAsset { }
    public class Model { public string Weights; }
    public enum QuantizationType { Float16, Uint8 }
    public static class ModelLoader { public static Model Load(ModelAsset asset) => new Model(); }
    public static class ModelQuantizer {
        public static void QuantizeWeights(QuantizationType type, ref Model model) =>
            model = new Model { Weights = type.ToString() };
    }
    public static class ModelWriter {
        public static void Save(string path, Model model) =>
            System.Console.Write(path + " " + model.Weights);
    }
}
static class Menu { static void Main() => ModelQuantiser.Run(); }
"""


@pytest.mark.parametrize(
    ("model", "expected"),
    [
        (text_models.table(np.float16), TABLE_BYTES),
        (text_models.table(np.uint8), TABLE_BYTES),
        (text_models.tied("Transpose"), 2 * TABLE_BYTES),
    ],
)
def test_the_size_is_that_of_the_imported_asset(model, expected, tmp_path, capsys):
    recipe = tmp_path / "recipe.yaml"
    recipe.write_text("target: sentis-2.4\nsteps: [resave]")
    run = surgery.apply(recipe, model)
    assert run.outcome.results[0].asset_bytes == pytest.approx(expected, rel=0.01)
    show_outcome(run)
    assert f"Unity imports it as about {expected // 10_000}" in capsys.readouterr().out


@pytest.mark.parametrize(("target", "copies"), [("sentis-2.4", 1), ("barracuda-3.0", 3)])
def test_shared_weights_are_stored_once_where_the_engine_allows(target, copies):
    run = surgery.fix(text_models.repeated(transposed=True), target)
    assert run.verdict.status == "verified"
    assert run.outcome.results[0].asset_bytes == pytest.approx(copies * 160_000, rel=0.02)


def test_other_targets_have_no_asset():
    assert surgery.apply(["resave"], text_models.dense()).outcome.results[0].asset_bytes is None


def test_weights_and_biases_are_rounded_as_sentis_does_and_other_constants_stay():
    model = parse(
        """g (float[1,1] x) => (float[1,3] y) {
            p = MatMul(x, w) biased = Add(p, bias) y = Mul(biased, gain) }""",
        w=np.float32([[-55, 0.6, 200]]),
        bias=np.float32([1.1, 2.9, 510]),
        gain=np.float32([1, 0.001, 1]),
    )
    rounded = to_proto(as_quantised(from_proto(model), "uint8"))
    y = run_onnx(rounded, {"x": np.float32([[1]])})["y"]
    np.testing.assert_allclose(y, [[-55 + 2, (1 + 2) * 0.001, 200 + 510]], rtol=1e-6)


@pytest.mark.parametrize(
    ("target", "engine", "weights", "share", "most_error"),
    [
        ("sentis-2.4", "Unity.InferenceEngine", "uint8", 1 / 4, 2e-2),
        ("sentis-2.1", "Unity.Sentis", "float16", 1 / 2, 1e-3),
    ],
)
def test_the_script_saves_a_smaller_asset(target, engine, weights, share, most_error, tmp_path):
    emit = f"sentis-asset:weights={weights}"
    run = surgery.fix(text_models.table(np.float32), target, tmp_path / "model.onnx", emit=emit)
    assert run.verdict.status == "approximate"
    assert most_error / 10 < run.verdict.accuracy[0].outputs["y"].relative_error < most_error
    said = re.search(r"of about ([\d.]+) kB", run.outcome.results[0].notes[-1])
    assert float(said[1]) * 1000 == pytest.approx(TABLE_BYTES * share, rel=0.02)
    (tmp_path / "Editor.cs").write_text(EDITOR.replace("ENGINE", engine))
    toolchain = first_of(csharp_toolchains(["-warnaserror", "-define:UNITY_EDITOR"]))
    command = toolchain.build(list(tmp_path.glob("*.cs")), tmp_path)
    saved = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert saved == f"Assets/A/model.{weights}.sentis {weights.capitalize()} imported"


def test_fix_balances_the_weights_for_uint8():
    model = text_models.dense(outlier=10)
    plain = surgery.apply(["resave"], model, emit="sentis-asset")
    assert "balance_weights" in plain.outcome.results[0].notes[0]
    fixed = surgery.fix(model, "sentis-2.4", emit="sentis-asset")
    before, after = (run.verdict.accuracy[0].outputs["y"].rms_error for run in (plain, fixed))
    assert after < before / 3
    assert not surgery.fix(model, "sentis-2.4").plan.repairs


@pytest.mark.parametrize(
    ("model", "target", "message"),
    [
        (text_models.dense(), "barracuda-3.0", "only Sentis"),
        (parse("g (float[1] x) => (float[1] y) { y = Neg(x) }"), "sentis-2.4", "there are none"),
    ],
)
def test_refusals(model, target, message):
    with pytest.raises(SurgeryError, match=message):
        surgery.fix(model, target, emit="sentis-asset")
