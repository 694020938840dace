"""Small graphs with the traits of language models that decide their size in Unity."""

import numpy as np

from surgery.testing import parse

VOCABULARY, WIDTH = 1000, 64
HEADS = {
    "copy": "logits = MatMul(h, transposed)",
    "Transpose": "t = Transpose(table) logits = MatMul(h, t)",
    "Gemm": "f = Flatten<axis = 2>(h) logits = Gemm<transB = 1>(f, table)",
    "Gemm and bias": "f = Flatten<axis = 2>(h) logits = Gemm<transB = 1>(f, table, bias)",
    "untied": "logits = MatMul(h, other)",
}


def normal(*shape):
    return np.random.default_rng(0).normal(0, 0.1, shape).astype(np.float32)


def tied(head):
    """`other` differs from the transposed table in its very last weight."""
    rows = normal(VOCABULARY, WIDTH)
    other = rows.T.copy()
    other[-1, -1] += 1
    weights = {"transposed": rows.T, "other": other, "bias": normal(VOCABULARY)}
    return parse(
        f"""g (int64[1,n] ids) => (float[{"" if "Gemm" in head else "1,"}n,{VOCABULARY}] logits) {{
            e = Gather(table, ids)
            h = Tanh(e)
            {HEADS[head]}
        }}""",
        table=rows,
        **{name: value for name, value in weights.items() if name in HEADS[head]},
    )


def table(dtype):
    return parse(
        f"""g (int64[1,n] ids) => (float[1,n,{WIDTH}] y) {{
            e = Gather(table, ids)
            y = Cast<to = 1>(e)
        }}""",
        table=normal(VOCABULARY, WIDTH).astype(dtype),
    )


def dense(outlier=None, layer="p = MatMul(x, w) y = Add(p, bias)"):
    weights = normal(WIDTH, WIDTH)
    weights[0, 0] = outlier or weights[0, 0]
    text = f"g (float[1,{WIDTH}] x) => (float[1,{WIDTH}] y) {{ {layer} }}"
    return parse(text, w=weights, bias=normal(WIDTH))


def dynamic():
    """A table and a dense layer, as onnxruntime's `quantize_dynamic` writes them."""
    rng = np.random.default_rng(0)
    return parse(
        """g (int64[1,n] ids) => (float[1,n,4] y) {
            levels = Gather(table, ids)
            x = DequantizeLinear(levels, table_step, table_zero)
            q, step, zero = DynamicQuantizeLinear(x)
            steps = Mul(step, w_step)
            total = MatMulInteger(q, w, zero, w_zero)
            floats = Cast<to = 1>(total)
            y = Mul(floats, steps)
        }""",
        table=rng.integers(0, 256, (20, 8), np.uint8),
        table_step=np.float32(0.01),
        table_zero=np.uint8(120),
        w=rng.integers(-60, 60, (8, 4), np.int8),
        w_step=np.float32([0.01, 0.02, 0.03, 0.04]),
        w_zero=np.int8([0, 1, -2, 3]),
    )


def repeated(transposed):
    """One dense layer of 160 kB, three times in a row."""
    gemm = f"Gemm<transB = {int(transposed)}>"
    return parse(
        f"""g (float[1,200] x) => (float[1,200] y) {{
            a = {gemm}(x, w, bias) h = Tanh(a)
            b = {gemm}(h, w, bias) k = Tanh(b)
            y = {gemm}(k, w, bias)
        }}""",
        w=normal(200, 200),
        bias=normal(200),
    )
