"""The README's picture shows what its commands print. `...` stands for what it leaves out."""

import re
import shlex
import shutil
from xml.etree import ElementTree

from tests.support import ROOT, SAMPLES


def test_each_line_of_the_picture_is_printed(surgery, tmp_path):
    shutil.copytree(SAMPLES, tmp_path / SAMPLES.name)
    picture = ElementTree.parse(ROOT / "docs" / "check-and-fix.svg")
    lines = ["".join(text.itertext()) for text in picture.findall("{*}text")]
    assert lines[0].startswith("$ surgery")
    for line in lines:
        if line.startswith("$"):
            printed = plain(surgery(*shlex.split(line)[2:]).out)
        else:
            assert plain(line.removesuffix("...")) in printed


def plain(text):
    """The last bits of an error depend on the processor, and so may the edges that are tried."""
    return " ".join(re.sub(r"\d+ runs is \d\.\de-0[67]", "...", text).split())
