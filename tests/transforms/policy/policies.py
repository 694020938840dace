"""Small policies, built as the trainers build theirs."""

import numpy as np

from surgery.testing import parse

MASKED = """
    allowed = Mul(raw, action_masks)
    blocked = Sub(one, action_masks)
    penalty = Mul(blocked, huge)
    logits = Sub(allowed, penalty)
    first, second = Split<axis=1, split=[2, 3]>(logits)
    p = Softmax<axis=1>(first)
    q = Softmax<axis=1>(second)
"""


def floats(*values):
    return np.array(values, np.float32)


def hybrid(twins=False):
    """Version 3, with two continuous actions, branches of 2 and 3, and an LSTM."""
    twin_ports = """, float[batch,2] deterministic_continuous_actions,
                    int64[batch,2] deterministic_discrete_actions"""
    twin_nodes = """
        deterministic_continuous_actions = Tanh(mean)
        best_a = ArgMax<axis=1>(p)
        best_b = ArgMax<axis=1>(q)
        deterministic_discrete_actions = Concat<axis=1>(best_a, best_b)"""
    return parse(
        f"""policy (float[batch,4] obs_0, float[batch,5] action_masks,
                    float[batch,1,6] recurrent_in)
        => (float[1] version_number, float[1] memory_size, float[batch,2] continuous_actions,
            float[1] continuous_action_output_shape, int64[batch,2] discrete_actions,
            float[1,2] discrete_action_output_shape, float[batch,1] value_estimate,
            float[batch,1,6] recurrent_out{twin_ports * twins}) {{
        sequence = Unsqueeze<axes=[0]>(obs_0)
        memory = Transpose<perm=[1,0,2]>(recurrent_in)
        h, c = Split<axis=2>(memory)
        y, new_h, new_c = LSTM<hidden_size=3>(sequence, w, r, "", "", h, c)
        new_memory = Concat<axis=2>(new_h, new_c)
        recurrent_out = Transpose<perm=[1,0,2]>(new_memory)
        hidden = Squeeze<axes=[0]>(new_h)
        mean = MatMul(hidden, to_mean)
        noise = RandomNormalLike(mean)
        spread = Mul(noise, sigma)
        sample = Add(mean, spread)
        continuous_actions = Tanh(sample)
        raw = MatMul(hidden, to_logits) {MASKED}
        log_p = Log(p)
        log_q = Log(q)
        a = Multinomial<dtype=7>(log_p)
        b = Multinomial<dtype=7>(log_q)
        discrete_actions = Concat<axis=1>(a, b)
        value_estimate = MatMul(hidden, to_value)
        version_number = Identity(version)
        memory_size = Identity(size)
        continuous_action_output_shape = Identity(actions)
        discrete_action_output_shape = Identity(branches) {twin_nodes * twins}
    }}""",
        opset=9,
        w=(1, 12, 4),
        r=(1, 12, 3),
        to_mean=(3, 2),
        to_logits=(3, 5),
        to_value=(3, 1),
        sigma=(2,),
        one=floats(1),
        huge=floats(1e8),
        version=floats(3),
        size=floats(6),
        actions=floats(2),
        branches=floats([2, 3]),
    )


def old_discrete(extra_input="", extra_nodes="features = Identity(vector_observation)"):
    """Version 2 as TensorFlow wrote it: an NHWC image, and constants that nothing reads."""
    constants = {
        "version_number": 2,
        "memory_size": 0,
        "is_continuous_control": 0,
        "action_output_shape": 5,
    }
    return parse(
        f"""policy (float[batch,6] vector_observation, float[batch,4,5,3] visual_observation_0,
                    float[batch,5] action_masks {extra_input}) => (float[batch,5] action) {{
        {extra_nodes}
        image = Transpose<perm=[0,3,1,2]>(visual_observation_0)
        seen = Conv(image, kernel)
        flat = Flatten(seen)
        joined = Concat<axis=1>(features, flat)
        raw = MatMul(joined, to_logits) {MASKED}
        both = Concat<axis=1>(p, q)
        padded = Add(both, tiny)
        action = Log(padded)
    }}""",
        opset=9,
        kernel=(2, 3, 4, 5),
        to_logits=(8, 5),
        one=floats(1),
        huge=floats(1e8),
        tiny=floats(1e-7),
        **{name: np.full((1, 1, 1, 1), value, np.int32) for name, value in constants.items()},
    )


def outside(batch="batch"):
    """An LSTM policy from another trainer."""
    return parse(
        f"""policy (float[{batch},4] obs, float[1,{batch},3] h_in, float[1,{batch},3] c_in)
        => (float[{batch},5] logits, float[{batch},1] value, float[1,{batch},3] h_out,
            float[1,{batch},3] c_out) {{
        sequence = Reshape(obs, one_step)
        y, h_out, c_out = LSTM<hidden_size=3>(sequence, w, r, "", "", h_in, c_in)
        hidden = Reshape(h_out, rows)
        logits = MatMul(hidden, to_logits)
        value = MatMul(hidden, to_value)
    }}""",
        w=(1, 12, 4),
        r=(1, 12, 3),
        to_logits=(3, 5),
        to_value=(3, 1),
        one_step=np.array([1, -1 if batch == "batch" else 1, 4]),
        rows=np.array([-1 if batch == "batch" else 1, 3]),
    )


def policy_of(inputs, nodes, version=3, memory=0, **weights):
    """A policy whose nodes give two continuous `actions`, and with a memory `recurrent_out`."""
    action, constants = "continuous_actions", {"continuous_action_output_shape": 2}
    if version == 2:
        action, constants = "action", {"is_continuous_control": 1, "action_output_shape": 2}
    constants |= {"version_number": version, "memory_size": memory}
    outputs = [f"float[batch,2] {action}", *(f"float[1] {name}" for name in constants)]
    if memory:
        inputs += f", float[batch,{memory}] recurrent_in"
        outputs.append(f"float[batch,{memory}] recurrent_out")
    text = f"policy ({inputs}) => ({', '.join(outputs)}) {{ {nodes.replace('actions', action)} }}"
    return parse(text, opset=9, **weights, **{name: floats(n) for name, n in constants.items()})


def attending(trainer, count=4, width=3):
    """A buffer sensor's entities are embedded, masked and summed, as the trainers do it.

    The trainers of package 2 unpack the buffer once for the mask, and once for the embedding.
    """
    unpack = "{0}_t = Transpose<perm=[0,2,1]>(obs_0) {0} = Reshape({0}_t, rows)"
    if trainer == 3:
        unpack = "{0} = Identity(obs_0)"
    return policy_of(
        f"float[batch,{count},{width}] obs_0",
        f"""{unpack.format("judged")} {unpack.format("entities")}
        squares = Mul(judged, judged)
        sizes = ReduceSum<axes=[2]>(squares)
        present = Greater(sizes, small)
        mask = Cast<to=1>(present)
        embedded = MatMul(entities, w)
        bent = Sigmoid(embedded)
        kept = Mul(bent, mask)
        actions = ReduceSum<axes=[1], keepdims=0>(kept)""",
        w=(width, 2),
        small=floats(0.01),
        **({"rows": np.array([-1, count, width])} if trainer == 2 else {}),
    )


def written_by(package, observation):
    """What an input holds once that package's sensor has written to it."""
    if package == 3 or observation.ndim != 3:
        return observation
    batch, count, width = observation.shape
    return np.ascontiguousarray(observation.reshape(batch, width, count).transpose(0, 2, 1))


def tensorflow_camera():
    """Version 2, with a convolution between the Transposes that tf2onnx puts around it."""
    return policy_of(
        "float[batch,6,7,3] visual_observation_0",
        """first = Transpose<perm=[0,3,1,2]>(visual_observation_0)
        seen = Conv(first, kernel)
        last = Transpose<perm=[0,2,3,1]>(seen)
        flat = Reshape(last, rows)
        actions = MatMul(flat, head)""",
        version=2,
        kernel=(2, 3, 3, 3),
        rows=np.array([-1, 40]),
        head=(40, 2),
    )


CELL = """
    c = Slice<axes=[1], starts=[0], ends=[3]>(recurrent_in)
    h = Slice<axes=[1], starts=[3], ends=[6]>(recurrent_in)
    joined = Concat<axis=1>(features, h)
    gates = Gemm(joined, w, bias)
    i, j, f, o = Split<axis=1>(gates)
    biased = Add(f, one)
    forget = Sigmoid(biased)
    admit = Sigmoid(i)
    show = Sigmoid(o)
    candidate = Tanh(j)
    kept = Mul(c, forget)
    added = Mul(admit, candidate)
    new_c = Add(kept, added)
    squashed = Tanh(new_c)
    new_h = Mul(squashed, show)
    recurrent_out = Concat<axis=1>(new_c, new_h)
    actions = MatMul(new_h, head)"""


def remembering(cell=CELL, front="features = Tanh(vector_observation)", **weights):
    """Version 2, with one step of TensorFlow's LSTM cell in plain ops."""
    weights |= {"w": (7, 12), "bias": (12,), "one": floats(1), "head": (3, 2)}
    return policy_of("float[batch,4] vector_observation", front + cell, 2, 6, **weights)


def remembering_behind_a_transpose():
    """Barracuda 1.0 needs this one laid out anew, which leaves no LSTM node."""
    front = """square = Reshape(vector_observation, two_by_two)
        turned = Transpose<perm=[0,2,1]>(square)
        features = Flatten(turned)"""
    return remembering(front=front, two_by_two=np.array([-1, 2, 2]))


def feeds_for(model, batch=3):
    """Random values, with the first action of each branch masked for the first agent."""
    rng, feeds = np.random.default_rng(0), {}
    for info in model.graph.input:
        shape = [dim.dim_value or batch for dim in info.type.tensor_type.shape.dim]
        feeds[info.name] = rng.standard_normal(shape, np.float32)
    if "action_masks" in feeds:
        feeds["action_masks"][:] = 1
        feeds["action_masks"][0, [0, 2]] = 0
    return feeds
