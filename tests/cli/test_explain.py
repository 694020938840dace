import re

import pytest

from surgery.checker import RULES
from surgery.describe.explaining import explain
from surgery.describe.messages import MESSAGES

PASTED = {
    "Didn't find op for builtin opcode 'WHILE' version '1'": "loop or a branch",
    "Didn't find op for builtin opcode 'SELECT'": "where-as-select",
    "Didn't find op for builtin opcode 'TANH'": "MicroMutableOpResolver",
    "Didn't find op for builtin opcode 'CALL_ONCE'": "MicroResourceVariables",
    "Only 1 subgraph is currently supported.": "streaming",
    "conv.cc Hybrid models are not supported on TFLite Micro.": "int8 weights",
    "Failed to resize buffer. Requested: 9000, available 512, missing: 8488": "arena",
    "Node CONV_2D (number 3f) failed to prepare with status 1": "line before",
    "Type 'INT64' (4) not supported.": "kernel-type",
    "NotSupportedException: Format version not supported: 241": "NNModel",
    "OnnxLayerImportException: Unsupported tensor rank 8": "barracuda-unsupported-rank",
    "Unsupported default attribute `split` for node 7": "barracuda-axes-spelling",
    "Couldn't find attribute value of type Tensor": "sentis-constant-form",
    "<b>LayerNormalization:</b> Unsupported attribute `<b>axis</b>`.": "harmless",
    "<b>mode</b> `wrap` is not supported for Pad, using `constant`.": "goes on with a default",
    'error[rank-limit] Reshape "r" has a tensor of rank 9': "rank-limit (error)",
    "`fold_constants`": "max_growth",
}
WAYS_TO_PASTE = {
    "as it is": lambda text: text,
    "without quotes": lambda text: re.sub("['`\"]", "", text),
    "with curled quotes": lambda text: re.sub("['`]", "\u2019", text),
    "in backticks": lambda text: f"```\n{text}\n```",
}


@pytest.mark.parametrize("way", WAYS_TO_PASTE)
@pytest.mark.parametrize("text", PASTED)
def test_a_pasted_error_is_known(text, way):
    assert PASTED[text] in " ".join(explain(WAYS_TO_PASTE[way](text)).split())


def test_messages_name_rules_that_exist():
    assert {name for message in MESSAGES for name in message.rules} <= RULES.all().keys()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("sentis-old-softmax", "surgery fix MODEL"),
        ("fold-constants", "max_growth"),
        ("sentis-2.2", "com.unity.ai.inference 2.2.1"),
        ("static", "steps:"),
        ("Unsupported ONNX Operator: <b>GRU</b>\nUnityEngine.Debug:LogError", "unsupported-op"),
        ("Could not read tensor data for constant tensor.", "sentis-typed-field"),
    ],
)
def test_explain(surgery, text, expected):
    run = surgery("explain", text)
    assert run.status == 0
    assert expected in run.out


def test_explain_suggests_a_near_name(surgery):
    run = surgery("explain", "rank-limt")
    assert run.status == 2
    assert '"rank-limit"' in run.err
