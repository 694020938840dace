"""Runs in the TFLite process."""

from surgery.tflite.flatbuffer import Flatbuffer, _names


def write_every_builtin(path, folder):
    """Copies of a file of one op, each with another op code."""
    file, written = Flatbuffer.read(path), {}
    (code,) = file.model.operatorCodes
    for number, kind in _names("BuiltinOperator").items():
        code.builtinCode, code.deprecatedBuiltinCode = number, min(number, 127)
        written[kind] = folder / f"{kind}.tflite"
        written[kind].write_bytes(file.to_bytes())
    return written
