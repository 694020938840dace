"""ONNX has no signature, so it gets every file that no other reader claims.

Loading then says what a file is if it is no model.
"""

from pathlib import Path

from surgery.readers.source import Source, reader


@reader("onnx")
class OnnxSource(Source):
    @property
    def onnx(self) -> Path:
        return self.path
