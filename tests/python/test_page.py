"""The page of `analyze html`, in headless Chromium without a network."""

import re

import pytest

import perf_data
from conftest import corpus, module, report, run, tool

FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]

# Unfolds every table, and returns each cell as its exact value and its shown text.
READ_TABLES = """async () => {
  const tables = {};
  for (const card of document.querySelectorAll("details.table")) {
    if (!card.open) await new Promise((done) => { card.addEventListener("toggle", done); card.open = true; });
    card.querySelector("input[type=checkbox]")?.click();
    card.querySelector(".controls > button:not([hidden])")?.click();
    const names = [...card.querySelectorAll("th")].map((th) => th.dataset.column);
    tables[card.id] = [...card.querySelectorAll("tbody tr")].map((row) =>
      Object.fromEntries([...row.cells].map((cell, at) => [names[at], [cell.title, cell.textContent]])));
  }
  return tables;
}"""

# The brightness of the heat map at a share of its width and of its height.
BRIGHTNESS = """([x, y]) => {
  const canvas = document.querySelector("[data-lane=heat]");
  const pixel = new OffscreenCanvas(1, 1).getContext("2d");
  pixel.drawImage(canvas, -Math.floor(52 + x * (canvas.width - 52)), -Math.floor(y * canvas.height));
  const [r, g, b] = pixel.getImageData(0, 0, 1, 1).data;
  return (r + g + b) / 3;
}"""


@pytest.fixture(scope="module")
def browser():
    with module("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=tool("chromium"), args=FLAGS)


@pytest.fixture(scope="module")
def html(tmp_path_factory):
    pages = {}

    def made(*inputs):
        if inputs not in pages:
            pages[inputs] = tmp_path_factory.mktemp("page") / "report.html"
            run("analyze", "html", *inputs, "-o", pages[inputs])
        return pages[inputs].as_uri()

    return made


@pytest.fixture
def open_page(browser, html):
    """Any console message, exception, dialog or request other than for the page itself fails the test."""
    complaints = []
    context = browser.new_context(offline=True, viewport={"width": 1280, "height": 1400})
    context.set_default_timeout(120_000)

    def opened(*inputs):
        page, address = context.new_page(), html(*inputs)
        for event in ["console", "pageerror", "dialog"]:
            page.on(event, lambda what: complaints.append(str(what)))
        page.on("request", lambda request: request.url == address or complaints.append(request.url))
        page.goto(address)
        assert not complaints
        page.evaluate("new Promise((done) => requestAnimationFrame(() => setTimeout(done)))")
        assert not re.search(r"NaN|undefined|Infinity|\[object", page.inner_text("main"))
        return page

    yield opened
    context.close()
    assert not complaints


def view(page):
    return pytest.approx([float(time) for time in re.findall(r"([\d.]+)s", page.inner_text(".range"))], abs=0.1)


def place(page, lane, x, y=0.5):
    canvas = page.locator(f"[data-lane={lane}]")
    canvas.scroll_into_view_if_needed()
    box = canvas.bounding_box()
    return box["x"] + 52 + x * (box["width"] - 52), box["y"] + y * box["height"]


def shown(page, table, column):
    names = page.locator(f"#{table} th:not([hidden])").evaluate_all("all => all.map((th) => th.dataset.column)")
    return page.locator(f"#{table} td:nth-child({names.index(column) + 1})").all_inner_texts()


def number(text):
    return float(text.replace(",", ""))


def is_rounded(text, value):
    """The text has the value to its last digit."""
    return abs(number(text) - value) <= 0.5001 * 10 ** -len(text.partition(".")[2])


def is_same(cell, value):
    exact, text = cell
    if value is None:
        return text == "–"
    if isinstance(value, bool):
        return text == ("yes" if value else "no")
    if isinstance(value, str):
        return text == value or text.endswith(" UTC") and text[:19] == value[:19].replace("T", " ")
    # Sums of floats differ in their last bits from run to run.
    return float(exact) == pytest.approx(value, rel=1e-9, abs=1e-9) and is_rounded(text, value)


@pytest.mark.parametrize("recording, reports", [("server", "info smi freq profile counters"), ("loads", "mem")])
def test_every_number_equals_the_json(open_page, request, recording, reports):
    recording = request.getfixturevalue(recording)
    page = open_page(recording)
    tables = page.evaluate(READ_TABLES)
    for name in reports.split():
        expected = report(name, recording)
        section = page.text_content(f"#{name}")
        assert all(finding["text"].replace("`", "") in section for finding in expected.pop("findings"))
        figures = dict(
            page.locator(f"#{name} [data-figure]").evaluate_all(
                "all => all.map((span) => [span.dataset.figure, span.textContent])"
            )
        )
        summary = {key: value for key, value in expected.pop("summary").items() if value is not None}
        assert figures.keys() == summary.keys()
        assert all(is_same((value, figures[key]), value) for key, value in summary.items())
        for table, rows in expected.items():
            found = tables.get(f"{name}-{table}", [])
            assert len(found) == len(rows), table
            for row in rows:
                twin = next(
                    (own for own in found if all(is_same(own.get(key, ("", "–")), row[key]) for key in row)), None
                )
                assert twin, f"{name} {table} lacks {row}"
                found.remove(twin)


def test_it_opens_with_findings_and_says_how_to_record_the_rest(open_page, server):
    page = open_page(server)
    opening = page.inner_text("section >> nth=0")
    assert all(words in opening for words in ["8 SMIs", "thermal throttling", "Data quality", "No losses"])
    assert "rec --mem" in page.inner_text("#mem") and "rec --cache" in page.inner_text("#cache")
    assert all(page.locator(".listing dd.help, .tile dd.help").all_inner_texts())


def test_the_pointer_zooms_every_lane(open_page, server):
    page = open_page(server)
    assert view(page) == [0, 40]
    assert page.evaluate(BRIGHTNESS, [17 / 40, 0.05]) < 90 < 170 < page.evaluate(BRIGHTNESS, [0.25, 0.05])
    pictures = "[...document.querySelectorAll('canvas')].map((canvas) => canvas.toDataURL())"
    before = page.evaluate(pictures)

    page.mouse.move(*place(page, "busy", 15 / 40))
    page.mouse.down()
    page.mouse.move(*place(page, "busy", 25 / 40))
    page.mouse.up()
    assert view(page) == [15, 25]
    assert all(old != new for old, new in zip(before, page.evaluate(pictures), strict=True))
    assert page.evaluate(BRIGHTNESS, [0.25, 0.05]) < 90 < 170 < page.evaluate(BRIGHTNESS, [17 / 40, 0.05])
    assert report("smi", server, *page.inner_text(".range").split())["summary"]["smi_count"] == 2

    page.mouse.move(*place(page, "heat", 0.2, 2.5 / 8))
    speed = re.search(r"CPU 2: ([\d,]+) MHz", page.inner_text(".tooltip"))[1]
    assert number(speed) == pytest.approx(1800, rel=0.04)
    page.mouse.move(*place(page, "SMIs", 0.805))
    assert number(re.search(r"SMI of ([\d,]+) µs", page.inner_text(".tooltip"))[1]) == pytest.approx(1900, rel=0.01)

    page.mouse.dblclick(*place(page, "busy", 0.5))
    assert view(page) == [0, 40]
    page.click("text=Zoom in")
    assert view(page) == [10, 30]


def test_the_keyboard_zooms_reads_sorts_and_walks_the_flame_graph(open_page, server):
    page = open_page(server)
    page.focus(".lanes")
    for key in ["Shift+ArrowLeft", "ArrowRight", "ArrowRight", "ArrowDown", "ArrowDown", "+"]:
        page.keyboard.press(key)
    assert view(page) == [8.4, 28.4]
    assert re.match(r"16\.80* s\. CPU 2: 1,[78]\d\d MHz", page.text_content(".unseen"))
    page.keyboard.press("0")
    assert view(page) == [0, 40]

    page.press("#freq-cpus [data-column=busy_mhz] button", "Enter")
    speeds = [number(text) for text in shown(page, "freq-cpus", "busy_mhz")]
    assert speeds == sorted(speeds, reverse=True) and speeds[0] > speeds[-1]
    page.keyboard.press("Enter")
    assert sorted(shown(page, "freq-cpus", "cpu")[:2]) == ["6", "7"]
    assert page.get_attribute("#freq-cpus [data-column=busy_mhz]", "aria-sort") == "ascending"

    page.focus(".flame [tabindex='0']")
    for key in ["ArrowDown"] * 3 + ["ArrowRight", "Enter"]:
        page.keyboard.press(key)
    frame = page.locator(".flame :focus")
    assert frame.bounding_box()["width"] == page.locator(".flame").bounding_box()["width"]
    stacks = report("profile", server, "--folded")["stacks"]
    samples = sum(row["samples"] for row in stacks if row["stack"].startswith(f"server;main;{frame.inner_text()};"))
    assert 0 < samples < 4000 and frame.get_attribute("aria-label").endswith(f" {samples:,} samples")
    page.keyboard.press("Escape")
    assert page.inner_text(".flame :focus") == "all"


def test_sorting_and_searching_cover_rows_that_are_not_shown(open_page, loads):
    page = open_page(loads)
    functions = report("mem", loads)["functions"]
    page.click("#mem-functions [data-column=symbol] button")
    assert shown(page, "mem-functions", "symbol") == sorted(row["symbol"] for row in functions)[:10]
    page.fill("#mem-functions [type=search]", "WRITE_")
    assert shown(page, "mem-functions", "symbol") == ["write_reply"]


def test_the_memory_charts_hold_every_load(open_page, loads):
    page = open_page(loads)
    expected = report("mem", loads)
    assert page.locator(".ridges b").all_inner_texts() == [row["source"] for row in expected["sources"]]
    labels = page.locator(".ridges .bar").evaluate_all("all => all.map((bar) => bar.ariaLabel)")
    assert sum(number(label.split()[-2]) for label in labels) == 5000
    cells = page.locator(".matrix b").all_inner_texts()
    assert len(cells) == 6
    assert all(is_rounded(text[:-1], row["sample_percent"]) for text, row in zip(cells, expected["nodes"], strict=True))


def test_the_theme_follows_the_system_and_the_switch(open_page, server):
    page = open_page(server)
    page.emulate_media(color_scheme="dark")
    page.wait_for_selector("[data-theme=dark]")
    assert page.evaluate(BRIGHTNESS, [0.25, 0.05]) < 100 < 170 < page.evaluate(BRIGHTNESS, [17 / 40, 0.05])
    page.click("nav button")
    assert page.evaluate(BRIGHTNESS, [0.25, 0.05]) > 170
    page.set_viewport_size({"width": 380, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") == 380


def test_names_stay_text_and_large_numbers_exact(open_page, browser, html, tmp_path):
    names = [
        "</script><script>alert(1)</script>",
        "<img src=x onerror=alert(2)>",
        "<!--<script>",
        "</noscript><h5>",
        "a`b`c &lt \"q\" 'µ' \\",
        "__proto__",
    ]
    records = [perf_data.process(10 + at, name, f"/bin/{at}<h5>") for at, name in enumerate(names)]
    records += [perf_data.sample(1000 + at, pid=10 + at, period=2**53 + 1 + at % 2) for at in range(len(names))]
    host = "</title></script><h5>\u202e"
    file = perf_data.write(tmp_path / "perf.data", host, *records, perf_data.lost(3))
    page = open_page(file)

    assert page.inner_text("h1") == "</title></script><h5>\\u{202e}"
    assert sorted(shown(page, "profile-processes", "process")) == sorted(names)
    assert set(names) < set(page.locator(".flame button").all_text_contents())
    page.hover(".flame button >> text=onerror")
    assert names[1] in page.inner_text(".tooltip")
    assert page.locator("img, h5").count() == 0 and page.locator("script").count() == 2
    assert "3 samples lost" in page.inner_text("#quality")

    page.check("#profile-processes [type=checkbox]")
    for period in [2**53 + 2, 2**53 + 1]:
        page.click("#profile-processes [data-column=period] button")
        assert shown(page, "profile-processes", "period")[:3] == [f"{period:,}"] * 3

    mail_preview = browser.new_page(java_script_enabled=False, offline=True)
    mail_preview.goto(html(file))
    assert re.search("3 samples lost.*heaviest function is .<h5>", mail_preview.inner_text("ul"), re.DOTALL)
    assert mail_preview.locator("h5").count() == 0
    mail_preview.close()


def test_a_fleet_opens_with_its_outlier_and_draws_hosts_apart(open_page, fleet):
    page = open_page(fleet)
    assert "host-0007" in page.inner_text("#findings .findings >> nth=0")
    drawn = [name.split()[0] for name in page.locator("[aria-label=Recording] option").all_text_contents()]
    assert len(drawn) == 8 and sorted(drawn[:3]) == ["host-0003", "host-0007", "host-0013"]
    page.select_option("[aria-label=Recording]", index=7)
    page.select_option("[aria-label=Recording]", index=drawn.index("host-0013"))
    page.mouse.move(*place(page, "SMIs", 1.15 / 9))
    assert number(re.search(r"SMI of ([\d,]+) µs", page.inner_text(".tooltip"))[1]) == pytest.approx(900, rel=0.1)


@pytest.mark.parametrize(
    "file, section",
    [
        ("mem/skylakex-2s-pebs-loads-weight-struct.data", "mem"),
        ("branch/skylakex-2s-lbr32.data", "branch"),
        ("cycles/sandybridge-callgraph.data", "profile"),
        ("turbostat/statscollect-adl0.txt", "freq"),
        ("turbostat/exporter-sandy-bridge.tsv", "freq"),
        ("stat-logs/interval-llc-notcounted.txt", "counters"),
    ],
)
def test_real_recordings(open_page, file, section):
    assert open_page(corpus(file)).locator(f"section#{section} tbody tr").count() > 0
