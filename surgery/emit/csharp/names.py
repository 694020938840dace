"""The names in a model's C# classes."""

from surgery.core.graph import Tensor
from surgery.core.program import Program
from surgery.emit.kernels import Library
from surgery.emit.shared.naming import Scope, pascal, port_names, tensor_words, words_of

KEYWORDS = """
    abstract as async await base bool break byte case catch char checked class const continue
    decimal default delegate do double else enum event explicit extern false finally fixed float
    for foreach goto if implicit in int interface internal is lock long nameof namespace new null
    object operator out override params private protected public readonly ref return sbyte sealed
    short sizeof stackalloc static string struct switch this throw true try typeof uint ulong
    unchecked unsafe ushort using var virtual void volatile while
""".split()  # noqa: SIM905
# Members of our classes, and the types that they and a Unity script mention.
RESERVED = """
    Array BackendType Buffer Carry Convert Debug Dictionary Dispose Download Equals Exception Feed
    Finalize Find Func GetHashCode GetType Input IsChannelsLast Math MemberwiseClone Model
    ModelAsset ModelLoader Object Read Place Port ReferenceEquals Reset Run RunTail String System
    Tensor TensorShape ToString Type Unity UnityEngine Worker WorkerFactory
""".split()  # noqa: SIM905
# Members that a port's field goes before: beside an output "is_done", ours is IsDone2.
YIELDING_MEMBERS = """
    Bind ImageReader IsDone NeedsAnotherFrame Peek RequestOutputs RunAsync RunOverFrames Schedule
    ScheduleLayers SetToken SetTokens StartRun
""".split()  # noqa: SIM905
# Types that are written in full where a field or the class has their name. "" is the engine's.
FOREIGN_TYPES = {
    "Allocator": "Unity.Collections",
    "CancellationToken": "System.Threading",
    "MemoryMarshal": "System.Runtime.InteropServices",
    **dict.fromkeys(("ComputeTensorData", "DataType", "DynamicTensorShape", "Functional"), ""),
    **dict.fromkeys(
        ("FunctionalGraph", "TensorLayout", "TextureConverter", "TextureTransform"), ""
    ),
}
DEFINED_NAME = r"^(?:\w+ )*(?:class|struct) (\w+)|(\w+)(?:<[\w, ]+>)?(?:\(| =)"


class CSharpNames:
    def __init__(self, program: Program, stem: str, taken: set[str]) -> None:
        """`taken` are the classes that other results of the run have."""
        self.library = Library("Kernels.cs", DEFINED_NAME)
        words = words_of(stem, "model")
        reserved = {*RESERVED, *self.library.names}
        if pascal(words) in reserved:
            words.append("host")
        self.class_name = Scope(pascal, taken).claim(words)
        classes = (self.class_name + engine for engine in ("", "Barracuda", "Sentis"))
        scope = Scope(pascal, [*reserved - {"Input"}, *classes])
        self._fields = {name: scope.claim(tensor_words(name)) for name in port_names(program)}
        self._scope = scope
        self.members = {name: self.claim(words_of(name)) for name in YIELDING_MEMBERS}

    def claim(self, words: list[str]) -> str:
        """A name for a further member."""
        return self._scope.claim(words)

    def foreign_types(self, engine_namespace: str) -> dict[str, str]:
        hidden = {self.class_name, *self._fields.values()}
        return {
            name: f"global::{home or engine_namespace}.{name}" if name in hidden else name
            for name, home in FOREIGN_TYPES.items()
        }

    def field(self, tensor: Tensor) -> str:
        return self._fields[tensor.name]
