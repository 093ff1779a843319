"""The report's page, used as an auditor would in Chromium and in Firefox."""

import re
import threading
from fractions import Fraction
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from browsers import BROWSERS, Browser
from gallery import LONG_TEXT, PANEL, POLICIES, make_hostile_tracks, make_panel_run, write_gallery
lazy import pdfplumber

import vfr

pytestmark = pytest.mark.slow
RUN_NAME_SELECTOR = ".run > summary > b"
PATTERNS = ("TTT TTT TTT TTT", "TTT TTT TTT FF_", "TTF TTF TTF TTF", "TTT TTT TTT TT?")
RUN_COUNT = 320


@pytest.fixture(scope="module", params=BROWSERS)
def engine(request):
    return request.param


@pytest.fixture(scope="module")
def browser(engine):
    with Browser(engine) as instance:
        yield instance


@pytest.fixture(scope="module")
def gallery(tmp_path_factory):
    directory = tmp_path_factory.mktemp("gallery")
    write_gallery(directory / "ledger")
    vfr.report(directory / "ledger", directory / "report.html", policy=POLICIES)
    return directory / "report.html"


@pytest.fixture(scope="module")
def large_report(tmp_path_factory):
    """Equal shares of runs score 0, 1/4, 1/3 and unknown, so half wait. No story is prerendered."""
    runs = [make_panel_run(f"run-{n}", PATTERNS[n % 4], 1 + n % 20) for n in range(RUN_COUNT)]
    path, policy = tmp_path_factory.mktemp("many") / "report.html", vfr.load_policy(PANEL)
    vfr.report([vfr.record(run, policy=policy) for run in runs], path, policy=policy, stories=0)
    return path


def write_report(*runs, name="report.html"):
    vfr.report([vfr.record(run, policy=PANEL) for run in runs], name)
    return Path(name)


def test_pagination_lists_and_expands_every_run(browser, large_report):
    browser.open(large_report)
    while browser.find_element("#more").is_displayed():
        browser.click_element("#more")
    assert sorted(browser.get_texts(RUN_NAME_SELECTOR)) == sorted(f"run-{n}" for n in range(RUN_COUNT))
    assert browser.get_texts(".heat") == []
    browser.click_element("#open")
    assert len(browser.get_texts(".heat")) == RUN_COUNT
    browser.fill_field("[name=text]", "RUN-31")
    assert (
        browser.get_texts(RUN_NAME_SELECTOR)[0] == "run-31"
        and len(browser.get_texts(RUN_NAME_SELECTOR)) == 11
    )


def test_pending_section_lists_every_waiting_run(browser, large_report):
    browser.open(large_report)
    browser.click_element("#pending summary")
    assert sorted(browser.get_texts("#pending a")) == sorted(
        f"run-{n}" for n in range(RUN_COUNT) if n % 4 > 1
    )


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"text": "t-9"}, {"approved"}),
        ({"state": "rejected"}, {"rejected"}),
        ({"state": "went out"}, {"approved", "erased", "breach"}),
        ({"verdict": "failed"}, {"falsified", "breach"}),
        ({"rule": "OUT-01"}, {"breach"}),
        ({"gate": "GATE-03"}, {"stopped"}),
        ({"checker": "made-up-judge-11"}, {"twelve-judges"}),
        ({"checker": "m3", "state": "waiting"}, {"recall-copies", "payment-escalate"}),
        ({"reviewer": "reviewer-9"}, {"late"}),
        ({"from": "2026-11-04", "to": "2026-11-05"}, {"rejected", "late"}),
        ({"text": "no such run"}, set()),
    ],
)
def test_search_filters_by_each_field(browser, gallery, fields, expected):
    browser.open(gallery)
    for name, value in fields.items():
        browser.fill_field(f"#search [name={name}]", value)
    assert set(browser.get_texts(RUN_NAME_SELECTOR)) == expected


def test_run_link_is_stable_across_reports(browser):
    name = "a b+c&d=é/#100%"
    browser.open(write_report(make_panel_run(name, "TTT")))
    link = browser.find_element(".tools a").get_dom_attribute("href")
    later_report = write_report(
        make_panel_run("first", "FFF"), make_panel_run(name, "TTT"), name="later.html"
    )
    browser.open(later_report, link)
    assert browser.get_texts(".run[open] > summary > b") == browser.get_texts(RUN_NAME_SELECTOR) == [name]
    browser.click_element("#clear")
    assert browser.get_texts(RUN_NAME_SELECTOR) == ["first", name]
    browser.driver.back()
    browser.wait_until(lambda: browser.get_texts(RUN_NAME_SELECTOR) == [name])
    browser.open(later_report, "#run=gone")
    assert browser.get_texts(RUN_NAME_SELECTOR) == [] and "gone" in browser.find_element("#found").text


def test_counts_and_names_link_to_their_runs(browser, gallery):
    browser.open(gallery)
    browser.click_element("[data-filter^='state=rejected']")
    assert browser.get_texts(RUN_NAME_SELECTOR) == ["rejected"]
    browser.click_element("#pending a[href='#run=stopped']")
    browser.wait_until(lambda: browser.get_texts(RUN_NAME_SELECTOR) == ["stopped"])
    assert browser.run("return document.querySelector('.run').getBoundingClientRect().top") < 400


def test_page_makes_no_requests_and_escapes_user_text(browser):
    make_hostile_tracks()
    vfr.report("tracks", "report.html")
    requests = []

    class Handler(SimpleHTTPRequestHandler):
        def log_request(self, *_):
            requests.append(self.path)

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=Path.cwd())) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            browser.driver.get(f"http://127.0.0.1:{server.server_port}/report.html")
            browser.wait_for_idle()
            browser.expand_details()
            assert (
                len(browser.get_texts(RUN_NAME_SELECTOR)) == 4
                and browser.find_all("main img, main script") == []
            )
            assert (
                "<script>alert(1)</script><img src=x>{{7*7}}\\x1b[2J\\u202e" in browser.get_texts(".heat")[0]
            )
            assert all(link.get_dom_attribute("href").startswith("#") for link in browser.find_all("a"))
            # The Content Security Policy blocks requests even from the page's script.
            fetch_script = "fetch('other').then(() => arguments[0]('sent'), () => arguments[0]('refused'))"
            assert browser.driver.execute_async_script(fetch_script) == "refused"
            browser.set_viewport(360)
            assert browser.run("return document.documentElement.scrollWidth") <= 360
        finally:
            server.shutdown()
    assert requests == ["/report.html"]


def test_verdict_findings_and_first_stories_render_without_javascript(engine, gallery):
    with Browser(engine, scripts=False) as browser:
        browser.open(gallery)
        assert not browser.find_element("#search").is_displayed()
        assert re.findall(r"\d+", browser.find_element("h1").text) == ["2", "20"]
        browser.click_element("#findings summary")
        assert browser.find_element("#findings summary b").text == "falsified"
        assert browser.find_element("#findings .sides dd").text == "0.1"
        browser.click_element("#findings .fault > p a")
        assert browser.find_element(".run[open] > summary > b").text == "falsified"


def test_falsified_run_shows_recorded_and_derived_values(browser, gallery):
    browser.open(gallery, "#run=falsified")
    assert browser.get_texts(".badge") == ["Failed"]
    assert re.search(r"ledger.* 0\.1\b.* 1/3", browser.get_texts(".cause")[0])
    assert browser.get_texts(".part tbody tr")[0] == "disagreement 0.1 1/3 DIFFERS"


@pytest.mark.parametrize(
    ("run", "cause", "terms"),
    [
        ("recall-copies", ("3 readers", "one model family"), ("A reader is", "A family is")),
        ("payment-escalate", ("m3", "clause 2", "other evidence"), ("A seat is", "A signature is")),
        ("cleared", ("1/6", "not above 0.25"), ("A Track is", "A gate is", "pinned policy (")),
    ],
)
def test_a_story_starts_with_its_cause_and_explains_its_terms(browser, gallery, run, cause, terms):
    browser.open(gallery, f"#run={run}")
    assert all(part in browser.get_texts(".cause")[0] for part in cause)
    assert all(term in browser.get_texts("article")[0] for term in terms)


def test_only_verified_cleared_runs_are_green(browser, gallery):
    browser.open(gallery)
    colors = browser.run(
        "return [...document.querySelectorAll('.badge')].map(e => getComputedStyle(e).color)"
    )
    channels = ([*map(int, re.findall(r"\d+", color))] for color in colors)
    green_runs = {
        name
        for name, (r, g, b) in zip(browser.get_texts(RUN_NAME_SELECTOR), channels, strict=True)
        if g > max(r, b)
    }
    assert green_runs == {
        "approved",
        "erased",
        "cleared",
        "recall-allow",
        "payment-approve",
        "projection",
        "edited",
    }


@pytest.mark.parametrize(
    ("run", "evidence"),
    [
        ("rejected", ["The total is wrong, whatever the checkers say."]),
        ("payment-approve", ["The registration is current, and the citation is closed."]),
        ("late", ["It matches the order.", "released at", "The order was cancelled.", "Pay 12."]),
        ("erased", ["privacy-desk", "Request 14.", "[erased]"]),
        ("superseded", ["successor"]),
        ("waiting", ["Invoice 17."]),
    ],
)
def test_story_includes_all_evidence(browser, gallery, run, evidence):
    browser.open(gallery, f"#run={run}")
    (story,) = browser.get_texts("article")
    assert [text for text in evidence if text not in story] == []


def test_long_text_expands_in_full(browser, gallery):
    browser.open(gallery, "#run=waiting")
    assert "the last words" not in browser.get_texts("article")[0]
    browser.click_element("article .more > summary")
    displayed_text = browser.get_texts("td:has(.more)")[0].replace(
        browser.get_texts("td .more > summary")[0], ""
    )
    assert displayed_text.split() == LONG_TEXT.split()


def test_dissent_chart_includes_abstaining_checker(browser):
    browser.open(write_report(make_panel_run("wide", "F" * 14 + "_ " + "F" * 14 + "T")))
    rows = browser.get_texts(".dissent tbody tr:first-child")
    assert len(rows) == 15 and rows[-1] == "checker-15 2 facts 0% 0 50% 1 0% 0"


@pytest.mark.parametrize("threshold", ["0", "0.25", "1/3", "0.33333333333333333", "0.33333333333333334", "1"])
def test_threshold_preview_computes_exact_review_load(browser, large_report, threshold):
    browser.open(large_report)
    browser.fill_field("[name=threshold]", threshold)
    scores, threshold_value = (0, Fraction(1, 4), Fraction(1, 3)), Fraction(threshold)
    for operator, fired_count in (
        (">", sum(score > threshold_value for score in scores)),
        (">=", sum(score >= threshold_value for score in scores)),
    ):
        browser.fill_field("[name=operator]", operator)
        assert (
            browser.get_texts("td.tried")[0]
            == f"{25 * (fired_count + 1)}% {RUN_COUNT // 4 * (fired_count + 1)} of {RUN_COUNT}"
        )
    browser.fill_field("[name=threshold]", "1/0")
    assert browser.get_texts("td.tried") == [] and browser.find_element("output").text


def test_figures_show_counts_and_unknown_reasons(browser, gallery):
    browser.open(gallery)
    assert "inadmissible with 12 checkers, as it needs exactly 3" in browser.get_texts(".load")[1]
    assert browser.get_texts("[data-filter^='state=waiting']") == ["7"]
    assert re.findall(r"\d+", " ".join(browser.get_texts("#pending h2, #pending .held"))) == ["8", "7", "1"]
    assert re.findall(r"\d+", browser.get_texts("#op-1 .held")[0]) == ["3", "1", "2"]


@pytest.mark.parametrize("width", [360, 600, 850, 1400])
def test_no_element_overflows_at_any_width(browser, gallery, width):
    browser.open(gallery, width=width)
    browser.expand_details()
    overflowing_elements = browser.run("""
        const edge = document.documentElement.clientWidth;
        return [...document.querySelectorAll('th, td, td > span, p, input, select')]
            .filter(e => e.getBoundingClientRect().right > edge
                || e.scrollWidth > e.clientWidth + 1 && e.clientWidth)
            .map(e => e.outerHTML.slice(0, 200))
    """)
    assert overflowing_elements == [] and browser.run("return document.documentElement.scrollWidth") <= width
    browser.open(gallery, "#run=twelve-judges", width)
    assert len(browser.get_texts(".heat td")) == 24
    assert "made-up-judge-11" in browser.find_element(".heat td:last-child").get_dom_attribute("data-label")
    assert (
        browser.run(
            "return getComputedStyle(arguments[0], '::before').content", browser.find_element(".heat td")
        )
        != "none"
    )


def extract_printed_text(browser):
    with pdfplumber.open(browser.print_pdf()) as pdf:
        sizes = [char["size"] for page in pdf.pages for char in page.chars if char["text"].strip()]
        return min(sizes), "\n".join(page.extract_text() for page in pdf.pages)


def test_pdf_of_one_run_is_legible_and_complete(browser, gallery):
    browser.open(gallery, "#run=twelve-judges")
    min_font_size, text = extract_printed_text(browser)
    assert min_font_size >= 7.4 and "Pending reviews" not in text
    assert "The goods arrived on the day that the note gives" in text.splitlines()
    browser.open(gallery, "#run=waiting")
    assert "These are the last words." in " ".join(extract_printed_text(browser)[1].split())


def test_pdf_of_full_report_is_legible(browser, gallery):
    browser.open(gallery)
    browser.click_element("#open")
    min_font_size, text = extract_printed_text(browser)
    assert min_font_size >= 7.4 and text.count("A Track is a run's record") == 20


@pytest.mark.parametrize(("is_dark", "width"), [(False, 1200), (True, 360)])
def test_axe_finds_no_serious_violation(engine, gallery, is_dark, width):
    with Browser(engine, dark=is_dark) as browser:
        browser.open(gallery, width=width)
        assert browser.run("return matchMedia('(prefers-color-scheme: dark)').matches") == is_dark
        browser.fill_field("[name=threshold]", "0.3")
        browser.expand_details()
        assert browser.find_accessibility_violations() == []
        browser.run("document.querySelector('[name=threshold]').outerHTML = '<input>'")
        assert [violation[1] for violation in browser.find_accessibility_violations("form.try")] == ["label"]
