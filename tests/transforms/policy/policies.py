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
