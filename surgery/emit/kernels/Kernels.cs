// The kernels in C# 7.3. Each works out its result's shape, and allocates only to grow a buffer.

using System;

public class Kernels
{
    // begin kernels
    /// <summary>The shape of a tensor.</summary>
    public class Shaped
    {
        internal readonly int[] Dims = new int[8];
        public int Rank { get; internal set; }
        /// <summary>How many values the shape holds.</summary>
        public int Length { get; internal set; }

        /// <summary>
        /// Whether each run brings the array up to date, and looks for changes in it. Using Data or
        /// an index turns this on. Otherwise the values may stay in the engine.
        /// </summary>
        public bool Mirrored { get; set; }

        internal System.Action Download;  // null unless an engine has newer values than the array
        internal bool Written;  // since an engine last had them

        public int Size(int axis) => Dims[Wrap(axis, Rank)];

        internal int FromEnd(int back) => back <= Rank ? Dims[Rank - back] : 1;

        // The product of the sizes of the axes `from` up to `to`.
        internal int Span(int from, int to)
        {
            int product = 1;
            while (from < to) product = checked(product * Dims[from++]);
            return product;
        }

        internal void AddDim(int size)
        {
            Require(size >= 0, "a size is negative");
            Dims[Rank++] = size;
        }

        internal void AddDims(Shaped x, int from, int to)
        {
            while (from < to) AddDim(x.Dims[from++]);
        }
    }

    /// <summary>A row-major tensor in ONNX's axis order. Booleans are the integers 0 and 1.</summary>
    public sealed class Values<T> : Shaped
    {
        T[] data = new T[0];
        int freeAxis = -1;

        /// <summary>The first Length entries are the values. Growing replaces the array.</summary>
        public T[] Data
        {
            get
            {
                Mirrored = true;
                Download?.Invoke();
                return data;
            }
            internal set => data = value;
        }

        internal Values(params int[] shape) => Resize(shape);

        public ref T this[int i] => ref Data[Wrap(i, Length)];
        public ref T this[int i, int j] => ref Data[Offset(Offset(0, 2, i), 1, j)];
        public ref T this[int i, int j, int k] => ref Data[Offset(Offset(Offset(0, 3, i), 2, j), 1, k)];
        public ref T this[int i, int j, int k, int l] =>
            ref Data[Offset(Offset(Offset(Offset(0, 4, i), 3, j), 2, k), 1, l)];

        /// <summary>Chooses the sizes that the model leaves free.</summary>
        public void Resize(params int[] shape)
        {
            Download?.Invoke();
            Rank = 0;
            foreach (int size in shape) AddDim(size);
            Fit();
        }

        /// <summary>An input's length, or else its batch, follows the number of values if it is free.</summary>
        public void CopyFrom(T[] values)
        {
            int others = freeAxis < 0 ? 0 : Span(0, freeAxis) * Span(freeAxis + 1, Rank);
            if (others > 0 && values.Length % others == 0) FitLike(this, freeAxis, values.Length / others);
            Require(values.Length == Length, "the number of values does not match the shape");
            Array.Copy(values, Fit(), Length);
        }

        internal Values<T> FreeAlong(int axis)
        {
            freeAxis = axis;
            return this;
        }

        internal Values<T> Holding(params T[] values)
        {
            CopyFrom(values);
            return this;
        }

        // Makes room for the shape that has been given, to be written to.
        internal T[] Fit()
        {
            Length = Span(0, Rank);
            if (data.Length < Length) data = new T[Math.Max(Length, data.Length * 2)];
            Download = null;
            Written = true;
            return data;
        }

        // Takes the shape of `x`, with another size along `axis` if one is given.
        internal T[] FitLike(Shaped x, int axis = -1, int size = 0)
        {
            int rank = x.Rank;
            Rank = 0;
            for (int i = 0; i < rank; i++) AddDim(i == axis ? size : x.Dims[i]);
            return Fit();
        }

        internal void FitRow(int length)
        {
            Rank = 0;
            AddDim(1);
            AddDim(length);
            Fit();
        }

        int Offset(int outer, int back, int index) => outer * FromEnd(back) + Wrap(index, FromEnd(back));
    }

    static void Require(bool condition, string problem)
    {
        if (!condition) throw new ArgumentException(problem);
    }

    // Counts a negative index from the end.
    static int Wrap(int index, int size)
    {
        if (index < -size || index >= size) throw new IndexOutOfRangeException();
        return index < 0 ? index + size : index;
    }

    static int Clamp(long value, int low, int high) => value > high ? high : value < low ? low : (int)value;

    // Steps through up to three tensors at once, a row at a time. Axis 0 is the row.
    sealed class Walk
    {
        public int A, B, C, StepA, StepB, StepC, Length;
        readonly int[] dims = new int[9], index = new int[9], strides = new int[27];
        int rank;

        public void Start(int a = 0, int b = 0)
        {
            A = a;
            B = b;
            C = StepA = StepB = StepC = rank = strides[0] = strides[1] = strides[2] = 0;
            Length = dims[0] = 1;
        }

        // Axes are added from the innermost outwards, and merged where memory is contiguous.
        public void AddAxis(int size, int a, int b = 0, int c = 0)
        {
            if (size == 1 || Length == 0) return;
            int last = dims[rank], at = rank * 3;
            if (size == 0) rank = dims[0] = 0;
            else if (a == strides[at] * last && b == strides[at + 1] * last && c == strides[at + 2] * last)
                dims[rank] *= size;
            else
            {
                if (last > 1) at = ++rank * 3;
                dims[rank] = size;
                index[rank] = 0;
                strides[at] = a;
                strides[at + 1] = b;
                strides[at + 2] = c;
            }
            Length = dims[0];
            StepA = strides[0];
            StepB = strides[1];
            StepC = strides[2];
        }

        public bool NextRow()
        {
            for (int axis = 1; axis <= rank; axis++)
            {
                bool more = ++index[axis] < dims[axis];
                int steps = more ? 1 : 1 - dims[axis];
                A += steps * strides[axis * 3];
                B += steps * strides[axis * 3 + 1];
                C += steps * strides[axis * 3 + 2];
                if (more) return true;
                index[axis] = 0;
            }
            return false;
        }
    }

    readonly Walk walk = new Walk();

    // Gives `result` the shape to which three tensors broadcast, less their last `skipped` axes,
    // and starts a walk over them.
    void Broadcast(Shaped result, Shaped a, Shaped b, Shaped c, int skipped = 0)
    {
        int rank = Math.Max(a.Rank, Math.Max(b.Rank, c.Rank)), passedA = 1, passedB = 1, passedC = 1;
        result.Rank = rank - skipped;
        walk.Start();
        for (int back = 1; back <= rank; back++)
        {
            int x = a.FromEnd(back), y = b.FromEnd(back), z = c.FromEnd(back), size = x != 1 ? x : y != 1 ? y : z;
            if (back > skipped)
            {
                Require((y == 1 || y == size) && (z == 1 || z == size), "the shapes do not broadcast");
                result.Dims[rank - back] = size;
                walk.AddAxis(size, x == 1 ? 0 : passedA, y == 1 ? 0 : passedB, z == 1 ? 0 : passedC);
            }
            passedA *= x;
            passedB *= y;
            passedC *= z;
        }
    }

    static readonly Func<float, float, float> AddFloat = (a, b) => a + b;
    static readonly Func<float, float, float> SubtractFloat = (a, b) => a - b;
    static readonly Func<float, float, float> MultiplyFloat = (a, b) => a * b;
    static readonly Func<float, float, float> DivideFloat = (a, b) => a / b;
    static readonly Func<float, float, float> CRemainderFloat = (a, b) => a % b;
    static readonly Func<float, float, float> PowerFloat = (a, b) => (float)Math.Pow(a, b);
    static readonly Func<float, float, float> MinimumFloat = (a, b) => Math.Min(a, b);
    static readonly Func<float, float, float> MaximumFloat = (a, b) => Math.Max(a, b);
    static readonly Func<float, float, float> ReplaceFloat = (a, b) => b;
    static readonly Func<float, float, int> EqualFloat = (a, b) => a == b ? 1 : 0;
    static readonly Func<float, float, int> LessFloat = (a, b) => a < b ? 1 : 0;
    static readonly Func<float, float, int> LessOrEqualFloat = (a, b) => a <= b ? 1 : 0;
    static readonly Func<float, float, int> GreaterFloat = (a, b) => a > b ? 1 : 0;
    static readonly Func<float, float, int> GreaterOrEqualFloat = (a, b) => a >= b ? 1 : 0;
    static readonly Func<float, float> AbsoluteFloat = a => Math.Abs(a);
    static readonly Func<float, float> RoundDownFloat = a => (float)Math.Floor(a);
    static readonly Func<float, float> RoundUpFloat = a => (float)Math.Ceiling(a);
    static readonly Func<float, float> RoundEvenFloat = a => (float)Math.Round(a);
    static readonly Func<float, float> SquareRootFloat = a => (float)Math.Sqrt(a);
    static readonly Func<float, float> ExponentialFloat = a => (float)Math.Exp(a);
    static readonly Func<float, float> LogarithmFloat = a => (float)Math.Log(a);
    static readonly Func<float, float> SineFloat = a => (float)Math.Sin(a);
    static readonly Func<float, float> CosineFloat = a => (float)Math.Cos(a);
    static readonly Func<float, float> ArctangentFloat = a => (float)Math.Atan(a);
    static readonly Func<float, float> HyperbolicTangentFloat = a => (float)Math.Tanh(a);
    static readonly Func<float, float> SigmoidFloat = a => (float)(1 / (1 + Math.Exp(-a)));
    static readonly Func<float, float> ErrorFunctionFloat = a => (float)Erf(Math.Max(-4, Math.Min(a, 4)));
    static readonly Func<float, int> ToIntFloat = a => checked((int)a);
    static readonly Func<int, float> ToFloatInt = a => a;
    static readonly Func<int, int, int> AddInt = (a, b) => checked(a + b);
    static readonly Func<int, int, int> SubtractInt = (a, b) => checked(a - b);
    static readonly Func<int, int, int> MultiplyInt = (a, b) => checked(a * b);
    static readonly Func<int, int, int> DivideInt = (a, b) => a / b;
    static readonly Func<int, int, int> RemainderInt = (a, b) => (int)(((long)a % b + b) % b);
    static readonly Func<int, int, int> CRemainderInt = (a, b) => a % b;
    static readonly Func<int, int, int> PowerInt = (a, b) => checked((int)Math.Pow(a, b));
    static readonly Func<int, int, int> MinimumInt = (a, b) => Math.Min(a, b);
    static readonly Func<int, int, int> MaximumInt = (a, b) => Math.Max(a, b);
    static readonly Func<int, int, int> ReplaceInt = (a, b) => b;
    static readonly Func<int, int, int> BitAndInt = (a, b) => a & b;
    static readonly Func<int, int, int> BitOrInt = (a, b) => a | b;
    static readonly Func<int, int, int> BitXorInt = (a, b) => a ^ b;
    static readonly Func<int, int, int> EqualInt = (a, b) => a == b ? 1 : 0;
    static readonly Func<int, int, int> LessInt = (a, b) => a < b ? 1 : 0;
    static readonly Func<int, int, int> LessOrEqualInt = (a, b) => a <= b ? 1 : 0;
    static readonly Func<int, int, int> GreaterInt = (a, b) => a > b ? 1 : 0;
    static readonly Func<int, int, int> GreaterOrEqualInt = (a, b) => a >= b ? 1 : 0;
    static readonly Func<int, int> AbsoluteInt = a => Math.Abs(a);
    static readonly Func<int, int> AsUnsignedInt = a => a >= 0 ? a : throw new OverflowException();

    // Integers are sorted as floats, which hold them exactly up to 2^24.
    static readonly Func<int, float> ToSortKeyInt = a => (long)(float)a == a ? a : throw new OverflowException();

    // The Taylor series, which doubles sum well enough for |x| up to 4.
    static double Erf(double x)
    {
        double sum = 0, term = x;
        for (int n = 0; Math.Abs(term) > 1e-12; term *= -x * x / ++n) sum += term / (2 * n + 1);
        return (sum + term) * 2 / Math.Sqrt(Math.PI);
    }

    static void Unary<T, R>(Values<R> result, Func<T, R> f, Values<T> x)
    {
        R[] y = result.FitLike(x);
        T[] data = x.Data;
        for (int i = 0; i < x.Length; i++) y[i] = f(data[i]);
    }

    void Binary<T, R>(Values<R> result, Func<T, T, R> f, Values<T> a, Values<T> b)
    {
        Broadcast(result, a, b, b);
        R[] y = result.Fit();
        T[] left = a.Data, right = b.Data;
        int next = 0, length = walk.Length, stepA = walk.StepA, stepB = walk.StepB;
        do for (int i = 0, p = walk.A, q = walk.B; i < length; i++, p += stepA, q += stepB)
            y[next++] = f(left[p], right[q]);
        while (walk.NextRow());
    }

    void Where<T>(Values<T> result, Values<int> condition, Values<T> a, Values<T> b)
    {
        Broadcast(result, a, b, condition);
        T[] y = result.Fit();
        int next = 0;
        do for (int i = 0; i < walk.Length; i++)
            y[next++] = condition.Data[walk.C + i * walk.StepC] != 0
                ? a.Data[walk.A + i * walk.StepA]
                : b.Data[walk.B + i * walk.StepB];
        while (walk.NextRow());
    }

    static void Reduce<T>(Values<T> result, Func<T, T, T> f, Values<T> x, int axis, Values<T> initial)
    {
        axis = Wrap(axis, x.Rank);
        T[] y = result.FitLike(x, axis, 1), data = x.Data;
        int inner = x.Span(axis + 1, x.Rank), next = 0;
        for (int i = 0; i < result.Length; i++) y[i] = initial.Data[0];
        for (int block = 0; block < result.Length; block += inner)
            for (int step = 0; step < x.Dims[axis]; step++)
                for (int i = block; i < block + inner; i++) y[i] = f(y[i], data[next++]);
    }

    static void Copy<T>(Values<T> result, Values<T> x) => Array.Copy(x.Data, result.FitLike(x), x.Length);

    static void Accumulate<T>(Values<T> result, Func<T, T, T> f, Values<T> x, int axis)
    {
        axis = Wrap(axis, x.Rank);
        Copy(result, x);
        T[] y = result.Data;
        int inner = x.Span(axis + 1, x.Rank), length = x.Span(axis, x.Rank);
        for (int block = 0; block < x.Length; block += length)
            for (int i = block + inner; i < block + length; i++) y[i] = f(y[i - inner], y[i]);
    }

    void Matmul(Values<float> result, Values<float> a, Values<float> b)
    {
        int rows = a.Size(-2), depth = a.Size(-1), columns = b.Size(-1), next = 0;
        Require(depth == b.Size(-2), "the matrices do not fit together");
        Broadcast(result, a, b, b, 2);
        result.AddDim(rows);
        result.AddDim(columns);
        float[] y = result.Fit(), right = b.Data;
        Array.Clear(y, 0, result.Length);
        do for (int i = 0; i < walk.Length; i++)
            for (int row = 0; row < rows; row++, next += columns)
                for (int k = 0, from = walk.B + i * walk.StepB; k < depth; k++)
                {
                    float left = a.Data[walk.A + i * walk.StepA + row * depth + k];
                    for (int to = next; to < next + columns; to++) y[to] += left * right[from++];
                }
        while (walk.NextRow());
    }

    // A window is five pairs, down and then across: size, strides, dilations, padding in front, places.
    // This gives the places along one side at which a tap reads the image, and not its padding.
    static void TapsInside(int[] window, int side, int tap, int size, out int first, out int end, out int offset)
    {
        int stride = window[2 + side];
        offset = tap * window[4 + side] - window[6 + side];
        first = Math.Max(stride - 1 - offset, 0) / stride;
        end = Math.Min(Math.Max(size - offset + stride - 1, 0) / stride, window[8 + side]);
    }

    static float[] FitImages(Values<float> result, int images, int channels, int[] window, float initial)
    {
        result.Rank = 0;
        result.AddDim(images);
        result.AddDim(channels);
        result.AddDim(window[8]);
        result.AddDim(window[9]);
        float[] y = result.Fit();
        for (int i = result.Length - 1; i >= 0; i--) y[i] = initial;
        return y;
    }

    static void ConvolveImages(Values<float> result, Values<float> x, Values<float> weights, Values<int> shape)
    {
        int[] window = shape.Data;
        int channels = weights.Dims[0], depth = weights.Dims[1], height = x.Dims[2], width = x.Dims[3];
        int perGroup = channels / (x.Dims[1] / depth), taps = window[0] * window[1], step = window[3];
        float[] y = FitImages(result, x.Dims[0], channels, window, 0), data = x.Data;
        for (int tap = 0; tap < taps; tap++)
        {
            TapsInside(window, 0, tap / window[1], height, out int top, out int bottom, out int down);
            TapsInside(window, 1, tap % window[1], width, out int left, out int right, out int across);
            for (int plane = 0; plane < x.Dims[0] * channels; plane++)
                for (int k = 0; k < depth; k++)
                {
                    float weight = weights.Data[(plane % channels * depth + k) * taps + tap];
                    for (int row = top; row < bottom; row++)
                    {
                        int to = (plane * window[8] + row) * window[9];
                        int from = ((plane / perGroup * depth + k) * height + row * window[2] + down) * width + across;
                        for (int i = left; i < right; i++) y[to + i] += weight * data[from + i * step];
                    }
                }
        }
    }

    static void PoolImages(
        Values<float> result, Func<float, float, float> f, Values<float> x, Values<int> shape, Values<float> initial)
    {
        int[] window = shape.Data;
        int height = x.Dims[2], width = x.Dims[3], step = window[3];
        float[] y = FitImages(result, x.Dims[0], x.Dims[1], window, initial.Data[0]), data = x.Data;
        for (int tap = 0; tap < window[0] * window[1]; tap++)
        {
            TapsInside(window, 0, tap / window[1], height, out int top, out int bottom, out int down);
            TapsInside(window, 1, tap % window[1], width, out int left, out int right, out int across);
            for (int plane = 0; plane < x.Dims[0] * x.Dims[1]; plane++)
                for (int row = top; row < bottom; row++)
                {
                    int to = (plane * window[8] + row) * window[9];
                    int from = (plane * height + row * window[2] + down) * width + across;
                    for (int i = left; i < right; i++) y[to + i] = f(y[to + i], data[from + i * step]);
                }
        }
    }

    // `result` is `whole`, which has its shape already.
    static void PutRow<T>(Values<T> result, Values<T> whole, Values<T> row, int index)
    {
        Require(row.Length == whole.Span(1, whole.Rank), "a row has another size than the first");
        Array.Copy(row.Data, 0, result.Data, index * row.Length, row.Length);
    }

    static void ShapeOf(Values<int> result, Shaped x)
    {
        result.Rank = 0;
        result.AddDim(x.Rank);
        Array.Copy(x.Dims, result.Fit(), x.Rank);
    }

    static void CountTo(Values<int> result, int count)
    {
        result.Rank = 0;
        result.AddDim(Math.Max(count, 0));
        int[] y = result.Fit();
        for (int i = 0; i < count; i++) y[i] = i;
    }

    // Makes `result`, which has been given a shape, share the memory of `x`.
    static void View<T>(Values<T> result, Values<T> x)
    {
        Require(result.Span(0, result.Rank) == x.Length, "the new shape holds another number of values");
        result.Data = x.Data;
        result.Length = x.Length;
    }

    static void Reshape<T>(Values<T> result, Values<T> x, Values<int> shape, bool zeroKeepsSize)
    {
        int open = -1, rest = 1;
        result.Rank = 0;
        for (int axis = 0; axis < shape.Length; axis++)
        {
            int size = shape.Data[axis];
            if (size == -1 && open < 0) open = axis;
            result.AddDim(axis == open ? 1 : size == 0 && zeroKeepsSize ? x.Size(axis) : size);
        }
        if (open >= 0)
        {
            // An empty result does not settle the -1, so the empty axes are set aside.
            int least = result.Span(0, result.Rank) == 0 ? 1 : 0;
            for (int axis = 0; axis < x.Rank; axis++) rest *= Math.Max(x.Dims[axis], least);
            for (int axis = 0; axis < result.Rank; axis++) rest /= Math.Max(result.Dims[axis], 1);
            result.Dims[open] = rest;
        }
        View(result, x);
    }

    static void Squeeze<T>(Values<T> result, Values<T> x, int axis)
    {
        axis = Wrap(axis, x.Rank);
        result.Rank = 0;
        result.AddDims(x, 0, axis);
        result.AddDims(x, axis + 1, x.Rank);
        View(result, x);
    }

    static void SqueezeAll<T>(Values<T> result, Values<T> x)
    {
        result.Rank = 0;
        for (int axis = 0; axis < x.Rank; axis++)
            if (x.Dims[axis] != 1) result.AddDim(x.Dims[axis]);
        View(result, x);
    }

    static void Unsqueeze<T>(Values<T> result, Values<T> x, int axis)
    {
        axis = Wrap(axis, x.Rank + 1);
        result.Rank = 0;
        result.AddDims(x, 0, axis);
        result.AddDim(1);
        result.AddDims(x, axis, x.Rank);
        View(result, x);
    }

    // Fills `y` with what the walk meets in `x`.
    void Collect<T>(T[] y, T[] x)
    {
        int next = 0, length = walk.Length, step = walk.StepA;
        do for (int i = 0, from = walk.A; i < length; i++, from += step) y[next++] = x[from];
        while (walk.NextRow());
    }

    void Transpose<T>(Values<T> result, Values<T> x, Values<int> order)
    {
        result.Rank = 0;
        for (int axis = 0; axis < x.Rank; axis++) result.AddDim(x.Size(order[axis]));
        walk.Start();
        for (int axis = x.Rank - 1; axis >= 0; axis--)
            walk.AddAxis(result.Dims[axis], x.Span(order[axis] + 1, x.Rank));
        Collect(result.Fit(), x.Data);
    }

    // Broadcasts `x` to the shape that `result` has.
    void Fill<T>(Values<T> result, Values<T> x)
    {
        Broadcast(wanted, x, result, x);
        Collect(result.Fit(), x.Data);
    }

    readonly Shaped wanted = new Shaped();

    void Expand<T>(Values<T> result, Values<T> x, Values<int> shape)
    {
        wanted.Rank = 0;
        for (int axis = 0; axis < shape.Length; axis++) wanted.AddDim(shape.Data[axis]);
        Broadcast(result, x, wanted, x);
        Collect(result.Fit(), x.Data);
    }

    // Copies `count` entries along an axis: from `from` on, `step` apart, to `to` on.
    void CopyAlong<T>(Values<T> result, Values<T> x, int axis, int to, int from, int step, int count)
    {
        if (count <= 0 || x.Length == 0) return;
        int inner = x.Span(axis + 1, x.Rank);
        walk.Start(to * inner, from * inner);
        walk.AddAxis(inner, 1, 1);
        walk.AddAxis(count, inner, count > 1 ? step * inner : 0);
        walk.AddAxis(x.Span(0, axis), result.Dims[axis] * inner, x.Dims[axis] * inner);
        T[] y = result.Data, data = x.Data;
        int length = walk.Length, stepA = walk.StepA, stepB = walk.StepB;
        do for (int i = 0, p = walk.A, q = walk.B; i < length; i++, p += stepA, q += stepB) y[p] = data[q];
        while (walk.NextRow());
    }

    void SliceAxis<T>(Values<T> result, Values<T> x, int axis, int start, int end, int step)
    {
        axis = Wrap(axis, x.Rank);
        int size = x.Dims[axis], backwards = step < 0 ? 1 : 0;
        start = Clamp(start < 0 ? start + size : start, 0, size - backwards);
        end = Clamp(end < 0 ? end + size : end, -backwards, size - backwards);
        result.FitLike(x, axis, Clamp(((long)end - start + step - Math.Sign(step)) / step, 0, size));
        CopyAlong(result, x, axis, 0, start, step, result.Dims[axis]);
    }

    // A negative amount removes entries.
    void Pad<T>(Values<T> result, Values<T> x, int axis, int before, int after, Values<T> value)
    {
        axis = Wrap(axis, x.Rank);
        int size = x.Dims[axis], from = Clamp(-before, 0, size), end = Clamp(size + after, 0, size);
        T[] y = result.FitLike(x, axis, checked(size + before + after));
        T filler = value[0];
        for (int i = result.Length - 1; i >= 0; i--) y[i] = filler;
        CopyAlong(result, x, axis, Math.Max(before, 0), from, 1, end - from);
    }

    // Beside a part with values, an empty one may have any shape.
    void Concat<T>(Values<T> result, int axis, Values<T> a, Values<T> b, Values<T> c = null, Values<T> d = null)
    {
        Values<T> like = a.Length > 0 ? a : b.Length > 0 ? b : c?.Length > 0 ? c : d?.Length > 0 ? d : a;
        axis = Wrap(axis, like.Rank);
        int total = 0, done = 0;
        for (int k = 0; k < 4; k++)
        {
            Values<T> part = k == 0 ? a : k == 1 ? b : k == 2 ? c : d;
            if (part == null || (part.Length == 0 && like.Length > 0)) continue;
            for (int i = 0; i < like.Rank; i++)
                Require(i == axis || part.Size(i) == like.Dims[i], "the parts do not fit together");
            total += part.Size(axis);
        }
        result.FitLike(like, axis, total);
        for (int k = 0; k < 4; k++)
        {
            Values<T> part = k == 0 ? a : k == 1 ? b : k == 2 ? c : d;
            if (part == null || part.Length == 0) continue;
            CopyAlong(result, part, axis, done, 0, 1, part.Dims[axis]);
            done += part.Dims[axis];
        }
    }

    static void Gather<T>(Values<T> result, Values<T> x, Values<int> indices, int axis)
    {
        axis = Wrap(axis, x.Rank);
        result.Rank = 0;
        result.AddDims(x, 0, axis);
        result.AddDims(indices, 0, indices.Rank);
        result.AddDims(x, axis + 1, x.Rank);
        T[] y = result.Fit(), data = x.Data;
        int outer = x.Span(0, axis), size = x.Dims[axis], inner = x.Span(axis + 1, x.Rank), next = 0;
        for (int block = 0; block < outer; block++)
            for (int k = 0; k < indices.Length; k++)
            {
                int from = (block * size + Wrap(indices.Data[k], size)) * inner;
                for (int i = 0; i < inner; i++) y[next++] = data[from + i];
            }
    }

    // Walks `x` in step with `indices`, but stands still along `axis`.
    void StartElementWalk(Shaped x, Shaped indices, int axis)
    {
        walk.Start();
        for (int i = x.Rank - 1; i >= 0; i--)
        {
            Require(i == axis || indices.Size(i) <= x.Dims[i], "the indices are larger than the data");
            walk.AddAxis(indices.Size(i), i == axis ? 0 : x.Span(i + 1, x.Rank));
        }
    }

    void GatherElements<T>(Values<T> result, Values<T> x, Values<int> indices, int axis)
    {
        axis = Wrap(axis, x.Rank);
        StartElementWalk(x, indices, axis);
        T[] y = result.FitLike(indices);
        int size = x.Dims[axis], stride = x.Span(axis + 1, x.Rank), next = 0;
        do for (int i = 0; i < walk.Length; i++, next++)
            y[next] = x.Data[walk.A + i * walk.StepA + Wrap(indices.Data[next], size) * stride];
        while (walk.NextRow());
    }

    void ScatterElements<T>(
        Values<T> result, Func<T, T, T> f, Values<T> x, Values<int> indices, Values<T> updates, int axis)
    {
        axis = Wrap(axis, x.Rank);
        StartElementWalk(x, indices, axis);
        Copy(result, x);
        int size = x.Dims[axis], stride = x.Span(axis + 1, x.Rank), next = 0;
        do for (int i = 0; i < walk.Length; i++, next++)
        {
            int to = walk.A + i * walk.StepA + Wrap(indices.Data[next], size) * stride;
            result.Data[to] = f(result.Data[to], updates[next]);
        }
        while (walk.NextRow());
    }

    // Extends the flat position `at` by one row of `indices`, which addresses the axes from `axis` on.
    static int Locate(int at, Shaped x, int axis, Values<int> indices, int row)
    {
        int depth = indices.FromEnd(1);
        for (int k = 0; k < depth; k++)
            at = at * x.Dims[axis + k] + Wrap(indices.Data[row * depth + k], x.Dims[axis + k]);
        return at;
    }

    static void GatherNd<T>(Values<T> result, Values<T> x, Values<int> indices, int batchAxes)
    {
        int used = batchAxes + indices.Size(-1), inner = x.Span(used, x.Rank), next = 0;
        int rows = indices.Span(0, indices.Rank - 1), rowsPerBatch = indices.Span(batchAxes, indices.Rank - 1);
        Require(used <= x.Rank, "the indices address more axes than the data has");
        result.Rank = 0;
        result.AddDims(indices, 0, indices.Rank - 1);
        result.AddDims(x, used, x.Rank);
        T[] y = result.Fit(), data = x.Data;
        for (int row = 0; row < rows; row++)
        {
            int from = Locate(row / rowsPerBatch, x, batchAxes, indices, row) * inner;
            for (int i = 0; i < inner; i++) y[next++] = data[from + i];
        }
    }

    static void ScatterNd<T>(Values<T> result, Func<T, T, T> f, Values<T> x, Values<int> indices, Values<T> updates)
    {
        int rows = indices.Span(0, indices.Rank - 1), inner = x.Span(indices.Size(-1), x.Rank), next = 0;
        Require(updates.Length == rows * inner, "the updates do not match the indices");
        Copy(result, x);
        T[] y = result.Data, data = updates.Data;
        for (int row = 0; row < rows; row++)
            for (int i = 0, to = Locate(0, x, 0, indices, row) * inner; i < inner; i++, to++)
                y[to] = f(y[to], data[next++]);
    }

    static void Nonzero(Values<int> result, Values<int> x)
    {
        int[] data = x.Data;
        int count = 0, found = 0;
        for (int i = x.Length - 1; i >= 0; i--)
            if (data[i] != 0) count++;
        result.Rank = 0;
        result.AddDim(Math.Max(x.Rank, 1));
        result.AddDim(count);
        int[] y = result.Fit();
        for (int i = 0; found < count; i++)
        {
            if (data[i] == 0) continue;
            int rest = i;
            for (int axis = x.Rank - 1; axis > 0; rest /= x.Dims[axis--]) y[axis * count + found] = rest % x.Dims[axis];
            y[found++] = rest;
        }
    }

    // Positions in an array of scores, with the best on top. Of equal scores, the earlier is better.
    sealed class Heap
    {
        public int Count;
        int[] items = new int[0];
        float[] scores;

        // Takes those of `size` scores, `step` apart, that pass `least`. A NaN admits all.
        public void Fill(float[] source, int start, int step, int size, float least)
        {
            if (items.Length < size) items = new int[Math.Max(size, items.Length * 2)];
            bool all = float.IsNaN(least);
            scores = source;
            Count = 0;
            for (int i = 0; i < size; i++, start += step)
                if (all || source[start] > least) items[Count++] = start;
            for (int at = Count / 2 - 1; at >= 0; at--) Sink(at, items[at]);
        }

        public int TakeBest()
        {
            int best = items[0];
            Sink(0, items[--Count]);
            return best;
        }

        // NaN is the worst score.
        bool Outranks(int a, int b) => float.IsNaN(scores[b])
            ? !float.IsNaN(scores[a]) || a < b
            : scores[a] > scores[b] || (scores[a] == scores[b] && a < b);

        void Sink(int at, int item)
        {
            for (int child; (child = 2 * at + 1) < Count; at = child)
            {
                if (child + 1 < Count && Outranks(items[child + 1], items[child])) child++;
                if (!Outranks(items[child], item)) break;
                items[at] = items[child];
            }
            items[at] = item;
        }
    }

    readonly Heap heap = new Heap();

    // The positions of the k largest values, largest first.
    void TopK(Values<int> result, Values<float> x, int axis, int k)
    {
        axis = Wrap(axis, x.Rank);
        int size = x.Dims[axis], inner = x.Span(axis + 1, x.Rank);
        Require(k <= size, "k is larger than the number of values");
        int[] y = result.FitLike(x, axis, k);
        for (int lane = 0; lane * k < result.Length; lane++)
        {
            int from = lane / inner * size * inner + lane % inner, to = lane / inner * k * inner + lane % inner;
            heap.Fill(x.Data, from, inner, size, float.NaN);
            for (int i = 0; i < k; i++) y[to + i * inner] = (heap.TakeBest() - from) / inner;
        }
    }

    // Some runtimes compute floats more precisely unless they are cast, and a box could then
    // fall on the other side of the threshold.
    struct Box
    {
        public readonly int Group, Index;
        readonly float left, top, right, bottom, area;

        public Box(float[] boxes, int at, bool centred, int group, int index)
        {
            float a = boxes[at], b = boxes[at + 1], c = boxes[at + 2], d = boxes[at + 3];
            left = centred ? a - c / 2 : a < c ? a : c;
            right = centred ? a + c / 2 : a < c ? c : a;
            top = centred ? b - d / 2 : b < d ? b : d;
            bottom = centred ? b + d / 2 : b < d ? d : b;
            area = (float)(right - left) * (float)(bottom - top);
            Group = group;
            Index = index;
        }

        // Whether the intersection over the union exceeds `most`.
        public bool Overlaps(ref Box other, float most)
        {
            if (right <= other.left || other.right <= left || bottom <= other.top || other.bottom <= top) return false;
            float width = (float)((right < other.right ? right : other.right) - (left > other.left ? left : other.left));
            float height = (float)((bottom < other.bottom ? bottom : other.bottom) - (top > other.top ? top : other.top));
            float shared = (float)(width * height);
            return width > 0 && height > 0 && (float)(shared / (float)((float)(area + other.area) - shared)) > most;
        }
    }

    Box[] keptBoxes = new Box[16];

    // Rows of (image, class, box), best first within a class. A NaN `leastScore` admits all.
    void NonMaxSuppression(
        Values<int> result, Values<float> boxes, Values<float> scores,
        int limit, float mostOverlap, float leastScore, bool centred)
    {
        int images = scores.Size(0), classes = scores.Size(1), count = scores.Size(2), rows = 0;
        Require(boxes.Length == images * count * 4, "the boxes do not match the scores");
        Require(mostOverlap >= 0 && mostOverlap <= 1, "the IoU threshold must be between 0 and 1");
        for (int group = 0; group < images * classes; group++)
        {
            heap.Fill(scores.Data, group * count, 1, count, leastScore);
            for (int first = rows; heap.Count > 0 && rows - first < limit;)
            {
                int best = heap.TakeBest() - group * count, kept = first;
                var box = new Box(boxes.Data, (group / classes * count + best) * 4, centred, group, best);
                while (kept < rows && !keptBoxes[kept].Overlaps(ref box, mostOverlap)) kept++;
                if (kept < rows) continue;
                if (rows == keptBoxes.Length) Array.Resize(ref keptBoxes, rows * 2);
                keptBoxes[rows++] = box;
            }
        }
        result.Rank = 0;
        result.AddDim(rows);
        result.AddDim(3);
        int[] y = result.Fit();
        for (int row = 0; row < rows; row++)
        {
            y[row * 3] = keptBoxes[row].Group / classes;
            y[row * 3 + 1] = keptBoxes[row].Group % classes;
            y[row * 3 + 2] = keptBoxes[row].Index;
        }
    }
    // end kernels
}
