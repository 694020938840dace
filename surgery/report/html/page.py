"""The page is built as a tree of elements, so that a name can only ever be text."""

import base64
import hashlib
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from xml.etree.ElementTree import Element, tostring

from surgery import __version__
from surgery.checker import Diagnostic
from surgery.core.analysis.outline import Outline, match_nodes
from surgery.pipeline.backups import Backup
from surgery.pipeline.staging import write_text
from surgery.report.contents import Chapter
from surgery.report.html.picture import picture
from surgery.report.results import (
    accuracy_remarks,
    accuracy_warnings,
    condition_advice,
    conditions_heading,
    effect_cells,
    explain_verdict,
)
from surgery.report.terminal import printable

FOLDER = Path(__file__).parent
SUFFIXES = (".html", ".htm")
SEAL = "<!-- onnx-surgery report, SHA-256 "
SCRIPTS = ("vendor/dagre-3.1.5.min.js", "report.js")
LEGEND = {
    "removed": "removed",
    "added": "added",
    "host": "host code",
    "state": "state wire",
    "flagged": "has a finding",
}
MOST_ALIKE_SHOWN = 3


def write_report(path: Path, chapters: Sequence[Chapter]) -> list[Backup]:
    scripts = [(FOLDER / name).read_text("utf-8") for name in SCRIPTS]
    licence = (FOLDER / "vendor/LICENSE").read_text("utf-8")
    scripts[0] = f"/* dagre\n{licence}*/\n{scripts[0]}"
    allowed = " ".join(f"'sha256-{_digest(script)}'" for script in scripts)
    policy = f"default-src 'none'; style-src 'unsafe-inline'; img-src data:; script-src {allowed}"
    title = chapters[0].title if len(chapters) == 1 else f"{len(chapters)} models"
    head = _tag(
        "head",
        _tag("meta", charset="utf-8"),
        _tag("meta", content=policy, **{"http-equiv": "Content-Security-Policy"}),
        _tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        _tag("link", rel="icon", href="data:,"),
        _tag("title", f"{title} - onnx-surgery"),
        _tag("style", (FOLDER / "report.css").read_text("utf-8")),
    )
    links = (_tag("a", chapter.title, href=f"#model-{i}") for i, chapter in enumerate(chapters))
    body = _tag(
        "body",
        _tag("nav", *links) if len(chapters) > 1 else "",
        *(_tag("section", *_section(each), id=f"model-{i}") for i, each in enumerate(chapters)),
        _tag("footer", f"onnx-surgery {__version__}"),
        *(_tag("script", script) for script in scripts),
    )
    page = tostring(_tag("html", head, body, lang="en"), "unicode", "html")
    text = f"<!doctype html>\n{page}\n".encode(errors="backslashreplace").decode()
    return write_text(path, text + _seal(text), SUFFIXES, _is_unedited_report)


def _seal(text: str) -> str:
    """A report's last line. No manifest lists a report, so it vouches for itself."""
    return f"{SEAL}{_digest(text)} -->\n"


def _is_unedited_report(path: Path) -> bool:
    try:
        whole = path.read_text("utf-8")
    except (OSError, UnicodeError):
        return False
    text = whole.rpartition(SEAL)[0]
    return whole == text + _seal(text)


def _section(chapter: Chapter) -> Iterator[Element]:
    yield _tag("h1", chapter.title, _tag("small", chapter.target and f" for {chapter.target}"))
    if chapter.error:
        yield _tag("pre", chapter.error, class_="differs")
    if verdict := chapter.verdict:
        badge = _tag("b", verdict.status, class_=f"badge {verdict.status.replace(' ', '-')}")
        blame = verdict.first_bad_step and f". The first bad step is {verdict.first_bad_step}"
        yield _tag("p", badge, " ", explain_verdict(verdict), blame)
        yield from (_tag("pre", line, class_="differs") for line in accuracy_warnings(verdict))
        if heading := conditions_heading(verdict):
            yield _tag("p", heading.capitalize())
        if verdict.conditions:
            yield _tag("ul", *(_tag("li", condition) for condition in verdict.conditions))
        if verdict.status == "conditional":
            yield _tag(
                "p", _tag("b", "Help: "), condition_advice(verdict, has_ranges=chapter.has_ranges)
            )
        notes = (*verdict.notes, *accuracy_remarks(verdict))
        yield from (_tag("p", _tag("b", "Note: "), note) for note in notes)
    if chapter.before:
        keys = (_tag("span", text, class_=f"key {mark}") for mark, text in LEGEND.items())
        yield _tag("p", *keys, "Click a group to open it, and a node for details.", class_="legend")
        yield _tag("div", *_figures(chapter, chapter.before), class_="figures")
    if chapter.target and not chapter.error:
        yield from _findings("Findings and their fixes", chapter.found)
        if chapter.left is not None:
            yield from _findings("Findings left in the result", chapter.left)
    effects = list(map(effect_cells, chapter.effects))
    yield from _table("Steps", ("Step", "Nodes", "Weights", "Effect"), effects)
    errors = [
        (name, f"{output.error:.1e}" if output.error else "0", f"{output.tolerance:.2g}")
        for name, output in (verdict.outputs if verdict else {}).items()
    ]
    headings = ("Output", "Largest error, as a share of the value's scale", "Tolerance")
    yield from _table("Error per output", headings, errors)


def _figures(chapter: Chapter, before: Outline) -> Iterator[Element]:
    after = chapter.after
    if after is None:
        yield _figure("Graph", before, {}, chapter.found)
        return
    pairs = match_nodes(before, after)
    kept = set(pairs.values())
    old, new = ({p.name for p in (*side.inputs, *side.outputs)} for side in (before, after))
    marks: dict[object, str] = dict.fromkeys(old - new, "removed")
    marks |= dict.fromkeys(new - old, "added")
    marks |= {node: "removed" for node in before.nodes if node not in pairs}
    marks |= {node: "added" for node in after.nodes if node not in kept}
    marks |= {node: "host" for node in after.nodes if node.on_host}
    marks |= {node: "host" for node, twin in pairs.items() if twin.on_host}
    yield _figure("Before", before, marks, chapter.found)
    yield _figure("After", after, marks, chapter.left or ())


def _figure(
    title: str, outline: Outline, marks: Mapping[object, str], findings: Sequence[Diagnostic]
) -> Element:
    on_host = sum(node.on_host for node in outline.nodes)
    count = f" {len(outline.nodes) - on_host:,} ops besides constants"
    if on_host:
        count += f", and {on_host:,} on the host"
    data = json.dumps(picture(outline, marks, findings), separators=(",", ":"))
    search = _tag("input", type="search", placeholder="Find a node or op")
    buttons = (_tag("button", text, name=text) for text in ("-", "+", "fit", "reset"))
    caption = _tag("figcaption", _tag("span", _tag("b", title), count), search, *buttons)
    canvas = _tag("div", _tag("svg"), class_="canvas")
    script = _tag("script", data.replace("<", "\\u003c"), type="application/json")
    return _tag("figure", caption, canvas, _tag("pre", class_="details"), script)


def _findings(title: str, findings: Sequence[Diagnostic]) -> Iterator[Element]:
    groups: dict[tuple[str, str, str], list[Element]] = {}
    for found in findings:
        advice = f"{found.fix} ({found.fix.safety})" if found.fix else found.help
        link = _tag("a", found.message, **{"data-node": found.node or ""})
        groups.setdefault((found.severity, found.rule, advice), []).append(link)
    rows = []
    for (severity, rule, advice), links in groups.items():
        rest = links[MOST_ALIKE_SHOWN:]
        more = _tag("details", _tag("summary", f"{len(rest):,} more"), *rest) if rest else ""
        places = _tag("div", *links[:MOST_ALIKE_SHOWN], more)
        rows.append((_tag("b", severity, class_=f"badge {severity}"), rule, places, advice))
    yield from _table(title, ("Severity", "Rule", "Where", "Fix"), rows)
    if not rows:
        yield from (_tag("h2", title), _tag("p", "None."))


def _table(
    title: str, headings: Sequence[str], rows: Sequence[Iterable[Element | str]]
) -> Iterator[Element]:
    if rows:
        yield _tag("h2", title)
        lines = (_tag("tr", *(_tag("td", cell) for cell in row)) for row in rows)
        yield _tag("table", _tag("tr", *(_tag("th", heading) for heading in headings)), *lines)


def _tag(tag: str, /, *children: Element | str, **attributes: str) -> Element:
    element = Element(tag, {key.removesuffix("_"): value for key, value in attributes.items()})
    for child in children:
        if isinstance(child, Element):
            element.append(child)
        elif len(element):
            element[-1].tail = (element[-1].tail or "") + printable(child)
        else:
            element.text = (element.text or "") + (child if tag == "script" else printable(child))
    return element


def _digest(script: str) -> str:
    return base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
