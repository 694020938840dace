"""Small policies as other trainers export them, each with what its agent should do."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from surgery.testing import parse

WEIGHTS = {
    "w": (6, 5),
    "w2": (6, 2),
    "w3": (6, 3),
    "w6": (6, 6),
    "two_branches": np.array([-1, 2, 3]),
    "wv": (6, 1),
    "kernel": (2, 3, 3, 3),
    "grey_kernel": (2, 1, 3, 3),
    "w_map": (40, 2),
    "w_pixels": (126, 2),
    "w_wide": (24, 2),
    "table": (4, 2),
    "spread": (2,),
    "one": np.float32(1),
    "tiny": np.float32(1e-8),
    "two": np.float32(2),
    "lowest": np.float32(-1e8),
    "brightest": np.float32(255),
    "grey_shape": np.array([-1, 1, 6, 7]),
}


def graph(inputs, outputs, nodes):
    words = set(nodes.replace("(", " ").replace(")", " ").replace(",", " ").split())
    weights = {name: value for name, value in WEIGHTS.items() if name in words}
    return parse(f"policy ({inputs}) => ({outputs}) {{ {nodes} }}", opset=12, **weights)


def best(scores, allowed, branches):
    parts = np.split(np.where(allowed, scores, -np.inf), np.cumsum(branches)[:-1], axis=1)
    return np.stack([part.argmax(axis=1) for part in parts], axis=1)


@dataclass(frozen=True)
class Outsider:
    """`feed` turns what the sensor and the mask hold into the export's own inputs."""

    model: object
    continuous: str | None = None
    scores: tuple[str, ...] = ()  # outputs that rank each discrete action
    branches: tuple[int, ...] = ()
    sensor: tuple[int, ...] = (6,)
    feed: Callable = lambda seen, allowed: {"x": seen}
    wrap: dict = field(default_factory=dict)  # what only the user knows
    levels: int = 0  # the sensor writes whole numbers below this, or a camera that many shades

    def observe(self, rng, batch):
        shape = (batch, *self.sensor)
        if not self.levels:
            return rng.standard_normal(shape, np.float32)
        whole = rng.integers(0, self.levels, shape).astype(np.float32)
        return whole / np.float32(255) if len(self.sensor) == 3 else whole

    def actions(self, outputs, allowed):
        """The continuous actions, then the best allowed one of each branch."""
        parts = [outputs[self.continuous]] if self.continuous else []
        if self.scores:
            scores = np.hstack([outputs[name].reshape(len(allowed), -1) for name in self.scores])
            parts.append(best(scores, allowed, self.branches))
        return np.concatenate(parts, axis=1)


X = "float[b,6] x"
CONVOLVED = "c = Conv(first, kernel) f = Flatten(c) actions = MatMul(f, w_map)"


def masked(declared, nodes, feed):
    model = graph(f"{X}, {declared}", "float[b,5] y", f"l = MatMul(x, w) {nodes}")
    name = declared.split()[-1]
    return Outsider(model, None, ("y",), (5,), feed=lambda x, ok: {"x": x, name: feed(ok > 0)})


def seeing(declared, nodes, feed, sensor=(3, 6, 7), levels=0):
    model = graph(f"{declared} x", "float[b,2] actions", nodes)
    return Outsider(
        model, "actions", sensor=sensor, feed=lambda x, _: {"x": feed(x)}, levels=levels
    )


def channels_last(image):
    return image.transpose(0, 2, 3, 1)


OUTSIDERS = {
    "unnamed_action": Outsider(graph(X, "float[b,2] y", "l = MatMul(x, w2) y = Tanh(l)"), "y"),
    "scaled, beside a value": Outsider(
        graph(
            X,
            "float[b,1] v0, float[b,2] y",
            "v0 = MatMul(x, wv) l = MatMul(x, w2) t = Tanh(l) y = Mul(t, two)",
        ),
        "y",
    ),
    "a mean, by its spread": Outsider(
        graph(X, "float[b,2] y, float[b,2] log_std", "y = MatMul(x, w2) log_std = Mul(y, spread)"),
        "y",
    ),
    "a mean, by its density": Outsider(
        graph(
            X,
            "float[b,2] y, float[b,1] y1, float[b] y2",
            """mean = MatMul(x, w2) y = Identity(mean) y1 = MatMul(x, wv) gap = Sub(y, mean)
            square = Pow(gap, two) y2 = ReduceSum<axes=[1], keepdims=0>(square)""",
        ),
        "y",
    ),
    "probabilities": Outsider(
        graph(X, "float[b,5] y", "l = MatMul(x, w) y = Softmax(l)"), None, ("y",), (5,)
    ),
    "shares called action": Outsider(
        graph(X, "float[b,5] action", "l = MatMul(x, w) action = Softmax(l)"), "action"
    ),
    "clipped probabilities": Outsider(
        graph(X, "float[b,5] y", "l = MatMul(x, w) p = Softmax(l) y = Clip(p, tiny, one)"),
        None,
        ("y",),
        (5,),
    ),
    "a row for each branch": Outsider(
        graph(X, "float[b,2,3] logits", "l = MatMul(x, w6) logits = Reshape(l, two_branches)"),
        None,
        ("logits",),
        (3, 3),
    ),
    "a mean beside logits": Outsider(
        graph(X, "float[b,2] mu, float[b,5] logits", "mu = MatMul(x, w2) logits = MatMul(x, w)"),
        "mu",
        ("logits",),
        (5,),
    ),
    "lone logits beside two names of actions": Outsider(
        graph(
            X,
            "float[b,2] mu, float[b,2] action, float[b,5] logits",
            "mu = MatMul(x, w2) action = Tanh(mu) logits = MatMul(x, w)",
        ),
        None,
        ("logits",),
        (5,),
    ),
    "a lone action beside logits and another bounded output": Outsider(
        graph(
            X,
            "float[b,2] action, float[b,6] hidden, float[b,5] logits",
            "hidden = Tanh(x) action = MatMul(hidden, w2) logits = MatMul(hidden, w)",
        ),
        "action",
    ),
    "joined branches": Outsider(
        graph(
            X,
            "float[b,5] y",
            """k = MatMul(x, w2) l = MatMul(x, w3) p = LogSoftmax(k) q = LogSoftmax(l)
            y = Concat<axis=1>(p, q)""",
        ),
        None,
        ("y",),
        (2, 3),
    ),
    "a head for each branch": Outsider(
        graph(
            X,
            "float[b,2] y, float[b,3] z",
            "k = MatMul(x, w2) l = MatMul(x, w3) y = Softmax(k) z = Softmax(l)",
        ),
        None,
        ("y", "z"),
        (2, 3),
    ),
    "indices as floats, beside their odds": Outsider(
        graph(
            X,
            "float[b,5] y, float[b,1] z",
            "l = MatMul(x, w) y = Softmax(l) i = ArgMax<axis=1>(y) z = Cast<to=1>(i)",
        ),
        None,
        ("y",),
        (5,),
    ),
    "hybrid": Outsider(
        graph(
            X,
            "float[b,2] y, float[b,3] z",
            "k = MatMul(x, w2) l = MatMul(x, w3) y = Tanh(k) z = Softmax(l)",
        ),
        "y",
        ("z",),
        (3,),
    ),
    "godot": Outsider(
        graph(
            f"{X}, float[b] state_ins",
            "float[b,5] output, float[b] state_outs",
            "output = MatMul(x, w) state_outs = Identity(state_ins)",
        ),
        None,
        ("output",),
        (2, 3),
        feed=lambda x, _: {"x": x, "state_ins": np.zeros(len(x), np.float32)},
        wrap={"discrete": "output", "branches": "2,3"},
    ),
    "godot, bounded": Outsider(
        graph(
            f"{X}, float[1] state_ins",
            "float[b,2] output, float[1] state_outs",
            "l = MatMul(x, w2) output = Tanh(l) state_outs = Identity(state_ins)",
        ),
        "output",
        feed=lambda x, _: {"x": x, "state_ins": np.zeros(1, np.float32)},
    ),
    "policy_bool_mask": masked(
        "bool[b,5] action_masks", "y = Where(action_masks, l, lowest)", np.asarray
    ),
    "a mask that forbids": masked("bool[b,5] taken", "y = Where(taken, lowest, l)", np.logical_not),
    "a negated mask": masked(
        "bool[b,5] legal", "n = Not(legal) y = Where(n, lowest, l)", np.asarray
    ),
    "a mask of integers, as a penalty": masked(
        "int64[b,5] legal",
        "f = Cast<to=1>(legal) n = Sub(one, f) p = Mul(n, lowest) y = Add(l, p)",
        lambda allowed: allowed.astype(np.int64),
    ),
    "policy_gelu": Outsider(
        graph(
            X,
            "float[b,2] actions",
            """e = Erf(x) g = Mul(x, e) s = ReduceSum<axes=[1]>(g) u = Sub(g, s)
            actions = MatMul(u, w2)""",
        ),
        "actions",
    ),
    "policy_channels_last": seeing(
        "float[b,6,7,3]", f"first = Transpose<perm=[0,3,1,2]>(x) {CONVOLVED}", channels_last
    ),
    "grey, with its channel last": seeing(
        "float[b,6,7,1]",
        f"first = Reshape(x, grey_shape) {CONVOLVED.replace('kernel', 'grey_kernel')}",
        channels_last,
        sensor=(1, 6, 7),
    ),
    "flattened, with its channels last": seeing(
        "float[b,6,7,3]", "f = Flatten(x) actions = MatMul(f, w_pixels)", channels_last
    ),
    "bytes": seeing(
        "uint8[b,6,7,3]",
        f"""real = Cast<to=1>(x) unit = Div(real, brightest)
        first = Transpose<perm=[0,3,1,2]>(unit) {CONVOLVED}""",
        lambda image: channels_last(np.round(image * 255).astype(np.uint8)),
        levels=256,
    ),
    "divided by 255": seeing(
        "float[b,3,6,7]", f"first = Div(x, brightest) {CONVOLVED}", lambda x: x * 255, levels=256
    ),
    "one integer": seeing(
        "int64[b]",
        "actions = Gather(table, x)",
        lambda x: x[:, 0].astype(np.int64),
        sensor=(1,),
        levels=4,
    ),
    "a flattened buffer": seeing(
        "float[b,4,6]", "f = Flatten(x) actions = MatMul(f, w_wide)", np.asarray, sensor=(4, 6)
    ),
    "a square buffer": seeing(
        "float[b,6,6]",
        "most = ReduceMax<axes=[1], keepdims=0>(x) actions = MatMul(most, w2)",
        np.asarray,
        sensor=(6, 6),
    ),
    "five axes": seeing(
        "float[b,2,2,2,3]",
        "f = Flatten(x) actions = MatMul(f, w_wide)",
        lambda x: x.reshape(-1, 2, 2, 2, 3),
        sensor=(24,),
    ),
}
