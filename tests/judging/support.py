import sys
from pathlib import Path

import numpy as np

from surgery.testing import parse

PLANTED = Path(__file__).with_name("planted.py")

NETWORK = parse(
    """g (float[N,4,6,6] x) => (float[N,3] y) {
        [first] a = Conv<kernel_shape=[3,3]>(x, W, bias)
        [scaled] b = Mul(a, factor)
        [bent] c = Softsign(b)
        [grouped] d = Conv<kernel_shape=[3,3], group=2>(c, G)
        [soft] e = Softplus(d)
        [bent_again] f = Softsign(e)
        [flat] g = Flatten(f)
        [dense] h = Gemm<alpha=0.5>(g, D)
        [last] y = Tanh(h)
    }""",
    W=(4, 4, 3, 3),
    bias=(4,),
    factor=np.float32(0.7),
    G=(4, 2, 3, 3),
    D=(16, 3),
)


def planted(*faults):
    return [sys.executable, str(PLANTED), ",".join(faults) or "none"]


def script(folder, text):
    """A judge of a few lines, in which `model`, `inputs` and `outputs` are its paths."""
    path = folder / "judge.py"
    path.write_text(
        f"import sys\nimport numpy as np\nmodel, inputs, outputs = sys.argv[1:]\n{text}"
    )
    return [sys.executable, str(path)]
