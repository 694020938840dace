import pytest

import surgery
from surgery import SurgeryError
from surgery.checker import load_target
from surgery.core.contract.footprint import Budget, Footprint, LayerBytes, read_size
from surgery.pipeline.budgets import over_budget
from surgery.testing import parse

FOOTPRINT = Footprint(
    "model.c",
    {"weights": 4000, "code": 96},
    {"scratch": 1024},
    [LayerBytes("small", 1000, 1024), LayerBytes("large", 3000, 8)],
    float_weights=4000,
)


@pytest.mark.parametrize(
    ("text", "size"),
    [(4096, 4096), ("512K", 2**19), ("2M", 2**21), ("1.5 kB", 1536), ("64KiB", 2**16)],
)
def test_sizes(text, size):
    assert read_size(text, "--flash") == size


@pytest.mark.parametrize("text", ["", "0", "-1", "K", "12Q", "1e9", "nan"])
def test_what_is_no_size_is_refused(text):
    with pytest.raises(SurgeryError, match="is not a size"):
        read_size(text, "--flash")


def test_a_target_file_has_a_budget(tmp_path):
    (path := tmp_path / "board.yaml").write_text("extends: tflite-micro\nflash: 512K\nram: 4096")
    assert (load_target(path).flash, load_target(path).ram) == (2**19, 4096)
    path.write_text("extends: tflite-micro\nflash: lots")
    with pytest.raises(SurgeryError, match=r"board.yaml:2.*not a size"):
        load_target(path)


def test_the_last_byte_fits():
    assert not list(over_budget([FOOTPRINT], Budget(4096, 1024), None))
    assert len(list(over_budget([FOOTPRINT], Budget(4095, 1023), None))) == 2


def test_the_error_names_the_largest_layers_and_what_would_fit():
    (error,) = over_budget([FOOTPRINT], Budget(flash=2048), None)
    assert "large (3,000), small (1,000)" in error.message
    assert "--quantise weights would need about 2K, which fits" in error.help
    (error,) = over_budget([FOOTPRINT], Budget(flash=512), None)
    assert "still too much" in error.help


def test_a_budget_that_nothing_measured_is_no_pass():
    assert [error.severity for error in over_budget([], Budget(ram=1), None)] == ["error"]


def test_a_budget_needs_a_microcontroller():
    model = parse("g (float[1,4] x) => (float[1,4] y) { y = Relu(x) }")
    with pytest.raises(SurgeryError, match="for a microcontroller"):
        surgery.fix(model, "sentis-2.1", flash="1M")
