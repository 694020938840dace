"""Bilinear sampling in place of bicubic."""

from surgery.core.base.errors import SurgeryError
from surgery.core.contract.changes import Altered, Change
from surgery.core.contract.steps import transform
from surgery.core.graph import Node
from surgery.core.program import Program


@transform("sample_linearly")
class SampleLinearly:
    """Make each bicubic GridSample bilinear. That changes the results: they are a little softer."""

    def apply(self, program: Program) -> Change:
        nodes = _bicubic(program)
        if not nodes:
            raise SurgeryError("the model has no bicubic GridSample", "remove this step")
        for node in nodes:
            node.attrs["mode"] = node.attrs["mode"].replace("cubic", "linear")
        if program.tail and _bicubic(program.tail):
            program.notes.append("the tail's GridSample stays bicubic: no importer reads the tail")
        return Altered("bicubic sampling became bilinear")


def _bicubic(program: Program) -> list[Node]:
    return [node for node in program.nodes("GridSample") if "cubic" in node.attrs.get("mode", "")]
