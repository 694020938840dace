// A stand-in for Sentis. onnxruntime computes, and this keeps the rules of the engine's memory:
// where a tensor is, when it is ready, how long it lasts, and what has crossed to or from the GPU.

using System;
using System.Collections;
using System.Collections.Generic;
using System.Linq;
using Unity.Collections;
using Unity.InferenceEngine;

public static partial class StandIn
{
    public static long Capacity;  // of all live tensors, in values
    public static bool ALayerThrows { get; set; }

    public static ModelAsset Load(string path) => new ModelAsset { Path = path };
}

namespace Unity.InferenceEngine
{
    public enum BackendType { GPUCompute, GPUPixel, CPU }
    public enum DataType { Float }
    public enum TensorLayout { NCHW, NHWC }

    public class ModelAsset { internal string Path; }

    public class Model
    {
        public struct Port { public string name; }

        public List<Port> inputs = new List<Port>(), outputs = new List<Port>();
        internal Func<List<StandIn.Value>, List<StandIn.Value>> Compute;
    }

    public static class ModelLoader
    {
        public static Model Load(ModelAsset asset) => Load(asset.Path);

        public static Model Load(string path)
        {
            var model = new Model { Compute = inputs => StandIn.Ask("run", path, inputs) };
            foreach (StandIn.Value port in StandIn.Ask("ports", path, new StandIn.Value[0]))
                (port.IsFloat ? model.inputs : model.outputs).Add(new Model.Port { name = port.Name });
            return model;
        }
    }

    public struct TensorShape
    {
        int d0, d1, d2, d3, d4;

        public TensorShape(params int[] sizes) : this()
        {
            for (; rank < sizes.Length; rank++) this[rank] = sizes[rank];
        }

        public int rank { get; private set; }
        public int length => (rank > 0 ? d0 : 1) * (rank > 1 ? d1 : 1) * (rank > 2 ? d2 : 1) * (rank > 3 ? d3 : 1) * (rank > 4 ? d4 : 1);

        public int this[int axis]
        {
            get => axis == 0 ? d0 : axis == 1 ? d1 : axis == 2 ? d2 : axis == 3 ? d3 : d4;
            set
            {
                if (axis == 0) d0 = value; else if (axis == 1) d1 = value; else if (axis == 2) d2 = value; else if (axis == 3) d3 = value; else d4 = value;
            }
        }

        public static TensorShape Ones(int rank)
        {
            var shape = new TensorShape { rank = rank };
            for (int axis = 0; axis < rank; axis++) shape[axis] = 1;
            return shape;
        }

        public static bool operator ==(TensorShape a, TensorShape b) =>
            a.rank == b.rank && a.d0 == b.d0 && a.d1 == b.d1 && a.d2 == b.d2 && a.d3 == b.d3 && a.d4 == b.d4;
        public static bool operator !=(TensorShape a, TensorShape b) => !(a == b);
        public override bool Equals(object other) => other is TensorShape shape && this == shape;
        public override int GetHashCode() => length;

        internal int[] ToArray() => new[] { d0, d1, d2, d3, d4 }.Take(rank).ToArray();
    }

    public abstract class ITensorData
    {
        internal int[] Bits;
        internal long ReadyAt, RequestedAt = -1;

        protected ITensorData(int count)
        {
            Bits = new int[count];
            StandIn.Buffers++;
            StandIn.Capacity += count;
        }

        public abstract BackendType backendType { get; }
        public int maxCapacity => Bits.Length;

        public void Dispose()
        {
            StandIn.Buffers--;
            StandIn.Capacity -= Bits.Length;
            Bits = null;
        }

        internal static ITensorData On(BackendType backend, int count) =>
            backend == BackendType.CPU ? new CPUTensorData(count)
            : backend == BackendType.GPUCompute ? new ComputeTensorData(count) : (ITensorData)new TextureTensorData(count);
    }

    public class CPUTensorData : ITensorData
    {
        public CPUTensorData(int count) : base(count) { }
        public override BackendType backendType => BackendType.CPU;
    }

    public class ComputeTensorData : ITensorData
    {
        public ComputeTensorData(int count) : base(count) { }
        public override BackendType backendType => BackendType.GPUCompute;
    }

    class TextureTensorData : ITensorData
    {
        public TextureTensorData(int count) : base(count) { }
        public override BackendType backendType => BackendType.GPUPixel;
    }

    public abstract class Tensor : IDisposable
    {
        public TensorShape shape { get; internal set; }
        public ITensorData dataOnBackend { get; internal set; }
        public BackendType backendType => dataOnBackend.backendType;

        public void Reshape(TensorShape wanted)
        {
            bool fits = dataOnBackend == null || (backendType != BackendType.GPUPixel && wanted.length <= dataOnBackend.maxCapacity);
            StandIn.Require(fits || wanted == shape, "the tensor cannot take that shape");
            shape = wanted;
        }

        public ITensorData ReleaseTensorData()
        {
            ITensorData data = dataOnBackend;
            dataOnBackend = null;
            return data;
        }

        public void AdoptTensorData(ITensorData data)
        {
            StandIn.Require(dataOnBackend == null && data.maxCapacity >= shape.length, "the tensor cannot take that buffer");
            dataOnBackend = data;
        }

        public void ReadbackRequest()
        {
            if (backendType != BackendType.GPUCompute) return;
            dataOnBackend.RequestedAt = StandIn.Frame;
            dataOnBackend.ReadyAt = StandIn.Frame + StandIn.ReadbackFrames;
            StandIn.ReadBack += shape.length;
        }

        public bool IsReadbackRequestDone() => backendType == BackendType.GPUPixel || StandIn.Frame >= dataOnBackend.ReadyAt;

        public void CompleteAllPendingOperations()
        {
            if (backendType == BackendType.GPUCompute && dataOnBackend.RequestedAt < 0) ReadbackRequest();
            if (!IsReadbackRequestDone()) StandIn.Stalls++;
            dataOnBackend.ReadyAt = StandIn.Frame;
        }

        public void Dispose() => ReleaseTensorData()?.Dispose();

        internal int[] Pin(BackendType backend)
        {
            if (dataOnBackend?.backendType == backend) return dataOnBackend.Bits;
            ITensorData old = dataOnBackend, moved = ITensorData.On(backend, shape.length);
            if (old?.backendType == BackendType.CPU) StandIn.Uploaded += shape.length;
            if (old != null) Array.Copy(old.Bits, moved.Bits, shape.length);
            old?.Dispose();
            return (dataOnBackend = moved).Bits;
        }
    }

    public class Tensor<T> : Tensor where T : struct
    {
        static T[] scratch = new T[0];

        public Tensor(TensorShape shape, ITensorData data)
        {
            this.shape = shape;
            if (data != null) AdoptTensorData(data);
        }

        public void Upload(NativeArray<T> values)
        {
            StandIn.Require(values.Length == shape.length, "the upload has another size than the tensor");
            if (backendType != BackendType.CPU) StandIn.Uploaded += values.Length;
            Buffer.BlockCopy(values.Items, 0, dataOnBackend.Bits, 0, 4 * values.Length);
        }

        public ReadOnlySpan<T> AsReadOnlySpan()
        {
            StandIn.Require(backendType == BackendType.CPU && IsReadbackRequestDone(), "the tensor cannot be read yet");
            return Copied().AsReadOnlySpan();
        }

        public NativeArray<T> DownloadToNativeArray()
        {
            bool hasExpired = dataOnBackend.RequestedAt >= 0 && StandIn.Frame > dataOnBackend.ReadyAt;
            if (backendType == BackendType.GPUPixel) StandIn.ReadBack += shape.length;
            if (!hasExpired) CompleteAllPendingOperations();
            dataOnBackend.RequestedAt = -1;
            if (hasExpired) throw new InvalidOperationException("the readback is gone");
            return Copied();
        }

        NativeArray<T> Copied()
        {
            if (scratch.Length < shape.length) scratch = new T[shape.length];
            Buffer.BlockCopy(dataOnBackend.Bits, 0, scratch, 0, 4 * shape.length);
            return new NativeArray<T> { Items = scratch, Length = shape.length };
        }
    }

    public class Worker : IDisposable
    {
        readonly Model model;
        readonly Dictionary<string, Tensor> inputs = new Dictionary<string, Tensor>(), outputs = new Dictionary<string, Tensor>();
        readonly List<ITensorData> pool = new List<ITensorData>();  // as the engine's, it never shrinks
        bool isMidway;  // the engine's cannot start again from there

        public Worker(Model model, BackendType backend)
        {
            this.model = model;
            backendType = backend;
        }

        public BackendType backendType { get; }

        public void SetInput(string name, Tensor tensor) => inputs[name] = tensor;

        public Tensor PeekOutput() => outputs.Values.Single();

        public Tensor PeekOutput(string name) => outputs[name];

        public void Schedule(Tensor input)
        {
            SetInput("input", input);
            Schedule();
        }

        public void Schedule()
        {
            long before = GC.GetAllocatedBytesForCurrentThread();
            for (IEnumerator layers = ScheduleIterable(); layers.MoveNext();) { }
            StandIn.EngineBytes += GC.GetAllocatedBytesForCurrentThread() - before;
        }

        // The last layer reads the inputs.
        public IEnumerator ScheduleIterable()
        {
            if (isMidway) throw new NullReferenceException();
            isMidway = true;
            foreach (Tensor output in outputs.Values)
            {
                StandIn.Require(output.dataOnBackend.RequestedAt < 0, "a readback that nobody took would answer for the next run");
                if (backendType == BackendType.GPUPixel) output.Dispose();
                else pool.Add(output.ReleaseTensorData());
            }
            outputs.Clear();
            for (int layer = 1; layer < StandIn.Layers; layer++) yield return null;
            if (StandIn.ALayerThrows) throw new ArithmeticException();
            foreach (StandIn.Value result in model.Compute(inputs.Select(Read).ToList()))
            {
                ITensorData data = pool.Where(free => free.maxCapacity >= result.Bits.Length).OrderBy(free => free.maxCapacity).FirstOrDefault();
                if (!pool.Remove(data)) data = ITensorData.On(backendType, result.Bits.Length);
                result.Bits.CopyTo(data.Bits, 0);
                data.ReadyAt = StandIn.Frame + 1;
                var shape = new TensorShape(result.Shape);
                outputs[result.Name] = result.IsFloat ? new Tensor<float>(shape, data) : (Tensor)new Tensor<int>(shape, data);
            }
            isMidway = false;
            yield return null;
        }

        public void CopyOutput(string name, ref Tensor tensor)
        {
            Tensor source = outputs[name];
            StandIn.Require(source.shape.length > 0, "the GPU divides by the length");
            tensor.Reshape(source.shape);
            Array.Copy(source.dataOnBackend.Bits, tensor.Pin(backendType), source.shape.length);
        }

        public void Dispose()
        {
            foreach (Tensor output in outputs.Values) output.Dispose();
            foreach (ITensorData free in pool) free.Dispose();
        }

        StandIn.Value Read(KeyValuePair<string, Tensor> input)
        {
            Tensor tensor = input.Value;
            StandIn.Require(backendType != BackendType.CPU || tensor.backendType == BackendType.CPU, "the CPU worker met a tensor on the GPU");
            int[] bits = tensor.shape.length == 0 ? new int[0] : tensor.Pin(backendType).Take(tensor.shape.length).ToArray();
            return new StandIn.Value { Name = input.Key, IsFloat = tensor is Tensor<float>, Shape = tensor.shape.ToArray(), Bits = bits };
        }
    }

    public struct TextureTransform
    {
        internal TensorLayout Layout;

        public TextureTransform SetTensorLayout(TensorLayout layout) => new TextureTransform { Layout = layout };
    }

    public static class TextureConverter
    {
        public static void ToTensor(UnityEngine.Texture texture, Tensor<float> tensor, TextureTransform transform)
        {
            bool first = transform.Layout == TensorLayout.NCHW;
            int channels = tensor.shape[first ? 1 : 3], rows = tensor.shape[first ? 2 : 1], columns = tensor.shape[first ? 3 : 2];
            var values = new float[tensor.shape.length];
            for (int i = 0; i < values.Length; i++)
            {
                int pixel = first ? i % (rows * columns) : i / channels, channel = first ? i / (rows * columns) : i % channels;
                values[i] = texture.Sample(pixel % columns, rows - 1 - pixel / columns, columns, rows, channel);
            }
            StandIn.Reinterpret<int>(values).CopyTo(tensor.Pin(BackendType.GPUCompute), 0);
        }
    }

    public struct DynamicTensorShape
    {
        public static DynamicTensorShape DynamicOfRank(int rank) => new DynamicTensorShape();
    }

    public class FunctionalTensor
    {
        internal Func<float, float> Of = x => x;
        internal bool IsFloat = true;

        public static FunctionalTensor operator *(FunctionalTensor a, float b) => new FunctionalTensor { Of = x => a.Of(x) * b };

        public FunctionalTensor Int() => new FunctionalTensor { Of = Of, IsFloat = false };
    }

    public static class Functional
    {
        public static FunctionalTensor Round(FunctionalTensor a) => new FunctionalTensor { Of = x => (float)Math.Round(a.Of(x)) };
    }

    public class FunctionalGraph
    {
        public FunctionalTensor AddInput(DataType type, DynamicTensorShape shape) => new FunctionalTensor();

        public Model Compile(FunctionalTensor output) => new Model { Compute = inputs => inputs.Select(x => Apply(output, x)).ToList() };

        static StandIn.Value Apply(FunctionalTensor output, StandIn.Value input)
        {
            float[] values = StandIn.Reinterpret<float>(input.Bits).Select(output.Of).ToArray();
            int[] bits = output.IsFloat ? StandIn.Reinterpret<int>(values) : values.Select(x => (int)x).ToArray();
            return new StandIn.Value { Name = "output", IsFloat = output.IsFloat, Shape = input.Shape, Bits = bits };
        }
    }
}
