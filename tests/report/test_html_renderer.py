import json
import os
import shutil
from xml.etree import ElementTree

import pytest
import soundfile
from synthetic_data import write_corpus

import babblekit as bk

SPECIAL_PHONE_LABELS = {
    "IY": "a<script>alert(1)</script>",
    "AA": "=SUM(A1)",
    "UW": "$x^{$",
    "AE": "@U",
    "S": "ッ",
    "M": "a\x07b",
}
CHROMIUM_FLAGS = (
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
)
MOBILE_WIDTH_PIXELS = 390


@pytest.fixture(scope="module")
def browser():
    from selenium import webdriver

    chromium_path = shutil.which("chromium")
    driver_path = shutil.which("chromedriver")
    if not chromium_path or not driver_path:
        pytest.skip("needs chromium and chromedriver on the PATH")
    options = webdriver.ChromeOptions()
    options.binary_location = chromium_path
    for flag in CHROMIUM_FLAGS:
        options.add_argument(flag)
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        options.add_argument("--no-sandbox")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(driver_path)) as driver:
        yield driver


@pytest.fixture(scope="module")
def special_character_run(tmp_path_factory, fast_settings):
    """The directory of a run whose speakers and phones have names that are special in HTML, CSV or mathtext."""
    directory = tmp_path_factory.mktemp("special_characters")
    corpus = write_corpus(directory / "corpus", {"$y^{$ & co": 1, "=1+1": 1.1}, rename=SPECIAL_PHONE_LABELS)
    result = bk.studies.phones(corpus, train_speaker="$y^{$ & co", **fast_settings)
    return bk.runs.save(result, directory / "run").parent


def open_report(browser, report_path):
    """Load a report, and assert that it requests no other resource and logs no error."""
    report_url = report_path.as_uri()
    browser.get("about:blank")
    browser.get_log("performance")  # discards earlier events
    browser.get(report_url)
    events = [json.loads(entry["message"])["message"] for entry in browser.get_log("performance")]
    requests = [event["params"]["request"] for event in events if event["method"] == "Network.requestWillBeSent"]
    assert {request["url"] for request in requests if not request["url"].startswith("data:")} == {report_url}
    assert browser.get_log("browser") == []


@pytest.mark.browser
@pytest.mark.slow
@pytest.mark.parametrize("run_fixture", ["phones_run_directory", "special_character_run"])
def test_report_loads_without_errors_or_network_requests(browser, run_fixture, request):
    open_report(browser, request.getfixturevalue(run_fixture) / "report.html")

    image_widths = browser.execute_script("return [...document.images].map(image => image.naturalWidth)")
    assert len(image_widths) > 10
    assert all(image_widths)
    assert browser.execute_script("return document.scripts.length") == 0
    assert browser.find_element("css selector", "main h2").text == "Findings"


@pytest.mark.slow
def test_report_escapes_labels_in_the_page_the_figures_and_the_tables(special_character_run):
    page = (special_character_run / "report.html").read_text(encoding="utf-8")
    figure = ElementTree.parse(special_character_run / "figures/confusions_same_speaker.svg")
    table = (special_character_run / "tables/confusions.csv").read_text(encoding="utf-8")

    assert "&lt;script&gt;" in page
    assert {"=SUM(A1)", "$x^{$", "@U", "ッ"} <= {element.text for element in figure.iter()}
    assert ",'=SUM(A1)," in table
    assert ",'=1+1," in table
    assert ",@U," in table
    assert ",=" not in table


@pytest.mark.browser
@pytest.mark.slow
def test_report_animates_the_tract_with_the_audio(browser, demo_corpus, tmp_path):
    audio_path = shutil.copy(demo_corpus / "man/sentence_01.flac", tmp_path / "&lt;'$x^{$.flac")
    open_report(browser, bk.runs.save(bk.studies.imitate(audio_path), tmp_path / "run"))
    assert browser.find_element("css selector", "#section-1 h2").text == "&lt;'$x^{$"
    airway = browser.find_element("css selector", ".airway")
    initial_points = airway.get_attribute("points")

    duration = browser.execute_async_script(
        "const audio = document.querySelector('[data-tract] audio');"
        "audio.addEventListener('seeked', () => arguments[0](audio.duration)); audio.currentTime = 0.6;"
    )

    assert duration == pytest.approx(soundfile.info(audio_path).duration, abs=0.02)
    assert initial_points
    assert airway.get_attribute("points") != initial_points
    assert browser.get_log("browser") == []


@pytest.mark.browser
@pytest.mark.slow
def test_report_fits_a_figure_to_a_mobile_screen_until_it_is_tapped(browser, phones_run_directory):
    screen = {"width": MOBILE_WIDTH_PIXELS, "height": 800, "deviceScaleFactor": 1, "mobile": False}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
    try:
        open_report(browser, phones_run_directory / "report.html")
        image = browser.find_element("css selector", "figure img")
        assert image.size["width"] < MOBILE_WIDTH_PIXELS

        image.click()

        assert image.size["width"] > 2 * MOBILE_WIDTH_PIXELS
        assert browser.execute_script("return document.body.scrollWidth") <= MOBILE_WIDTH_PIXELS
    finally:
        browser.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})
