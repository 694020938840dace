"""Writes small `.nn` files, shaped like those of ML-Agents' TensorFlow trainers."""

import struct

import numpy as np

# Spelt out again here, so that a wrong number in the reader fails a test.
KINDS = {
    "Nop": 0,
    "Dense": 1,
    "Conv2D": 20,
    "MaxPool2D": 25,
    "ScaleBias": 51,
    "LRN": 53,
    "RandomNormal": 64,
    "OneHot": 67,
    "Add": 100,
    "Sub": 101,
    "Mul": 102,
    "Div": 103,
    "Pow": 104,
    "Min": 110,
    "Max": 111,
    "ReduceMean": 125,
    "ReduceSum": 128,
    "Flatten": 200,
    "Reshape": 201,
    "Concat": 210,
    "StridedSlice": 211,
    "Load": 255,
}
ACTIVATIONS = {
    "Identity": 0,
    "Relu": 1,
    "Softmax": 2,
    "Tanh": 3,
    "Sigmoid": 4,
    "Elu": 5,
    "Selu": 8,
    "Swish": 9,
    "LogSoftmax": 10,
    "Abs": 100,
    "Neg": 101,
    "Sqrt": 111,
    "Exp": 113,
    "Log": 114,
}


def _list(items):
    items = list(items)
    return struct.pack("<i", len(items)) + b"".join(items)


def _numbers(values):
    return _list(struct.pack("<i", value) for value in values)


def _text(name):
    return struct.pack("<i", len(name)) + name.encode()


class File:
    """Each input is given its sizes without the batch: a width, or (H, W, C)."""

    def __init__(self, **inputs):
        self.inputs = {
            name: (-1, 1, 1, sizes) if isinstance(sizes, int) else (-1, *sizes)
            for name, sizes in inputs.items()
        }
        self.outputs, self.memories, self.layers, self.block = [], [], [], []
        self.weights = {}
        self.rng = np.random.default_rng(0)

    def add(self, kind, *inputs, name="", weights=(), then="Identity", **fields):
        """`kind` is a layer's or an activation's. Gives the result's name."""
        name = name or f"{kind}_{len(self.layers)}"
        weights = weights if isinstance(weights, dict) else dict(zip("wb", weights, strict=False))
        self.weights[name] = list(weights.values())
        usual = {"pad": (0, 0, 0, 0), "stride": (), "pool": (), "axis": -1, "alpha": 1, "beta": 0}
        *lists, axis, alpha, beta = (usual | fields).values()
        self.layers.append(
            _text(name)
            + struct.pack("<ii", KINDS.get(kind, 50), ACTIVATIONS.get(kind, ACTIVATIONS[then]))
            + b"".join(map(_numbers, [(), (), *lists]))
            + struct.pack("<iffi", axis, alpha, beta, 0)
            + _list(map(_text, inputs))
            + _list(self._store(*entry) for entry in weights.items())
        )
        return name

    def load(self, **constants):
        arrays = {name: np.array(value, np.float32, ndmin=4) for name, value in constants.items()}
        self.add("Load", name=next(iter(arrays)), weights=arrays)

    def weighted(self, kind, x, shape, **fields):
        weights = [self.rng.uniform(-1, 1, s) for s in (shape, (1, 1, 1, shape[3]))]
        return self.add(kind, x, weights=weights, **fields)

    def dense(self, x, rows, columns, **fields):
        return self.weighted("Dense", x, (rows, 1, 1, columns), **fields)

    def columns(self, x, start, end, stride=1, **fields):
        where = {"pad": (0, 0, 0, start), "pool": (0, 0, 0, end), "stride": (1, 1, 1, stride)}
        return self.add("StridedSlice", x, **where, **fields)

    def output(self, name, x):
        self.outputs.append(self.add("Identity", x, name=name))
        return self

    def to_bytes(self, version=16):
        return (
            struct.pack("<q", version)
            + _list(_text(name) + _numbers(shape) for name, shape in self.inputs.items())
            + _list(map(_text, self.outputs))
            + _list(_numbers((1, 1, 1, n)) + _text(i) + _text(o) for n, i, o in self.memories)
            + _list(self.layers)
            + b"".join(values.astype("<f4").tobytes() for values in self.block)
        )

    def save(self, path):
        path.write_bytes(self.to_bytes())
        return path

    def _store(self, name, values):
        offset = sum(stored.size for stored in self.block)
        self.block.append(values)
        return _text(name) + _numbers(values.shape) + struct.pack("<qii", offset, 4, values.size)


def _policy(inputs, actions, *, continuous=False, memory=0):
    file = File(**inputs)
    file.load(
        version_number=2,
        memory_size=memory,
        is_continuous_control=continuous,
        action_output_shape=actions,
        tiny=1e-7,
    )
    return file


def _branches(file, hidden, width, sizes):
    parts, start = [], 0
    for size in sizes:
        odds = file.add("Add", file.add("Softmax", file.dense(hidden, width, size)), "tiny")
        allowed = file.add("Mul", odds, file.columns("action_masks", start, start + size))
        shares = file.add("Div", allowed, file.add("ReduceSum", allowed, "tiny"))
        parts.append(file.add("Log", file.add("Add", shares, "tiny")))
        start += size
    return file.output("action", file.add("Concat", *parts, axis=3))


def continuous():
    file = _policy({"vector_observation": 3}, 2, continuous=True)
    file.load(log_std=[-1, -2])
    mean = file.dense(file.add("Swish", file.dense("vector_observation", 3, 4)), 4, 2)
    noise = file.add("Mul", file.add("Exp", "log_std"), file.add("RandomNormal", mean))
    return file.output("action", file.add("Add", mean, noise))


def visual():
    file = _policy({"visual_observation_0": (6, 8, 3), "action_masks": 5}, 5)
    image = file.weighted("Conv2D", "visual_observation_0", (3, 3, 3, 2), stride=(2, 2))
    hidden = file.add("Flatten", file.add("Elu", image))
    file.output("concat/concat", hidden)
    return _branches(file, hidden, 12, (2, 3))


def recurrent():
    """With the leftovers of trainers from 0.15 on: a dead `recurrent_in`, and half an output."""
    inputs = {"vector_observation": 3, "prev_action": 2, "recurrent_in": 8, "action_masks": 5}
    file = _policy(inputs, 5, memory=8)
    file.memories = [(4, "old_c", "new_c"), (4, "old_h", "new_h")]
    file.outputs.append(file.columns("recurrent_in", 0, 0))
    previous = [
        file.add("OneHot", file.columns("prev_action", index, index, stride=0), pool=(size,))
        for index, size in enumerate((2, 3))
    ]
    x = file.add("Concat", file.add("Concat", "vector_observation", *previous, axis=3), "old_h")
    i, j, f, o = (
        file.add("Tanh" if gate == "j" else "Sigmoid", file.dense(x, 12, 4, name=gate))
        for gate in "ijfo"
    )
    file.add("Add", file.add("Mul", "old_c", f), file.add("Mul", i, j), name="new_c")
    file.add("Mul", o, file.add("Tanh", "new_c"), name="new_h")
    return _branches(file.output("recurrent_out", "new_c"), "new_h", 4, (2, 3))
