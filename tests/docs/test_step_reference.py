import pytest

from tools.step_groups import GROUPS
from tools.step_reference import page, require_grouped

GROUPED = [name for group in GROUPS for name in group.steps]


def test_every_step_has_a_section_and_the_everyday_ones_lead():
    text = "\n".join(page())
    sections = [line.removeprefix("### ") for line in text.splitlines() if line.startswith("### ")]
    assert sections == GROUPED
    assert sections.index("keep_outputs") < sections.index("decompose") < sections.index("respell")


def test_a_step_in_no_group_fails_the_page():
    with pytest.raises(SystemExit, match=r"one group.*: new_step"):
        require_grouped([*GROUPED, "new_step"])


def test_so_does_a_group_that_names_no_step():
    with pytest.raises(SystemExit, match="do not exist: keep_outputs"):
        require_grouped([name for name in GROUPED if name != "keep_outputs"])
