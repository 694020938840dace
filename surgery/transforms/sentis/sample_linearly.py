"""Bilinear sampling in place of bicubic."""

from surgery.core.base.errors import SurgeryError
from surgery.core.contract.changes import Altered, Change
from surgery.core.contract.steps import transform
from surgery.core.program import Program


@transform("sample_linearly")
class SampleLinearly:
    """Make each bicubic GridSample bilinear. That changes the results: they are a little softer."""

    def apply(self, program: Program) -> Change:
        nodes = [n for n in program.nodes("GridSample") if "cubic" in n.attrs.get("mode", "")]
        if not nodes:
            raise SurgeryError("the model has no bicubic GridSample", "remove this step")
        for node in nodes:
            node.attrs["mode"] = node.attrs["mode"].replace("cubic", "linear")
        return Altered("bicubic sampling became bilinear")
