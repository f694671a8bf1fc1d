"""The pages, in Chromium."""

import pytest
from playwright.sync_api import sync_playwright

from tests.support.processes import perfward, program
from tests.support.simulated import as_line, shop_windows

HOSTILE = "</title><img src=x onerror=alert(1)> {{ 7*7 }} \"a/b?c&d#\\'"
SETTING = "</svg><script>alert(1)</script>"
FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program("chromium", "chromium"), args=FLAGS)


@pytest.fixture
def page(browser):
    page = browser.new_page(viewport={"width": 1280, "height": 900})
    yield page
    page.close()


@pytest.fixture(scope="module")
def lines():
    hostile = list(shop_windows(HOSTILE, 300, faults=[range(100, 120)], changes=0))
    for window in hostile[290:]:
        window |= {"config": window["config"] | {"cache": SETTING}, "throughput": 1}
    calm, new = shop_windows("calm", 300, changes=0.02), shop_windows("new", 1)
    return [as_line(window) for window in (*calm, *new, *hostile)]


def assert_service_view(page):
    section = page.locator("section", has=page.locator("h2", has_text=HOSTILE))
    assert section.locator("svg.timeline").first.locator("path.incident").count() == 2
    for drawn in ("observed", "band", "change"):
        assert section.locator(f"path.{drawn}").first.bounding_box()["width"] > 5
    newest, older = section.locator("details.incident").all()
    assert "still firing" in newest.inner_text()
    assert newest.locator("tr.differs", has_text="cache").inner_text().split("\t") == ["cache", "local", SETTING]
    assert newest.locator("figure", has_text="cache: an unlisted setting").locator("rect.bar").count() > 0
    older.locator("summary").click()
    assert "lasted 100 min" in older.inner_text()
    assert "The reference is the median of" in older.inner_text()
    assert "pages per week" in section.inner_text()
    assert page.locator("script, img").count() == 0
    assert "nan" not in page.content().lower().split("</style>")[1].replace("maintenance", "")
    page.set_viewport_size({"width": 400, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= 400


def test_the_report_is_one_page_that_loads_nothing(page, bundle, lines, tmp_path):
    (tmp_path / "w.jsonl").write_bytes(b"\n".join(lines))
    assert (
        perfward("replay", "--profiles", bundle, tmp_path / "w.jsonl", "--report", tmp_path / "r.html").returncode == 0
    )
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.goto((tmp_path / "r.html").as_uri())
    assert requests == [(tmp_path / "r.html").as_uri()]
    assert_service_view(page)


def test_the_fleet_is_listed_worst_first_and_links_to_each_service(page, start, bundle, lines, tmp_path):
    daemon = start("--profiles", bundle, "--state", tmp_path).ready()
    page.goto(daemon.url)
    assert "No windows have reached this daemon" in page.inner_text("main")
    daemon.post(lines)
    daemon.kill()
    daemon = start("--profiles", bundle, "--state", tmp_path).ready()  # the pages are part of the stored state
    page.goto(daemon.url)
    assert page.locator("td a").all_inner_texts() == [HOSTILE, "new", "calm"]
    assert "Warming up: 1 of 6" in page.inner_text("table")
    page.fill("input", "ONERROR")
    page.click("button")
    page.click("td a")
    assert_service_view(page)
    assert daemon.metric("perfward_anomaly_firing") == {HOSTILE: 1, "new": 0, "calm": 0}
    assert [daemon.get("/service", name=name).status_code for name in ("new", "none")] == [200, 404]


def test_a_page_from_another_origin_cannot_write(page, start, bundle, lines, tmp_path):
    daemon = start("--profiles", bundle, "--state", tmp_path).ready()
    page.goto(daemon.url.replace("127.0.0.1", "localhost") + "/-/healthy")
    script = "([url, body]) => fetch(url, {method: 'POST', mode: 'no-cors', body})"
    with page.expect_response("**/api/v1/windows") as sent:
        page.evaluate(script, [f"{daemon.url}/api/v1/windows", lines[0].decode()])
    assert sent.value.status == 403
    assert daemon.verdicts() == []
