"""Times one step of an LSTM cell in onnxruntime, with Gemms per gate and fused."""

import time

import numpy as np
import onnxruntime

from surgery.core.contract.steps import Step
from surgery.core.files.load import from_proto
from surgery.core.files.save import to_proto
from surgery.testing import parse
from surgery.transforms.recurrent.step_recurrent import StepRecurrent

WIDTHS = (16, 128, 400)
ROUNDS, CALLS = 15, 500


def cell(width: int, fused: bool) -> onnxruntime.InferenceSession:
    text = f"""m (float[time,1,{width}] x) => (float[time,1,1,{width}] y) {{
        y = LSTM <hidden_size = {width}> (x, W, R)
    }}"""
    program = from_proto(parse(text, W=(1, 4 * width, width), R=(1, 4 * width, width)))
    Step(StepRecurrent(fused=fused)).run(program)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(to_proto(program).SerializeToString(), options)


def microseconds(session: onnxruntime.InferenceSession) -> float:
    feeds = {port.name: np.full(port.shape, 0.1, np.float32) for port in session.get_inputs()}
    start = time.thread_time()
    for _ in range(CALLS):
        session.run(None, feeds)
    return (time.thread_time() - start) / CALLS * 1e6


if __name__ == "__main__":
    for width in WIDTHS:
        sessions = cell(width, fused=False), cell(width, fused=True)
        rounds = [[microseconds(session) for session in sessions] for _ in range(ROUNDS)]
        per_gate, fused = np.min(rounds, axis=0)
        print(f"width {width}: {per_gate:.0f} us with Gemms per gate, {fused:.0f} us fused")
