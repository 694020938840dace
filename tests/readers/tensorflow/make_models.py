"""Writes `models/`, which is committed so that the tests import TensorFlow only once."""

from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

FOLDER = Path(__file__).with_name("models")
WEIGHTS = np.arange(6, dtype=np.float32).reshape(3, 2) / 10
v1 = tf.compat.v1


def dense(x, name, *, resource=False):
    return tf.matmul(x, v1.Variable(WEIGHTS, name=name, use_resource=resource))


def policy_with_raw_graph():
    """As ML-Agents leaves a run: a value head that only the loss reads, and no `.meta`."""
    v1.Variable(0, name="memory_size", trainable=False, use_resource=False)
    observation = v1.placeholder(tf.float32, [None, 3], "vector_observation")
    action = tf.identity(tf.tanh(dense(observation, "policy"), "mean"), "action")
    value = tf.identity(dense(observation, "critic"), "optimizer/value_estimate")
    returns = v1.placeholder(tf.float32, [None, 2], "returns")
    v1.train.GradientDescentOptimizer(0.1).minimize(tf.reduce_sum((value - returns) * action))
    with v1.Session() as session:
        session.run(v1.global_variables_initializer())
        saver = v1.train.Saver(save_relative_paths=True)
        saver.save(session, str(FOLDER / "policy/model-10.ckpt"), write_meta_graph=False)
        tf.io.write_graph(session.graph, str(FOLDER / "policy"), "raw_graph_def.pb", as_text=False)


def classifier_with_meta_graph():
    logits = dense(v1.placeholder(tf.float32, [None, 3], "x"), "kernel", resource=True)
    tf.nn.softmax(logits * v1.placeholder_with_default(2.0, [], "sharpness"), name="scores")
    labels = v1.placeholder(tf.int32, [None], "labels")
    v1.train.AdamOptimizer().minimize(v1.losses.sparse_softmax_cross_entropy(labels, logits))
    with v1.Session() as session:
        session.run(v1.global_variables_initializer())
        v1.train.Saver(save_relative_paths=True).save(session, str(FOLDER / "classifier/model"))


def old_saved_model():
    x = v1.placeholder(tf.float32, [None, 3])
    y = dense(x, "kernel")
    with v1.Session() as session:
        session.run(v1.global_variables_initializer())
        v1.saved_model.simple_save(session, str(FOLDER / "saved_v1"), {"x": x}, {"y": y})


def awkward_graph():
    """An input of unknown rank, and an op that tf2onnx lacks."""
    y = tf.matmul(v1.placeholder(tf.float32, None, "x"), WEIGHTS, name="y")
    tf.math.lgamma(y, "gamma")
    tf.io.write_graph(v1.get_default_graph(), str(FOLDER), "awkward.bytes", as_text=False)


def saved_model():
    module = tf.Module()
    module.kernel = tf.Variable(WEIGHTS)
    spec = [tf.TensorSpec([None, 3], name="x")]
    signatures = {
        "serving_default": tf.function(lambda x: {"y": x @ module.kernel}, spec),
        "negated": tf.function(lambda x: {"minus": -x}, spec),
    }
    tf.saved_model.save(module, str(FOLDER / "saved_v2"), signatures)


def saved_model_with_slots():
    """As Keras 2 saves a compiled model: the optimiser keeps moments for each weight."""
    module = tf.Module()
    module.kernel = tf.Variable(WEIGHTS)
    module.optimizer = v1.train.AdamOptimizer(learning_rate=0.0)
    module.optimizer.apply_gradients([(tf.ones_like(WEIGHTS), module.kernel)])
    serve = tf.function(lambda x: {"y": x @ module.kernel}, [tf.TensorSpec([None, 3], name="x")])
    tf.saved_model.save(module, str(FOLDER / "saved_with_slots"), serve)


def keras_files():
    layer = keras.layers.Dense(2, name="y", use_bias=False)
    model = keras.Sequential([keras.Input([3], name="x"), layer])
    layer.set_weights([WEIGHTS])
    model.save(FOLDER / "dense.keras")
    model.save(FOLDER / "dense.h5")


if __name__ == "__main__":
    for checkpoint in ("policy", "classifier"):
        (FOLDER / checkpoint).mkdir(parents=True)
    for make in (policy_with_raw_graph, classifier_with_meta_graph, old_saved_model, awkward_graph):
        with tf.Graph().as_default():
            make()
    saved_model()
    saved_model_with_slots()
    keras_files()
