"""Errors of importers and runtimes that need more than a rule's help, or that no rule is behind."""

from typing import NamedTuple


class Message(NamedTuple):
    pattern: str
    meaning: str
    rules: tuple[str, ...] = ()  # that find its cause in an ONNX model


REBUILD_FOR_MICRO = "run `surgery fix MODEL --target tflite-micro --emit tflite` on the float model"

TFLITE_MICRO = [
    Message(
        r"opcode (WHILE|IF)\b|Only 1 subgraph is currently supported",
        "The .tflite holds a loop or a branch, as an LSTM or GRU becomes when it is converted. Old "
        "versions of TFLite Micro have no subgraphs, and newer ones need the op in the resolver. "
        f"To be rid of it, {REBUILD_FOR_MICRO}, which unrolls it. For one step a call, run the "
        "recipe `streaming` first.",
        ("unsupported-op", "data-dependent-shape"),
    ),
    Message(
        r"opcode (CALL_ONCE|VAR_HANDLE|READ_VARIABLE|ASSIGN_VARIABLE)\b",
        "The .tflite keeps state in variables, as a stateful Keras layer does. Add CallOnce, "
        "VarHandle, ReadVariable and AssignVariable to the resolver, and give the interpreter "
        "MicroResourceVariables; or export the state as inputs and outputs.",
    ),
    Message(
        r"Didn.?t find op for builtin opcode|Failed to get registration from op code"
        r"|Missing registration for opcode_index|Did not find a parser for",
        "The .tflite uses an op that your resolver lacks. Add it to the MicroMutableOpResolver, or "
        f"{REBUILD_FOR_MICRO}: that avoids ops without a kernel, and writes a wrapper that "
        "registers the rest.",
        ("unsupported-op", "missing-kernel"),
    ),
    Message(
        r"Couldn.?t register (builtin|custom) op|resolver size is too small",
        "The MicroMutableOpResolver's template argument is smaller than the number of ops that you "
        "add. The wrapper of `--emit tflite` has the right number.",
    ),
    Message(
        r"Hybrid models are not supported",
        "The .tflite has int8 weights and float activations, which the converter writes for "
        "Optimize.DEFAULT without a representative dataset. TFLite Micro needs all float or all "
        f"int8. Give the converter such a dataset, or {REBUILD_FOR_MICRO}.",
        ("hybrid-op",),
    ),
    Message(
        r"Failed to (resize buffer|allocate (tail|temp\.?) memory|allocate memory for)"
        r"|Arena size is too small|Failed starting model allocation",
        "The tensor arena is too small. Make it larger by at least the number that is missing. "
        "`--emit tflite` measures the arena that a model needs, and puts it in the wrapper.",
        ("weights-in-ram", "matmul-in-ram"),
    ),
    Message(
        r"has dynamic tensor",
        "A tensor's size is not known when the model is loaded, and TFLite Micro plans all memory "
        "then.",
        ("free-dimension", "data-dependent-shape"),
    ),
    Message(
        r"Node \w+ \(number \w+\) failed to (prepare|invoke)|Invoke\(\) called after initiali",
        "A kernel refused its node, and the line before this one says why. Explain that line.",
        ("kernel-type", "kernel-rank"),
    ),
    Message(
        r"schema version \d+ not equal to supported version",
        "The bytes are no .tflite of this schema. The array is usually cut short, not aligned to "
        "16 bytes, or made from another file. `--emit tflite` writes an aligned array.",
    ),
]

BARRACUDA = [
    Message(
        r"Format version not supported",
        "Barracuda's ModelLoader reads only its own .nn format, and was given another file, "
        "usually ONNX. The number is made of that file's first bytes, and means nothing. Put the "
        ".onnx among your assets and load the NNModel that the Editor makes of it, or convert it "
        "at run time with ONNXModelConverter. A .nn of a newer Barracuda gives this error too.",
    ),
    Message(
        r"Unsupported tensor rank|Not supported (Un)?Squeeze operation with rank"
        r"|Unsqueeze leading to tensor of rank|Reduce ops support up to 4D"
        r"|Transpose support up to 6 dimensions|Unsupported rank permutation change"
        r"|Unsupported combination of tensor layout|only global inputs of rank 4",
        "Barracuda has met a tensor of a rank that it cannot lay out, or has guessed a rank "
        "wrongly: it takes the result of a random node to have rank 8.",
        ("barracuda-unsupported-rank",),
    ),
    Message(
        r"Unsupported transpose|might lead to unexpected results|--inputs-as-nchw"
        r"|Reshape with unknown feature count|must be lower rank than input for broadcast",
        "Barracuda holds tensors with their channels last, and cannot follow this change of axes.",
        ("barracuda-element-order", "barracuda-unsupported-transpose"),
    ),
    Message(
        r"layout requires (kernel )?(weight )?tensor of rank|Unsuported Conv\w* kernel rank"
        r"|only constant inputs for node of type|Only constant size values",
        "A layer's weights or settings are computed, or have a rank that Barracuda does not read.",
        ("barracuda-computed-operand", "barracuda-gemm-form"),
    ),
    Message(
        r"Only spatial \(H and W\) resizing|>\dD (up|down)sampling are not|Only positive scale",
        "Barracuda resizes only the height and the width of an image.",
        ("barracuda-resize-sampling",),
    ),
    Message(
        r"3D pads are not supported|pads of unsupported length|Unsuported Pad layer",
        "Barracuda pads only some axes of some ranks.",
        ("barracuda-pad-axes",),
    ),
    Message(
        r"Global input is missing|GenericVars missing (layer|variable)",
        "Your code did not set one of the model's inputs, or used a name that the model lacks. "
        "`surgery inspect MODEL` lists the names. Barracuda cuts `:0` from those of tf2onnx.",
    ),
    Message(
        r"Files larger than 2GB|Unexpected EOF reached",
        "The model file is cut short, or is too large for Barracuda. If it came through Git, see "
        "that it is not a Git LFS pointer.",
    ),
]

SENTIS = [
    Message(
        r"LayerNormalization: Unsupported attribute axis",
        "Sentis normalises over the last axis, whatever the node says. If the node's axis is the "
        "last, as it nearly always is, this warning is harmless. `surgery check` tells.",
        ("sentis-layer-norm",),
    ),
    Message(
        r"Failed to load serialized|exported in a newer version of Sentis",
        "ModelLoader reads only .sentis files, of its own version or an older one. The Editor "
        "imports ONNX: load the ModelAsset that it makes, or serialise that asset again.",
    ),
    Message(
        r"Output \S+ is not connected to any tensor|Cycle or missing dependency in graph",
        "The file names a tensor that no node computes.",
        ("broken-graph", "sentis-missing-output"),
    ),
    Message(
        r"DataType \w+ is not supported|Unsupported tensor dataType",
        "Sentis computes in float32 and int32, and cannot convert this type.",
        ("unsupported-dtype", "sentis-constant-type"),
    ),
    Message(
        r"Tensor shape has negative index",
        "An input writes a free size as -1. Sentis takes it as free, so this warning is harmless.",
    ),
    Message(
        r"Required attribute value, value_int",
        "A Constant node holds its value in a form that Sentis does not read.",
        ("sentis-constant-form",),
    ),
]

# For where nothing above, and no rule, is more exact.
LAST_RESORTS = [
    Message(
        r"Unsupported attribute|is not supported for (type )?\w+|Couldn.?t find attribute"
        r"|required (Input|Output) \d+ was not found",
        "The importer does not read this node as it is written. Where it only warns, it goes on "
        "with a default, and the model's results may be wrong. `surgery check MODEL --target "
        "TARGET` tells whether they are, and `surgery fix` writes the node another way.",
    ),
]
MESSAGES = [*TFLITE_MICRO, *BARRACUDA, *SENTIS]
