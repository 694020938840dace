"""Runs the code blocks of the README and the docs, as docs/contributing.md describes."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import textwrap
import tomllib
from importlib.util import find_spec
from pathlib import Path

import pytest
import yaml

from surgery.checker import load_target
from surgery.recipe import load_recipe
from tests.support import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^( *<!-- not run: [^\n]+ -->\n)?( *)```(\w*)\n(.*?)^\2```$", re.M | re.S)
FILE_NAME = re.compile(r"(?:#|//) ([\w/.-]+\.\w+)\n")
SET_UP = ("pip", "make", "git")


@pytest.fixture
def reader(surgery, tmp_path, monkeypatch):
    for folder in ("sample_models", "examples", "recipes", "tests/cases", "tests/faults"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([str(ROOT), "."]))
    return Reader(surgery)


class Reader:
    """Does with each block what a reader would. Each language has a method."""

    def __init__(self, surgery):
        self.surgery = surgery
        self.has_plugins = False

    def follow(self, page):
        for reason, _, language, indented in BLOCK.findall(page):
            text = textwrap.dedent(indented)
            if named := FILE_NAME.match(text):
                Path(named[1]).parent.mkdir(parents=True, exist_ok=True)
                Path(named[1]).write_text(text, "utf-8")
                self.has_plugins |= "surgery.plugin" in text
            if reason or language == "text" or (named and language not in ("yaml", "toml")):
                continue
            assert hasattr(self, language), f"this block is neither run nor excused:\n{text}"
            getattr(self, language)(text)

    def sh(self, text):
        for line in text.replace("\\\n", " ").splitlines():
            words = shlex.split(line, comments=True)
            if ".[tensorflow]" in words and not os.environ.get("CI") and not find_spec("tf2onnx"):
                pytest.skip("the tensorflow extra is not installed")
            if not words or words[0] in SET_UP:
                continue
            redirect = words[-2:-1] == [">"]
            status, out, err = self.run(words[:-2] if redirect else words)
            if "run: surgery setup" in err and not os.environ.get("CI"):
                pytest.skip("the TFLite tools are not set up")
            expected = re.search(r"# exits (\d)", line)
            assert status == (int(expected[1]) if expected else 0), f"{line}\n{out}{err}"
            if redirect:
                Path(words[-1]).write_text(out, "utf-8")

    def run(self, words):
        """A plugin would stay registered, so it gets a process of its own."""
        if words[0] == "surgery" and "--plugin" not in words:
            return vars(self.surgery(*words[1:])).values()
        start = {"surgery": [sys.executable, "-m", "surgery"], "python": [sys.executable]}
        command = [*start.get(words[0], words[:1]), *words[1:]]
        if words[0] == "cc" and not shutil.which("cc") and not os.environ.get("CI"):
            pytest.skip("cc is not installed")
        done = subprocess.run(command, capture_output=True, text=True, timeout=600)
        return done.returncode, done.stdout, done.stderr

    def python(self, text):
        status, _, err = self.run(["python", "-c", text])
        assert status == 0, err

    def yaml(self, text):
        document = yaml.safe_load(text)
        if self.has_plugins and FILE_NAME.match(text):  # the page's commands load it
            return
        if isinstance(document, list):
            text, document = f"steps:\n{textwrap.indent(text, '  ')}", {"steps": document}
        Path("shown.yaml").write_text(text, "utf-8")
        (load_recipe if document.keys() & {"steps", "parts"} else load_target)("shown.yaml")

    json = staticmethod(json.loads)
    toml = staticmethod(tomllib.loads)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_work(reader, page):
    reader.follow(page.read_text("utf-8"))


@pytest.mark.parametrize(
    "block",
    ["sh\nsurgery list nonsense", "sh\nsurgery list  # exits 1", "python\n1 / 0", "csharp\nint x;"],
)
def test_a_wrong_example_fails(reader, block):
    with pytest.raises(AssertionError):
        reader.follow(f"```{block}\n```")


def test_links_lead_somewhere_and_the_readme_lists_every_page():
    links = {
        page: {
            (page.parent / link).resolve()
            for link in re.findall(r"\]\((?!https:)([^)#]+)", page.read_text("utf-8"))
        }
        for page in PAGES
    }
    assert [(page.name, p) for page in PAGES for p in links[page] if not p.exists()] == []
    assert set(PAGES[1:]) - links[PAGES[0]] == set()
