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

    def field(self, tensor: Tensor) -> str:
        return self._fields[tensor.name]
