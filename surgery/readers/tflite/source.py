"""A `.tflite` as an ONNX file with the same inputs and outputs."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Self

import onnx

from surgery.core.base.errors import NativeError, SurgeryError, located
from surgery.core.contract.steps import Transform
from surgery.core.files.file_kinds import TFLITE, head_of
from surgery.core.files.load import from_proto
from surgery.core.files.save import to_proto
from surgery.readers.source import ConvertedSource, in_scratch, reader
from surgery.readers.tensorflow import child
from surgery.readers.tensorflow.mending import mended
from surgery.readers.tensorflow.source import require_tf2onnx, worker
from surgery.readers.tflite.float_kernels import with_float_kernels
from surgery.readers.tflite.preparing import prepared
from surgery.tflite import tools
from surgery.tflite.examination import Examination, examine
from surgery.tflite.interpreters import LiteRt
from surgery.verification.comparison import MEANINGLESS_SHARE
from surgery.verification.verdict import Verdict

if TYPE_CHECKING:
    from surgery.readers.tflite.judge import LiteRtJudge

FROM_THE_SOURCE = "use the TensorFlow or ONNX file that it was made from"


@reader("tflite")
class TfliteSource(ConvertedSource):
    @classmethod
    def recognise(cls, path: Path, steps: Sequence[Transform]) -> Self | None:
        return cls(path) if re.match(TFLITE, head_of(path), re.DOTALL) else None

    @cached_property
    def examination(self) -> Examination:
        with located(self.path):
            tools.require(LiteRt.module, purpose="reading a .tflite")
            return examine(self.path)

    def convert(self) -> bytes:
        self._refuse_unconvertible()
        require_tf2onnx("a .tflite")
        try:
            copy = in_scratch(tools.call(prepared, self.path), ".tflite")
            model = worker.call(child.convert_tflite, copy)
        except NativeError as error:
            message = f"it cannot be converted: {error.message[:400]}"
            raise SurgeryError(message, FROM_THE_SOURCE) from None
        if isinstance(model, SurgeryError):
            raise SurgeryError(model.message, FROM_THE_SOURCE)
        program = from_proto(onnx.load_from_string(mended(model)))
        program.tidy()  # which carries a fixed batch through to the outputs
        return to_proto(program).SerializeToString()

    def _refuse_unconvertible(self) -> None:
        if coarse := self.examination.quantised_types - {"int8", "uint8"}:
            message = f"it is quantised to {min(coarse)}, and tf2onnx converts only int8 and uint8"
            raise SurgeryError(message, FROM_THE_SOURCE)

    def judge(self) -> "LiteRtJudge":
        return self._judge

    @cached_property
    def _judge(self) -> "LiteRtJudge":
        from surgery.readers.tflite.judge import LiteRtJudge  # late, as it imports verification

        contents, in_floats = self.examination.contents, None
        if copy := tools.call(with_float_kernels, self.path):
            data, inner = copy
            exposed = replace(contents, outputs=contents.outputs + inner, operators=())
            in_floats = LiteRt(in_scratch(data, ".tflite"), exposed)
        return LiteRtJudge(LiteRt(self.path, contents), in_floats, self.onnx)

    def qualify(self, verdict: Verdict) -> Verdict:
        self._judge.close()
        if verdict.status == "verified" and self._judge.has_a_wrong_layer:
            reason = "its outputs are near LiteRT's, but a layer is off by more than rounding"
            return replace(verdict, status="not verified", reason=reason)
        name, usual, worst = self._judge.widest_gap()
        if verdict.status != "verified" or not worst:
            return super().qualify(verdict)
        reason = (
            f"it agrees with {self.path.name} where LiteRT runs that with float kernels; its "
            f'integer kernels round elsewhere, which moves "{name}" by {usual:.2%} of its '
            f"largest value on the median input, and by {worst:.2%} on the worst"
        )
        if usual > MEANINGLESS_SHARE:
            return replace(verdict, status="not verified", reason=reason)
        return replace(verdict, status="approximate", reason=reason)
