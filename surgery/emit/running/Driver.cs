// The C# side of compiled.py, which writes `Serve`. Each model has tensor classes of its own.
// Inside a namespace, no model's class can hide a type that is used here.

namespace onnx_surgery
{
    using System;
    using System.Diagnostics;
    using System.IO;
    using System.Linq;

    static partial class Driver
    {
        static readonly BinaryReader requests = new BinaryReader(Console.OpenStandardInput());
        static readonly BinaryWriter replies = new BinaryWriter(new BufferedStream(Console.OpenStandardOutput()));

        static void Main()
        {
            replies.Write("ready".ToCharArray());
            replies.Flush();
            for (byte[] model; (model = requests.ReadBytes(4)).Length > 0; replies.Flush())
                Serve(BitConverter.ToInt32(model, 0), requests.ReadInt32(), requests.ReadInt32());
        }

        static T Get<T>(object values, string name) => (T)values.GetType().GetProperty(name).GetValue(values);

        static object Call(object values, string name, object argument) =>
            values.GetType().GetMethod(name).Invoke(values, new[] { argument });

        static void Read(object values)
        {
            Call(values, "Resize", Enumerable.Range(0, requests.ReadInt32()).Select(_ => requests.ReadInt32()).ToArray());
            byte[] bytes = requests.ReadBytes(4 * Get<int>(values, "Length"));
            Buffer.BlockCopy(bytes, 0, Get<Array>(values, "Data"), 0, bytes.Length);
        }

        static void Write(object values)
        {
            replies.Write(Get<int>(values, "Rank"));
            for (int axis = 0; axis < Get<int>(values, "Rank"); axis++) replies.Write((int)Call(values, "Size", axis));
            var bytes = new byte[4 * Get<int>(values, "Length")];
            Buffer.BlockCopy(Get<Array>(values, "Data"), 0, bytes, 0, bytes.Length);
            replies.Write(bytes);
        }

        static bool IsFull(Action carry)
        {
            int full = 0;
            try { carry(); }
            catch (OverflowException) { full = 1; }
            replies.Write(0);  // the rank of one number
            replies.Write(full);
            return full == 1;
        }

        static bool Time(Action tail, int repeats)
        {
            long allocated = 0, least = long.MaxValue;
            int status = 0;
            try
            {
                while (repeats-- > 0)
                {
                    long before = GC.GetAllocatedBytesForCurrentThread(), start = Stopwatch.GetTimestamp();
                    tail();
                    least = Math.Min(least, Stopwatch.GetTimestamp() - start);
                    allocated = GC.GetAllocatedBytesForCurrentThread() - before;
                }
            }
            catch (Exception error) when (error is ArgumentException || error is ArithmeticException || error is IndexOutOfRangeException)
            {
                status = 2;  // as C's BAD_VALUE
            }
            replies.Write(status);
            replies.Write((int)allocated);
            replies.Write((double)least / Stopwatch.Frequency);
            return status == 0;
        }
    }
}
