"""The HTML reports: real ones as Chromium reads them, and awkward ones as they are written."""

import json
import os
import re
import shutil
import subprocess
import sys
from base64 import b64encode
from hashlib import sha256
from html.parser import HTMLParser
from itertools import combinations
from xml.etree.ElementTree import TreeBuilder

import msgspec
import pytest
from msgspec.structs import replace

from tests.support import GENERATED, WHGFUZZ
from whgfuzz._core.vector import reply_line, vector_line, vector_of
from whgfuzz._files.findings import Exhibit, Finding
from whgfuzz._files.report import Failure, Report
from whgfuzz._files.vectors import write_vectors
from whgfuzz._report.html import write_html
from whgfuzz._report.html.drawing import draw
from whgfuzz_oracle.codec import encode
from whgfuzz_oracle.graph import Clamp, Graph, GraphBuilder, Input, Node, Require, TensorSpec
from whgfuzz_oracle.ops import Conv, Rq
from whgfuzz_oracle.solve import solve
from whgfuzz_oracle.values import OK, Answer, Case, Tensor, one_input

MARKUP = '"></pre></title></svg><script>document.title="planted"</script><img src=planted><b id="planted">'
CONTROLS, SPELT = "\x1b[31m\x00\x07\u202e", r"\x1b[31m\x00\x07\u202e"
UNRULY_TARGET = f"""
import json, sys
for line in sys.stdin:
    request = json.loads(line)
    print("log", {MARKUP + CONTROLS!r}, file=sys.stderr, flush=True)
    if not request["decodes"]:
        sys.exit(3)
    decodes = [{{"refuse": {CONTROLS + MARKUP!r}}} for _ in request["decodes"]]
    print(json.dumps({{"id": request["id"], "load": "ok", "decodes": decodes}}), flush=True)
"""
FETCHING_TAGS = {"script", "link", "img", "image", "use", "iframe", "object", "embed", "base", "form", "video", "audio"}
ATTRIBUTES = {
    "aria-hidden", "aria-label", "charset", "class", "colspan", "content", "cx", "cy", "d", "height", "href",
    "http-equiv", "id", "lang", "name", "open", "r", "role", "rx", "scope", "text-anchor", "transform", "viewbox",
    "width", "x", "y",
}  # fmt: skip


class Page(HTMLParser):
    """A document as a tree. Building one checks that it is inert and self-contained."""

    def __init__(self, source):
        super().__init__()
        self._builder = TreeBuilder()
        self.feed(source)
        self.root = self._builder.close()
        self.text = " ".join("".join(self.root.find("body").itertext()).split())
        self._check_inert(source)

    def handle_starttag(self, tag, attrs):
        self._builder.start(tag, {name: value or "" for name, value in attrs})
        if tag == "meta":
            self._builder.end(tag)

    def handle_endtag(self, tag):
        assert self._builder.end(tag).tag == tag

    def handle_data(self, data):
        self._builder.data(data)

    def _check_inert(self, source):
        ids = [element.get("id") for element in self.root.iterfind(".//*[@id]")]
        assert "planted" not in ids and len(ids) == len(set(ids))
        for element in self.root.iter():
            assert element.tag not in FETCHING_TAGS and element.attrib.keys() <= ATTRIBUTES
            if "href" in element.attrib:
                assert element.get("href")[0] == "#" and element.get("href")[1:] in ids
        assert not re.search(r"://|url\(|@import", source)
        assert source.replace("\n", "").replace("\t", "").replace("\u2003", "").isprintable()
        (style,) = self.texts("style")
        digest = b64encode(sha256(style.encode()).digest()).decode()
        policy = self.root.find("head/meta[@http-equiv='Content-Security-Policy']").get("content")
        assert policy == f"default-src 'none'; style-src 'sha256-{digest}'; base-uri 'none'; form-action 'none'"

    def texts(self, path):
        return ["".join(element.itertext()) for element in self.root.iterfind(f".//{path}")]


@pytest.fixture
def browse(tmp_path):
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        pytest.skip("there is no chromium on PATH")
    flags = [
        "--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
        "--disable-component-update", "--disable-sync", "--enable-logging=stderr",
        f"--user-data-dir={tmp_path / 'profile'}",
    ]  # fmt: skip
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        flags.append("--no-sandbox")

    def load(name):
        command = [chromium, *flags, "--dump-dom", (tmp_path / name).as_uri()]
        done = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=120, check=True)
        # The console would tell of a blocked style sheet or a bad SVG attribute.
        assert ":CONSOLE" not in done.stderr, done.stderr
        return Page(done.stdout)

    return load


@pytest.fixture
def written(tmp_path):
    def write(report):
        write_html(tmp_path / "report.html", report)
        return Page((tmp_path / "report.html").read_text("utf-8"))

    return write


def solved(graph, *decodes, name="mine/small/0"):
    case = Case(graph if isinstance(graph, bytes) else encode(graph), decodes)
    return vector_of(name, case, solve(case).answer)


def chain_of(length=1, channels=1):
    builder = GraphBuilder()
    tensor = builder.input(channels, check=Clamp(-(1 << 31), (1 << 31) - 1))
    for _ in range(length):
        tensor = builder.node(Rq(), tensor)
    return builder.finish()


def failure_of(vector, actual=None):
    reply = actual and msgspec.json.decode(reply_line(vector.id, actual))
    exhibit = Exhibit(msgspec.json.decode(vector_line(vector)), reply, "")
    return Failure(
        id=vector.id, hash="0", position=0, outcome="wrong", detail="", grade="attested", rules=(), exhibit=exhibit
    )


def run_of(*failures, **fields):
    return Report(kind="run", command="./target", failures=list(failures), **fields)


def answering(*results):
    return Answer(OK, None, results)


SMALL = solved(chain_of(), one_input((1, 1, 3), (1, 2, 3)))


def test_score_in_a_browser(cli, browse, tmp_path):
    cli("generate", "-o", "corpus", "--family", "random", "--count", 20)
    write_vectors(tmp_path / "<i>.jsonl", [replace(SMALL, id=MARKUP + CONTROLS, expected=("field_range",))])
    cli("score", "corpus", "<i>.jsonl", "--html", "score.html", "--json", "score.json")
    page, report = browse("score.html"), json.loads((tmp_path / "score.json").read_text())
    heat = page.root.find(".//table[@class='heat']")
    operators = [cell.text for cell in heat.find("thead/tr")]
    rows = {row[0].text: row for row in heat.iterfind("tbody/tr")}
    for operator, group in {(each["operator"], each["group"]) for each in report["obligations"]}:
        members = [each for each in report["obligations"] if (each["operator"], each["group"]) == (operator, group)]
        shown = "".join(rows[group][operators.index(operator)].itertext())
        assert shown.split()[-1] == f"{sum(each['met_by'] is not None for each in members)}/{len(members)}"
    missing = [each["name"] for each in report["obligations"] if each["met_by"] is None]
    missing += [each["name"] for each in report["faults"] if each["exposed_by"] is None]
    assert sorted(page.texts("details//td/code")) == sorted(missing)
    assert "<i>.jsonl" in page.text and "<script>" in page.text


def test_run_in_a_browser(cli, browse, tmp_path):
    target = *WHGFUZZ, "serve", "--fault", "ties-away-from-zero,zero-groups-divides"
    cli("run", GENERATED, "--family", "tie,malformed", "--html", "r.html", "--json", "r.json", "--", *target, code=1)
    page, failures = browse("r.html"), json.loads((tmp_path / "r.json").read_text())["failures"]
    assert f"Failed {len(failures)} failures" in page.text
    assert page.texts("summary/span[@class='name']")[:-1] == [each["id"] for each in failures if each["exhibit"]]
    assert page.texts("td/mark") and page.texts("svg[@class='graph']") and page.texts("pre[@class='dump']")
    assert "Refused at step 4" in page.text
    (tmp_path / "case.jsonl").write_text(page.texts("pre[@class='copy line']")[0] + "\n")
    assert failures[0]["detail"] in cli("run", "case.jsonl", "--", *target, code=1).stdout


@pytest.mark.slow
def test_fuzz_in_a_browser_and_again_with_its_findings_carried_over(cli, browse, tmp_path):
    target = "--", *WHGFUZZ, "serve", "--fault", "ties-away-from-zero"
    search = "--seed", 1, "--count", 200, "--family", "tie", "--max-findings", 1
    cli("fuzz", "-o", "out", *search, "--html", "first.html", *target, code=1)
    page = browse("first.html")
    assert len(page.texts("circle")) == 1 and not page.texts("path[@class='carried']")
    assert "ties rounded away from zero" in page.text
    assert len(page.texts("td/mark")) >= 2 and "output 0 differs" in page.text
    assert page.texts("pre[@class='copy']")[0].startswith("whgfuzz run out/findings/")
    cli("fuzz", "-o", "out", "--count", 0, "--html", "second.html", "--", *WHGFUZZ, "serve")
    page = Page((tmp_path / "second.html").read_text("utf-8"))
    assert len(page.texts("path[@class='carried']")) == 1 and not page.texts("circle")
    assert "Passed" in page.text and page.texts("span[@class='chip good']") == ["fixed"]


def test_a_targets_text_stays_text(cli, browse, tmp_path):
    (tmp_path / "target.py").write_text(UNRULY_TARGET)
    vectors = [replace(SMALL, id=f"a/{CONTROLS}<i>/0"), solved(b"WHG1", name=MARKUP)]
    write_vectors(tmp_path / "vectors.jsonl", vectors)
    target = sys.executable, "target.py", MARKUP + "\x07"
    cli("run", "vectors.jsonl", "--html", "run.html", "--", *target, code=1)
    page = browse("run.html")
    assert page.texts("head/title") == ["whgfuzz run: failed, 2 failures"]
    assert any(f"log {MARKUP}{SPELT}" in log for log in page.texts("pre[@class='stderr']"))
    assert f"refused: {SPELT}{MARKUP}" in page.texts("mark")
    assert {f"a/{SPELT}<i>/0", MARKUP} == set(page.texts("span[@class='name']"))
    assert MARKUP + r"\x07" in page.texts("p[@class='subject']")[0]
    assert not page.texts("i")


def finding_of(name, seconds):
    return Finding(
        format_version=1, name=name, status="failing", outcome=name, detail=name, hash="0", grade="inferred",
        rules=(name,), needs=(name,), other_needs=[(name,)], behaves_like={name: name}, size=1, unshrunk_size=1,
        target_calls=1, found_after_seconds=seconds, command=name, graph="", exhibit=failure_of(SMALL).exhibit,
    )  # fmt: skip


def test_every_string_of_a_stored_finding_stays_text(written):
    text = MARKUP + CONTROLS + "\udcff"
    tables = {name: {text: {text: 1}} for name in ("by_family", "by_rule", "by_grade")}
    lists = {"now_passing": {text: text}, "stale": {text: text}, "notes": [text], "outcomes": {text: 1}}
    page = written(Report(kind="fuzz", command=text, findings=[finding_of(text, 1)], **tables, **lists))
    assert "Known failures that now pass" in page.text and "Stale known failures" in page.text


@pytest.mark.parametrize("seconds", [0, 0.01, 45, 86_400])
def test_the_chart_holds_its_marks(written, seconds):
    findings = [finding_of(f"f{index}", seconds * index / 20) for index in range(30)]
    chart = written(Report(kind="fuzz", command="x", seconds=seconds, findings=findings)).root.find(".//svg[@role]")
    *_, width, height = map(float, chart.get("viewbox").split())
    dots = chart.findall(".//circle")
    assert len(dots) + len(chart.findall(".//path[@class='carried']")) == 30
    assert all(0 < float(dot.get("cx")) < width and 0 < float(dot.get("cy")) < height for dot in dots)


def test_only_the_differing_elements_are_marked(written):
    page = written(run_of(failure_of(SMALL, answering((Tensor((1, 1, 3), (1, -7, 3)),)))))
    assert page.texts("mark") == ["2", "-7"] and "1 of 3 elements differs" in page.text


@pytest.mark.parametrize(
    ("actual", "words"),
    [
        (None, "no valid reply"),
        (Answer("model_mismatch"), "model_mismatch"),
        (Answer(OK, (), SMALL.expected), "acc32, acc64none"),
        (answering("field_range"), "refused: field_range"),
        (answering(()), "0 outputs"),
        (answering(SMALL.expected[0] * 500), "500 outputs"),
        (answering((Tensor((1, 3, 1), (1, 2, 3)),)), "wrong shape"),
        (answering((Tensor((1, 1, 3), ()),)), "[1, 1, 3], 0 values"),
        (answering((Tensor((), (1,)),)), "[], 1 value"),
        (answering((Tensor((-1, -1, 3), (1, 2, 3)),)), "[-1, -1, 3]"),
        (answering((Tensor((0, 0, 0), ()),)), "[0, 0, 0]"),
        (answering((Tensor((10**300,) * 5000, (1,)),)), "5,000 axes"),
        (answering((Tensor((1, 1, 3), (1, 2, -(10**399))),)), "(400 digits)"),
    ],
)
def test_any_reply_is_shown(written, actual, words):
    assert words in written(run_of(failure_of(SMALL, actual))).text


def test_a_refused_decode_gives_its_reason(written):
    vector = solved(chain_of(), one_input((2, 1, 1), (1, 2)))
    text = written(run_of(failure_of(vector, answering(SMALL.expected[0])))).text
    assert "refused: geometry_mismatch" in text and "Why it is refused" in text


def test_an_exhibit_that_cannot_be_read_does_not_stop_the_report(written):
    assert "cannot be read" in written(run_of(replace(failure_of(SMALL), exhibit=Exhibit({}, None, "")))).text


def test_a_model_sized_tensor_gets_a_window_around_its_first_difference(written, tmp_path):
    shape, data = (16, 128, 128), list(range(16 * 128 * 128))
    vector = solved(chain_of(channels=16), one_input(shape, data))
    at = (9 * 128 + 77) * 128 + 100
    data[at], data[-1] = -5, -6
    page = written(run_of(failure_of(vector, answering((Tensor(shape, tuple(data)),)))))
    assert page.texts("mark") == [str(at), "-5"]
    assert "[9, 77, 100]" in page.text and "[15, 127, 127]" in page.text
    assert (tmp_path / "report.html").stat().st_size < 50_000


def test_the_size_is_bounded_however_many_fail(written, tmp_path):
    shown = failure_of(solved(chain_of(20), one_input((1, 10, 10), range(100))))
    brief = replace(shown, exhibit=None, id="x" * 10_000)
    families = {f"family{index}": {"wrong": 1} for index in range(5000)}
    page = written(run_of(*[shown] * 400, *[brief] * 199_600, by_family=families))
    assert "200,000 failures" in page.text
    assert (tmp_path / "report.html").stat().st_size < 4_000_000


def test_a_drawing_shows_fan_out_and_several_inputs_without_overlap(written):
    builder = GraphBuilder()
    first, second = builder.input(1, check=Require(-8, 7), max_h=4), builder.input(2, check=Clamp(0, 1))
    middle = builder.node(Conv(weights=(3,), stride=(2, 1)), first)
    graph = builder.finish(builder.node(Rq(), middle), builder.node(Rq(), middle), builder.node(Rq(), second))
    (words,) = written(run_of(failure_of(solved(graph)))).texts("svg[@class='graph']")
    for expected in "input 1", "require [-8, 7]", "at most 4 x any", "stride 2 x 1", "interval [-24, 21]", "output 2":
        assert expected in words
    drawing = draw(graph, {}, ())
    assert len(drawing.boxes) == 10 and len(drawing.arrows) == 8
    for one, other in combinations(drawing.boxes, 2):
        upper, lower = sorted((one, other), key=lambda box: box.y)
        assert abs(one.x - other.x) > drawing.box_width or upper.y + upper.height < lower.y


def test_a_wrongly_wired_graph_is_drawn(written):
    cycle = Graph((Input(0),), (2,), (TensorSpec(1),) * 4, (Node(Rq(), 2, 1), Node(Rq(), 1, 2), Node(Rq(), 1, 1)))
    page = written(run_of(failure_of(solved(cycle))))
    assert "Refused at step 5" in page.text and len(page.texts("g[@class='undefined']")) == 2


def test_a_long_graph_keeps_the_part_that_leads_to_the_wrong_output(written):
    vector = solved(chain_of(3000), one_input((1, 1, 1), (1,)))
    page = written(run_of(failure_of(vector, answering((Tensor((1, 1, 1), (2,)),)))))
    assert "node 2999" in page.text and "output 0 differs" in page.text and "2,985 more tensors" in page.text
