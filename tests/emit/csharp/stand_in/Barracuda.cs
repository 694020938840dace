// A stand-in for Barracuda. onnxruntime computes, and this keeps the rules of the engine's memory.
// A tensor has values on a device, a cache of them in main memory, or both.

using System;
using System.Collections;
using System.Collections.Generic;
using System.Linq;
using Unity.Barracuda;

public static partial class StandIn
{
    public static NNModel Load(string path) => new NNModel { Path = path };
}

namespace Unity.Barracuda
{
    public class NNModel { internal string Path; }

    public class Model
    {
        public struct Input { public string name; public int[] shape; }

        public List<Input> inputs = new List<Input>();
        public List<string> outputs = new List<string>();
        internal string Path;
    }

    public static class ModelLoader
    {
        public static Model Load(NNModel asset) => Load(asset.Path);

        public static Model Load(string path)
        {
            var model = new Model { Path = path };
            foreach (StandIn.Value port in StandIn.Ask("ports", path, new StandIn.Value[0]))
            {
                if (port.IsFloat) model.inputs.Add(new Model.Input { name = port.Name, shape = port.Bits });
                else model.outputs.Add(port.Name);
            }
            return model;
        }
    }

    public struct TensorShape
    {
        internal readonly int[] Sizes;

        public TensorShape(int batch, int height, int width, int channels) => Sizes = new[] { batch, height, width, channels };

        public static bool operator ==(TensorShape a, TensorShape b) => a.Sizes.SequenceEqual(b.Sizes);
        public static bool operator !=(TensorShape a, TensorShape b) => !(a == b);
        public override bool Equals(object other) => other is TensorShape shape && this == shape;
        public override int GetHashCode() => Sizes[0];
    }

    public class ITensorData
    {
        internal float[] Values;
        internal bool IsOnGpu;

        public void Upload(float[] values, TensorShape shape)
        {
            Values = (float[])values.Clone();
            if (IsOnGpu) StandIn.Uploaded += values.Length;
        }
    }

    public class Tensor : IDisposable
    {
        float[] cache;
        long readyAt = -1;

        public Tensor(TensorShape shape, float[] values)
        {
            this.shape = shape;
            tensorOnDevice = new ITensorData { Values = (float[])values.Clone() };
            StandIn.Buffers++;
        }

        public Tensor(UnityEngine.Texture texture, int channels)
            : this(texture, true, new UnityEngine.Vector4(1, 1, 1, 1), UnityEngine.Vector4.zero, channels) { }

        public Tensor(UnityEngine.Texture texture, bool flipY, UnityEngine.Vector4 scale, UnityEngine.Vector4 bias, int channels)
            : this(new TensorShape(1, texture.height, texture.width, channels), new float[texture.height * texture.width * channels])
        {
            for (int i = 0; i < length; i++)
            {
                int row = i / channels / width;
                float value = texture.Sample(i / channels % width, flipY ? height - 1 - row : row, width, height, i % channels);
                data.Values[i] = value * scale.x + bias.x;
            }
            data.IsOnGpu = true;
        }

        public TensorShape shape { get; }
        public int batch => shape.Sizes[0];
        public int height => shape.Sizes[1];
        public int width => shape.Sizes[2];
        public int channels => shape.Sizes[3];
        public int length => batch * height * width * channels;
        public ITensorData tensorOnDevice { get; private set; }
        public ITensorData data => tensorOnDevice;
        public object allocator { get; internal set; }

        public bool PrepareCacheForAccess(bool blocking = true)
        {
            if (cache != null) return true;
            if (data.IsOnGpu && readyAt < 0)
            {
                readyAt = StandIn.Frame + StandIn.ReadbackFrames;
                StandIn.ReadBack += length;
            }
            if (StandIn.Frame < readyAt && !blocking) return false;
            if (StandIn.Frame < readyAt) StandIn.Stalls++;
            cache = (float[])data.Values.Clone();
            readyAt = -1;
            return true;
        }

        public float[] ToReadOnlyArray()
        {
            PrepareCacheForAccess();
            return cache;
        }

#if BARRACUDA_3
        public void InvalidateCache() => cache = null;
        public void TakeOwnership() => allocator = null;
#else
        public void FlushCache() => cache = null;
#endif

        public void Dispose()
        {
            if (tensorOnDevice != null) StandIn.Buffers--;
            tensorOnDevice = null;
            cache = null;
        }

        // As a layer sees them.
        internal float[] Pin(bool onGpu)
        {
            if (onGpu && !data.IsOnGpu) StandIn.Uploaded += length;
            if (!onGpu) PrepareCacheForAccess();
            data.IsOnGpu = onGpu;
            return cache ?? data.Values;
        }
    }

    public static class WorkerFactory
    {
        public enum Type { CSharpBurst, ComputePrecompiled, PixelShader }

        public static IWorker CreateWorker(Type type, Model model) => new IWorker { Model = model, IsOnGpu = type != Type.CSharpBurst };
    }

    public class IWorker : IDisposable
    {
        internal Model Model;
        internal bool IsOnGpu;
        readonly Dictionary<string, Tensor> inputs = new Dictionary<string, Tensor>(), outputs = new Dictionary<string, Tensor>();

        public void SetInput(string name, Tensor tensor)
        {
            Dispose();
            inputs[name] = tensor;
        }

        public Tensor PeekOutput(string name) => outputs[name];

        public void Execute()
        {
            for (IEnumerator layers = StartManualSchedule(); layers.MoveNext();) { }
        }

        // The last layer reads the inputs.
        public IEnumerator StartManualSchedule()
        {
            for (int layer = 1; layer < StandIn.Layers; layer++) yield return null;
            var fed = inputs.Select(input => new StandIn.Value
            {
                Name = input.Key, IsFloat = true, Shape = input.Value.shape.Sizes, Bits = StandIn.Reinterpret<int>(input.Value.Pin(IsOnGpu)),
            });
            foreach (StandIn.Value result in StandIn.Ask("run channels last", Model.Path, fed.ToList()))
            {
                var shape = new TensorShape(result.Shape[0], result.Shape[1], result.Shape[2], result.Shape[3]);
                outputs[result.Name] = new Tensor(shape, StandIn.Reinterpret<float>(result.Bits)) { allocator = this };
                outputs[result.Name].data.IsOnGpu = IsOnGpu;
            }
            yield return null;
        }

        public void Dispose()
        {
            foreach (Tensor output in outputs.Values)
                if (output.allocator == this) output.Dispose();
            outputs.Clear();
        }
    }
}
