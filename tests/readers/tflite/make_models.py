"""Writes `models/` with TensorFlow's converter. Each fault is then an edit of one of its files."""

from pathlib import Path

import numpy as np
import tensorflow as tf
from tensorflow.lite.tools import flatbuffer_utils

FOLDER = Path(__file__).with_name("models")
IMAGE = tf.TensorSpec([None, 8, 8, 3], name="image")
rng = np.random.default_rng(0)
KERNEL, DEPTHWISE, DENSE, BIAS, OFFSET = (
    rng.normal(0, 0.3, shape).astype(np.float32)
    for shape in ([3, 3, 3, 8], [3, 3, 8, 1], [128, 8], [8], [8])
)


def classifier(image):
    """Its feature maps are 8 by 8 by 8, so that no shape gives their layout away."""
    x = tf.nn.relu(tf.nn.conv2d(image, KERNEL, 1, "SAME") + BIAS)
    x += tf.nn.relu6(tf.nn.depthwise_conv2d(x, DEPTHWISE, [1, 1, 1, 1], "SAME") + OFFSET)
    x = tf.reshape(tf.nn.avg_pool2d(x, 2, 2, "VALID"), [-1, 128])
    return tf.nn.softmax((x @ DENSE + BIAS) / 4)


def converted(function, *specs, **settings):
    traced = tf.function(function, autograph=False).get_concrete_function(*specs)
    converter = tf.lite.TFLiteConverter.from_concrete_functions([traced])
    for name, value in settings.items():
        setattr(converter, name, value)
    return converter.convert()


def branches(image):
    """In integers, its parts have to change their scales to be joined."""
    x = tf.nn.conv2d(image, KERNEL, 1, "SAME") + BIAS
    fused = tf.clip_by_value(tf.nn.conv2d(image, -KERNEL, 1, "SAME") + OFFSET, -1, 1)
    return tf.concat([tf.sigmoid(x), tf.tanh(x) * x, fused, tf.clip_by_value(image, 0, 1)], 3)


def quantised(ops, port_type, function=classifier):
    return converted(
        function,
        IMAGE,
        optimizations=[tf.lite.Optimize.DEFAULT],
        representative_dataset=lambda: ([x] for x in rng.normal(size=(20, 1, 8, 8, 3)).astype("f")),
        target_spec=tf.lite.TargetSpec([ops]),
        inference_input_type=port_type,
        inference_output_type=port_type,
    )


def edited(data, edit):
    model = flatbuffer_utils.read_model_from_bytearray(data)
    edit(model)
    return flatbuffer_utils.convert_object_to_bytearray(model)


def sharpen(model):
    """tf2onnx applies a softmax's beta to its result."""
    model.subgraphs[0].operators[-1].builtinOptions.beta = 2.0


def without_names_or_reshape(model):
    """As old converters wrote it, the dense layer flattens its own input."""
    graph = model.subgraphs[0]
    reshape, dense = graph.operators[-3:-1]
    dense.inputs = [reshape.inputs[0], *dense.inputs[1:]]
    graph.operators.remove(reshape)
    for tensor in graph.tensors:
        tensor.name = None


def with_weights_behind(data):
    """An offset is a field of fixed width, so the flatbuffer's size is known before its value."""
    model = flatbuffer_utils.read_model_from_bytearray(data)
    buffer = next(b for b in model.buffers if b.data is not None and len(b.data) == DENSE.nbytes)
    weights, buffer.data, buffer.size, buffer.offset = bytes(buffer.data), None, DENSE.nbytes, 2
    buffer.offset = len(flatbuffer_utils.convert_object_to_bytearray(model))
    return flatbuffer_utils.convert_object_to_bytearray(model) + weights


def use_a_custom_op(model):
    code = model.operatorCodes[model.subgraphs[0].operators[-1].opcodeIndex]
    code.builtinCode = code.deprecatedBuiltinCode = 32
    code.customCode = b"Sharpen"


def models():
    ops = tf.lite.OpsSet
    floats, int8 = converted(classifier, IMAGE), quantised(ops.TFLITE_BUILTINS_INT8, tf.int8)
    int16 = ops.EXPERIMENTAL_TFLITE_BUILTINS_ACTIVATIONS_INT16_WEIGHTS_INT8
    row, count = tf.TensorSpec([1, 4], name="z"), tf.TensorSpec([2], tf.int32, "a")
    return {
        "float": floats,
        "int8": int8,
        "int16": quantised(int16, tf.float32),
        "hybrid": converted(classifier, IMAGE, optimizations=[tf.lite.Optimize.DEFAULT]),
        "ports": converted(
            lambda z, a, image: (tf.nn.conv2d(image, KERNEL, 2, "SAME"), a + 1, tf.tanh(z)),
            *(row, count, IMAGE),
        ),
        "free_size": converted(
            lambda image: tf.nn.conv2d(image, KERNEL, 1, "SAME"),
            tf.TensorSpec([1, None, None, 3], name="image"),
        ),
        "no_kernels": converted(lambda z: tf.sign(tf.tile(z, [2, 2]) + 1), row),
        "int64": converted(lambda z: tf.argmax(z, 1), row),
        "float_beta": edited(floats, sharpen),
        "int8_beta": edited(int8, sharpen),
        "old_form": edited(int8, without_names_or_reshape),
        "custom": edited(floats, use_a_custom_op),
        "uint8": quantised(ops.TFLITE_BUILTINS_INT8, tf.uint8),
        "branches": converted(branches, IMAGE),
        "int8_branches": quantised(ops.TFLITE_BUILTINS_INT8, tf.float32, branches),
        "weights_behind": with_weights_behind(floats),
    }


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for name, data in models().items():
        (FOLDER / f"{name}.tflite").write_bytes(data)
