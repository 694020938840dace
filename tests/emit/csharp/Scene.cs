// What a test's script has at hand. It talks to project.py through the standard streams.

using System;
using System.Collections;
using System.IO;
using System.Linq;
using System.Reflection;

public static partial class Scene
{
    public static readonly BinaryReader Replies = new BinaryReader(Console.OpenStandardInput());
    public static readonly BinaryWriter Requests = new BinaryWriter(new BufferedStream(Console.OpenStandardOutput()));

    static void Main()
    {
        try { Script(); }
        finally { Requests.Flush(); }
    }

    public static float[] Floats(string name) => Read<float>(name);

    public static int[] Ints(string name) => Read<int>(name);

    public static void Show(string label, object values)
    {
        Type type = values.GetType();
        var shape = new int[(int)type.GetProperty("Rank").GetValue(values)];
        for (int axis = 0; axis < shape.Length; axis++) shape[axis] = (int)type.GetMethod("Size").Invoke(values, new object[] { axis });
        ShowArray(label, (Array)type.GetProperty("Data").GetValue(values), shape);
    }

    public static void ShowArray(string label, Array data, params int[] shape)
    {
        WriteText("show");
        WriteText(label);
        WriteArray(data, shape, data is float[]);
    }

    public static void Note(string label, long number) => ShowArray(label, new[] { (int)number });

    public static void Expect<T>(System.Action action) where T : Exception
    {
        try { action(); }
        catch (T) { return; }
        throw new Exception("no " + typeof(T).Name);
    }

    // As Unity runs a coroutine. Gives the number of frames that passed.
    public static int Play(IEnumerator coroutine, int mostFrames = 10000)
    {
        int frames = 0;
        while (frames < mostFrames && coroutine.MoveNext())
        {
            if (coroutine.Current is IEnumerator inner) frames += Play(inner);
            else
            {
                StandIn.NextFrame();
                frames++;
            }
        }
        return frames;
    }

    public static int Until(Func<bool> isDone)
    {
        int frames = 0;
        for (; !isDone(); frames++)
        {
            if (frames > 10000) throw new TimeoutException();
            StandIn.NextFrame();
        }
        return frames;
    }

    // A MonoBehaviour's life, with its public fields set as in the inspector.
    public static void Live(object script, object asset, int frames)
    {
        Type type = script.GetType();
        Func<string, object> call = name =>
            type.GetMethod(name, BindingFlags.Instance | BindingFlags.NonPublic | BindingFlags.Public)?.Invoke(script, null);
        type.GetField("asset").SetValue(script, asset);
        type.GetField("texture")?.SetValue(script, StandIn.Picture(2, 2, new float[12]));
        call("Awake");
        if (call("Start") is IEnumerator coroutine) Play(coroutine, frames);
        for (int frame = 0; frame < frames; frame++) call("Update");
        call("StartOver");
        call("OnDestroy");
    }

    public static void WriteText(string text)
    {
        byte[] bytes = System.Text.Encoding.UTF8.GetBytes(text);
        Requests.Write(bytes.Length);
        Requests.Write(bytes);
    }

    public static void WriteArray(Array data, int[] shape, bool isFloat)
    {
        Requests.Write(isFloat ? 1 : 0);
        Requests.Write(shape.Length);
        foreach (int size in shape) Requests.Write(size);
        var bytes = new byte[4 * shape.Aggregate(1, (a, b) => a * b)];
        Buffer.BlockCopy(data, 0, bytes, 0, bytes.Length);
        Requests.Write(bytes);
    }

    static T[] Read<T>(string name)
    {
        byte[] bytes = File.ReadAllBytes(name + ".bin");
        var values = new T[bytes.Length / 4];
        Buffer.BlockCopy(bytes, 0, values, 0, bytes.Length);
        return values;
    }
}
