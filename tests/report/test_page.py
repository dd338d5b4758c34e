"""The report, in a real browser."""

import json
import os
import shutil

import pytest
from playwright.sync_api import sync_playwright

import supersonic
from tests.conftest import ROOT
from tests.support import cli_here

HOSTILE = "<img src=x onerror=alert(1)> & #1?"
QUIET = ["--disable-quic", "--disable-background-networking", "--disable-component-update", "--disable-sync"]


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        assert not os.environ.get("CI"), "CI must be able to run this"
        pytest.skip("needs chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET)


def opened(browser, run, width):
    page, requests = browser.new_page(viewport={"width": width, "height": 800}, offline=True), []
    page.on("request", lambda request: requests.append(request.url))
    page.goto((run / "report.html").as_uri())
    assert requests == [page.url]
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert page.locator("table:not(:has(> caption)), th:empty, dl:not(h4 + dl)").count() == 0, "a heading is missing"
    return page


def test_a_deploy_reports_its_gains_and_keeps_names_and_messages_as_text(browser, tmp_path):
    source, run = tmp_path / "src", tmp_path / "run"
    source.mkdir()
    shutil.copy(ROOT / "tests/tasks/llvm/programs/tally.c", source / f"{HOSTILE}.c")
    (source / "broken.c").write_text('#error "</pre><script>alert(2)</script>"\n')
    result = supersonic.deploy("llvm", source, out=run, evals=4, progress=False)
    (done,) = (each for each in result.programs if not each.error)

    opened(browser, run, 1280)
    page = opened(browser, run, 360)
    assert page.locator("script, img").count() == 0
    assert "<script>alert(2)</script>" in page.inner_text("body")
    cells = page.locator("#gains td").all_inner_texts()
    assert (cells[0], cells[1], cells[3]) == (f"{HOSTILE}.c", f"{done.ratio:.3f}", "unchecked")
    assert page.locator("svg .lead").bounding_box()["height"] > 50
    assert done.changes
    assert page.inner_text("#program-1 pre").split() == list(done.changes)
    assert "recipe.json | sh" in page.inner_text("body")
    page.click("#program-1 a[href$='recipe.json']")
    assert json.loads(page.inner_text("pre"))["commands"]


@pytest.mark.parametrize("stored", sorted((ROOT / "tests/storage/formats").iterdir()), ids=lambda each: each.name)
def test_a_stored_run_reports_its_search_and_tuning(browser, tmp_path, stored):
    run = shutil.copytree(stored / "run", tmp_path / "run")
    assert json.loads(cli_here("report", run, "--json").stdout) == {"report": str(run / "report.html")}
    page, board = opened(browser, run, 360), json.loads((run / "search.json").read_text())
    assert page.locator("#leaderboard td.name").all_inner_texts() == [
        *(" ".join(each["policy"].values()) for each in board["standings"]),
        *(each["method"] for each in board.get("controls", ())),
    ]
    assert page.locator("#effects td.name").all_inner_texts() == [each["name"] for each in board["effects"]]
    tuned = [each for each in supersonic.status(run)["trials"] if each["stage"] == "tune"]
    assert page.locator("#tuning td.name").count() == len(tuned) > 0


def test_a_folder_without_a_run_gets_no_report(tmp_path):
    done = cli_here("report", tmp_path)
    assert (done.returncode, list(tmp_path.iterdir())) == (2, [])
    assert "holds no run" in done.stderr
