// The little of Unity that the generated code uses, and what the stand-ins for both engines share.

using System;
using System.Collections.Generic;
using System.Linq;
using System.Runtime.CompilerServices;
using System.Threading;
using System.Threading.Tasks;

public static partial class StandIn
{
    public const int Layers = 10, ReadbackFrames = 2;

    // Transfers count values. A stall is a wait for work that a later frame would have found done.
    public static long Uploaded, ReadBack, Stalls, Buffers, Frame;
    public static long EngineBytes;  // that the stand-in allocated, and not the code under test

    static readonly Queue<System.Action> continuations = new Queue<System.Action>();

    static StandIn() => SynchronizationContext.SetSynchronizationContext(new MainThread());

    public static void NextFrame()
    {
        Frame++;
        for (int count = continuations.Count; count > 0; count--) continuations.Dequeue()();
    }

    // RGB, bottom row first.
    public static UnityEngine.Texture Picture(int width, int height, float[] pixels) =>
        new UnityEngine.Texture { width = width, height = height, Pixels = pixels };

    public static void Require(bool condition, string problem)
    {
        if (!condition) throw new Exception(problem);
    }

    public static long Allocated() => GC.GetAllocatedBytesForCurrentThread() - EngineBytes;

    public sealed class Value
    {
        public string Name;
        public bool IsFloat;
        public int[] Shape, Bits;
    }

    // Has onnxruntime answer. For "ports" the values are the model's inputs and outputs, marked as a float and as none.
    public static List<Value> Ask(string request, string model, IEnumerable<Value> values)
    {
        Scene.WriteText(request);
        Scene.WriteText(model);
        Scene.Requests.Write(values.Count());
        foreach (Value value in values)
        {
            Scene.WriteText(value.Name);
            Scene.WriteArray(value.Bits, value.Shape, value.IsFloat);
        }
        Scene.Requests.Flush();
        var answers = new List<Value>();
        for (int count = Scene.Replies.ReadInt32(); count > 0; count--)
        {
            string name = System.Text.Encoding.UTF8.GetString(Scene.Replies.ReadBytes(Scene.Replies.ReadInt32()));
            var answer = new Value { Name = name, IsFloat = Scene.Replies.ReadInt32() == 1, Shape = ReadInts(Scene.Replies.ReadInt32()) };
            answer.Bits = ReadInts(answer.Shape.Aggregate(1, (a, b) => a * b));
            answers.Add(answer);
        }
        return answers;
    }

    public static R[] Reinterpret<R>(Array values)
    {
        var result = new R[values.Length];
        Buffer.BlockCopy(values, 0, result, 0, 4 * values.Length);
        return result;
    }

    static int[] ReadInts(int count) => Enumerable.Range(0, count).Select(_ => Scene.Replies.ReadInt32()).ToArray();

    sealed class MainThread : SynchronizationContext
    {
        public override void Post(SendOrPostCallback callback, object state) => continuations.Enqueue(() => callback(state));
    }
}

namespace UnityEngine
{
    public class MonoBehaviour { }
    public class Camera : MonoBehaviour { public float fieldOfView; }
    public struct Pose { public float position; }

    public static class SystemInfo
    {
        public static bool supportsComputeShaders = true;
    }

    public static class Debug
    {
        public static readonly List<string> Lines = new List<string>(), Errors = new List<string>();
        public static void Log(object message) => Lines.Add(message.ToString());
        public static void LogWarning(object message) => Lines.Add(message.ToString());
        public static void LogError(object message) => Errors.Add(message.ToString());
    }

    public struct Vector4
    {
        public float x;
        public Vector4(float x, float y, float z, float w) => this.x = x;
        public static Vector4 zero => new Vector4();
    }

    public class Texture
    {
        public int width, height;
        internal float[] Pixels;

        // The nearest pixel to place (x, y) of a grid of another size. Row 0 is at the bottom.
        internal float Sample(int x, int y, int columns, int rows, int channel) =>
            channel == 3 ? 1 : Pixels[3 * ((2 * y + 1) * height / (2 * rows) * width + (2 * x + 1) * width / (2 * columns)) + channel];
    }

    public enum RenderTextureFormat { ARGB32 }
    public enum RenderTextureReadWrite { Linear }

    public class RenderTexture : Texture
    {
        public static RenderTexture active;

        public static RenderTexture GetTemporary(int width, int height, int depth, RenderTextureFormat format, RenderTextureReadWrite space)
        {
            StandIn.Buffers++;
            return new RenderTexture { width = width, height = height };
        }

        public static void ReleaseTemporary(RenderTexture texture) => StandIn.Buffers--;
    }

    public static class Graphics
    {
        public static void Blit(Texture source, RenderTexture target)
        {
            RenderTexture.active = target;
            target.Pixels = Enumerable.Range(0, 3 * target.width * target.height)
                .Select(i => source.Sample(i / 3 % target.width, i / 3 / target.width, target.width, target.height, i % 3)).ToArray();
        }
    }

    [AsyncMethodBuilder(typeof(AwaitableBuilder))]
    public class Awaitable
    {
        internal Task Task;

        public TaskAwaiter GetAwaiter() => Task.GetAwaiter();

        public static async Awaitable NextFrameAsync(CancellationToken cancellation)
        {
            await Task.Yield();
            cancellation.ThrowIfCancellationRequested();
        }
    }

    public class AwaitableBuilder
    {
        readonly TaskCompletionSource<bool> source = new TaskCompletionSource<bool>();
        IAsyncStateMachine running;

        public static AwaitableBuilder Create() => new AwaitableBuilder();
        public Awaitable Task => new Awaitable { Task = source.Task };
        public void Start<S>(ref S machine) where S : IAsyncStateMachine => (running = machine).MoveNext();
        public void SetStateMachine(IAsyncStateMachine machine) { }
        public void SetResult() => source.SetResult(true);
        public void SetException(Exception error) => source.SetException(error);

        public void AwaitOnCompleted<A, S>(ref A awaiter, ref S machine) where A : INotifyCompletion where S : IAsyncStateMachine =>
            awaiter.OnCompleted(running.MoveNext);

        public void AwaitUnsafeOnCompleted<A, S>(ref A awaiter, ref S machine) where A : ICriticalNotifyCompletion where S : IAsyncStateMachine =>
            awaiter.OnCompleted(running.MoveNext);
    }
}

namespace Unity.MLAgents
{
    public class Agent : UnityEngine.MonoBehaviour { public virtual void OnEpisodeBegin() { } }
}

namespace Unity.Collections
{
    public enum Allocator { Persistent }

    public struct NativeArray<T> where T : struct
    {
        internal T[] Items;

        public NativeArray(int length, Allocator allocator)
        {
            Items = new T[Length = length];
            StandIn.Buffers++;
        }

        public int Length { get; internal set; }
        public bool IsCreated => Items != null;

        public ReadOnlySpan<T> AsReadOnlySpan() => new ReadOnlySpan<T>(Items, 0, Length);

        public NativeArray<T> GetSubArray(int start, int length)
        {
            StandIn.Require(start == 0 && length <= Length, "no such part");
            return new NativeArray<T> { Items = Items, Length = length };
        }

        public void Dispose()
        {
            StandIn.Require(IsCreated, "disposed of twice");
            StandIn.Buffers--;
            this = default(NativeArray<T>);
        }

        public static void Copy(T[] source, int from, NativeArray<T> target, int to, int length) => Array.Copy(source, from, target.Items, to, length);
        public static void Copy(NativeArray<T> source, int from, T[] target, int to, int length) => Array.Copy(source.Items, from, target, to, length);
    }
}
