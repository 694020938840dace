import json
from pathlib import Path

import onnx
import pytest

from surgery.testing import parse
from tests.support import SAMPLES


@pytest.fixture
def page(surgery, browser):
    """Opens a command's report. Afterwards the browser must have asked for and logged nothing."""
    report = Path("report.html").absolute()
    browser.get("about:blank")
    browser.get_log("performance")

    def open_report(*command):
        assert surgery(*command, "--report", report).status in (0, 1)
        browser.get(report.as_uri())
        return lambda selector: browser.find_elements("css selector", selector)

    yield open_report
    events = [json.loads(entry["message"])["message"] for entry in browser.get_log("performance")]
    sent = [event["params"] for event in events if event["method"] == "Network.requestWillBeSent"]
    assert {params["request"]["url"] for params in sent} - {"data:,"} == {report.as_uri()}
    assert browser.get_log("browser") == []


def test_the_rover_shows_state_wires_steps_and_errors(page):
    find = page("apply", "streaming", SAMPLES / "rover.onnx", "-o", "out")
    assert find("figure:last-child .wire")
    assert find("figure:last-child .input.state")
    assert find("figure:first-child .removed")
    assert find("figure:last-child .added")
    cells = [cell.text for cell in find("td:first-child")]
    assert {"fold_constants", "action:0"} <= set(cells)


def test_a_detector_shows_host_nodes_and_findings(page, tmp_path):
    (tmp_path / "ours.yaml").write_text("extends: sentis-2.1\nremove_ops: NonZero")
    find = page("fix", SAMPLES / "detector.onnx", "-t", "ours.yaml", "-o", "out", "--no-verify")
    assert find("figure:last-child .group.host")
    assert "split_tail" in find("table")[0].text
    next(link for link in find("a[data-node]") if "NonZero" in link.text).click()
    assert find("figure:last-child .node.host.selected")
    assert find(".details")[0].text.startswith("NonZero")


def test_a_large_graph_opens_group_by_group(page, browser):
    blocks = (f"a{n} = Neg(t{n}) b{n} = Abs(a{n}) t{n + 1} = Add(t{n}, b{n})" for n in range(500))
    onnx.save(parse(f"g (float[4] t0) => (float[4] t500) {{ {' '.join(blocks)} }}"), "big.onnx")
    find = page("check", "big.onnx", "-t", "sentis-2.1")
    assert 2 < len(find("g")) <= 14
    while not find(".node"):
        find(".group:not(.open)")[0].click()
    assert len(find("g")) < 50
    find("input")[0].send_keys("b321\n")
    assert find(".details")[0].text.startswith('Abs "b321"')


def test_names_stay_text(page, browser):
    name = '</script></title><img src=x onerror="window.hacked=1"><!--<script>\''
    model = parse("g (float[N] x) => (float[N] y) { y = Softsign(x) }")
    model.graph.output[0].name = model.graph.node[0].output[0] = model.graph.node[0].name = name
    onnx.save(model, "a&b.onnx")
    Path("ours.yaml").write_text("extends: sentis-2.1\nremove_ops: Softsign")
    find = page("fix", "a&b.onnx", "-t", "ours.yaml", "-o", "out")
    find("a[data-node]")[0].click()
    assert name in find(".details")[0].text
    assert not find("img")
    assert browser.execute_script("return window.hacked") is None


def test_a_report_cannot_take_the_place_of_a_model(surgery):
    run = surgery("check", SAMPLES / "rover.onnx", "-t", "sentis-2.1", "--report", "rover.onnx")
    assert (run.status, "must end in .html" in run.err) == (2, True)
