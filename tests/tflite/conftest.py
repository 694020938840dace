import os

import pytest

from surgery.bridges.tflite import tools


@pytest.fixture
def real_tools():
    if tools.missing(*tools.CONVERTER_MODULES, "tflite_micro") and not os.environ.get("CI"):
        pytest.skip(f"run `{tools.SETUP_COMMAND}` first")
