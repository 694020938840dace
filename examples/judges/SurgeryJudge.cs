// The Unity half of unity_judge.py. It has not been run.
// An exception ends a batch run with a status of 1, and its message is in the log.

using System;
using System.IO;
using System.Linq;
using Unity.InferenceEngine;
using UnityEditor;
using UnityEngine;

public static class SurgeryJudge
{
    const string AssetPath = "Assets/Judged.onnx";

    [Serializable] class Entry { public string name; public int[] shape; public float[] values; }
    [Serializable] class Exchange { public Entry[] tensors; }

    public static void Run()
    {
        string file = Environment.GetCommandLineArgs().First(word => word.EndsWith("exchange.json"));
        AssetDatabase.ImportAsset(AssetPath, ImportAssetOptions.ForceUpdate);
        var asset = AssetDatabase.LoadAssetAtPath<ModelAsset>(AssetPath);
        if (asset == null) EditorApplication.Exit(1);  // the importer has logged why

        Model model = ModelLoader.Load(asset);
        using var worker = new Worker(model, BackendType.GPUCompute);
        foreach (Entry entry in JsonUtility.FromJson<Exchange>(File.ReadAllText(file)).tensors)
        {
            var shape = new TensorShape(entry.shape);
            if (model.inputs.First(input => input.name == entry.name).dataType == DataType.Int)
                worker.SetInput(entry.name, new Tensor<int>(shape, entry.values.Select(v => (int)v).ToArray()));
            else
                worker.SetInput(entry.name, new Tensor<float>(shape, entry.values));
        }
        worker.Schedule();

        var answers = model.outputs.Select(output => new Entry { name = output.name, values = Values(worker.PeekOutput(output.name)) });
        File.WriteAllText(file, JsonUtility.ToJson(new Exchange { tensors = answers.ToArray() }));
    }

    static float[] Values(Tensor tensor) => tensor is Tensor<int> whole
        ? whole.DownloadToArray().Select(value => (float)value).ToArray()
        : ((Tensor<float>)tensor).DownloadToArray();
}
