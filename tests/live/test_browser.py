"""The dashboard in headless Chromium. Every test also fails on a console error, or a request to another origin."""

import shlex
import time

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support import needs
from tests.support.daemon import always
from tests.support.waiting import wait_for
from tests.web.dashboard import Dashboard, frames, record, request, teach

HOSTILE = "<b>x</b><script>alert(1)</script><a href='//x'>y</a>%{x}&amp;"
FLAGS = ["--disable-gpu", "--disable-quic", "--host-resolver-rules=MAP box.test 127.0.0.1"]

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=needs.program("chromium"), args=FLAGS)


@pytest.fixture
def visit(browser, launcher):
    """It asks for `launcher` so that the pages are closed before the programs end."""
    contexts, troubles = [], []

    def open_page(url, fragment="#range=15m", tolerated=(), **options):
        def note(text):
            troubles.extend([] if any(part in text for part in tolerated) else [text])

        contexts.append(browser.new_context(**options))
        page = contexts[-1].new_page()
        page.on("console", lambda message: note(message.text))
        page.on("pageerror", lambda error: note(str(error)))
        page.on("dialog", lambda dialog: note(f"a dialog: {dialog.message}"))
        page.on("request", lambda asked: asked.url.startswith(url) or note(f"a request to {asked.url}"))
        page.goto(url + fragment)
        page.wait_for_selector("#requests > *")
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert troubles == []


@pytest.fixture
def stored(launcher, tmp_path):
    """Two servers and two GPUs: watched half an hour ago, and twice in the last quarter."""
    now, folder, server = time.time(), tmp_path / "state", f"server:{HOSTILE}"
    values = {server: {"model.name": HOSTILE, "server.started": now - 700, "server.vram_spill": 2.0**30}}
    values["server:second"] = {"model.name": "a-long-name-" * 9}
    values |= {"gpu:0": {"gpu.name": HOSTILE, "gpu.power": 200.0}, "gpu:1": {"gpu.name": "P40", "gpu.power": 90.0}}
    spells = frames(now - 1900, now - 1800, values, [request(server, decode_rate=77.0)])
    spells += frames(now - 800, now - 600, values, [request("server:second")])
    record(folder, spells + frames(now - 300, now, values, [request(server, decode_rate=33.0)]))
    teach(folder, HOSTILE, {4000: [50] * 5}, device=HOSTILE)
    return Dashboard(launcher, folder)


def plot(page, panel):
    return page.locator(f"[data-panel={panel}] .plot")


def drawn(page, panel, name):
    values = "(plot, name) => (plot.data ?? []).filter((trace) => trace.name === name).flatMap((trace) => trace.y)"
    return {value for value in plot(page, panel).evaluate(values, name) if value is not None}


def hover_text(page, panel, trace=".trace"):
    point = plot(page, panel).locator(f"{trace} .point").last
    plot(page, panel).scroll_into_view_if_needed()
    box = point.bounding_box()
    page.mouse.move(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
    return wait_for(plot(page, panel).locator(".hoverlayer").text_content, f"a hover label in {panel}", 15)


def pasted(page):
    page.evaluate("document.body.append(document.createElement('textarea'))")
    page.locator("textarea").press("ControlOrMeta+v")
    return page.locator("textarea").input_value()


def test_a_real_fault_appears_by_itself_with_a_command_that_mends_it(
    visit, launcher, isolated, start_server, start_daemon
):
    daemon = start_daemon()
    page = visit(Dashboard(launcher, daemon.state_dir).url)
    expect(page.locator("h1")).to_have_text("No llama-server is running")
    page.get_by_text("The first token is late").click()
    check = page.locator("[data-rule=small-batch] .badge")
    expect(check).to_have_text("cannot tell")

    server = start_server("-b", "8", "-ub", "8", "--alias", HOSTILE)
    expect(page.locator("#machine")).to_contain_text(HOSTILE)
    expect(check).to_have_text("fail")
    expect(check).to_be_visible()
    page.locator(".alert", has_text="small steps").get_by_role("button", name="Copy").click()
    expect(page.locator("#toast")).to_have_text("Copied")
    command = shlex.split(pasted(page))
    assert command == daemon.wait_finding("small-batch")["command"]

    server.program.stop()
    server.launch(launcher, command)
    expect(check).to_have_text("pass")
    with server.working():
        daemon.wait_server(state="busy")
    daemon.wait_for(lambda status: status["servers"][0]["last_request"], "the request")
    daemon.stop()  # which saves the history
    expect(page.locator("h1")).to_have_text("Nothing is being watched")
    expect(page.locator("#requests tbody")).to_contain_text(HOSTILE)
    expect(plot(page, "marks").locator(".trace")).not_to_have_count(0)
    expect(page.locator("#timeline")).to_contain_text("No GPU was read")


def test_copying_works_on_plain_http_behind_a_token(visit, launcher, start_daemon):
    daemon = start_daemon(rules=[always("mine", title=HOSTILE.replace("{x}", ""))])
    dashboard = Dashboard(
        launcher, daemon.state_dir, "--allow-host", "box.test", env={"LLAMA_WATCHDOG_WEB_TOKEN": "pw"}
    )
    url = dashboard.url.replace("127.0.0.1", "box.test")
    page = visit(url, http_credentials={"username": "", "password": "pw"}, tolerated=["ERR_CONNECTION"])
    assert page.evaluate("navigator.clipboard") is None

    page.locator(".alert", has_text="<b>x</b>").get_by_role("button", name="Copy").click()
    expect(page.locator("#toast")).to_have_text("Copied")
    assert pasted(page) == "watchdogctl explain mine"
    assert "<b>x</b><script>" in hover_text(page, "marks")

    dashboard.stop()
    expect(page.locator("h1")).to_have_text("This page has lost its connection")


def test_ranges_gaps_and_zoom(visit, stored):
    page = visit(stored.url, timezone_id="Asia/Kolkata")
    assert drawn(page, "decode", "request.decode_rate") == {33, 40}
    assert drawn(page, "vram", "server.vram_spill") == {1}
    assert plot(page, "power").locator(".js-line").count() == 4  # two GPUs, each on both sides of the gap

    page.get_by_role("button", name="P40").click()
    assert drawn(page, "power", "gpu.power") == {200}

    page.get_by_role("button", name="1h").click()
    wait_for(lambda: drawn(page, "decode", "request.decode_rate") == {33, 40, 77}, "the older request")
    box = plot(page, "decode").locator(".nsewdrag").bounding_box()
    page.mouse.move(box["x"] + 0.4 * box["width"], box["y"] + 30)
    page.mouse.down()
    page.mouse.move(box["x"] + 0.6 * box["width"], box["y"] + 30, steps=4)
    page.mouse.up()
    wait_for(lambda: drawn(page, "decode", "request.decode_rate") == {77}, "the zoom")
    assert (
        len({str(plot(page, panel).evaluate("(plot) => plot.layout.xaxis.range")) for panel in ("decode", "power")})
        == 1
    )

    page.get_by_role("button", name="90d").click()
    expect(page.locator("#requests tbody tr")).to_have_count(3)


def test_a_name_stays_text_everywhere(visit, stored):
    page = visit(stored.url)
    for part in ("#subjects", "#model", "#requests"):
        expect(page.locator(part)).to_contain_text(HOSTILE)
    for panel in ("marks", "power", "decode-by-depth"):
        assert HOSTILE in hover_text(page, panel)
    assert HOSTILE in hover_text(page, "decode-by-depth", ".trace:first-child")
    assert page.locator("body b, body script, body a").count() == 0

    page.locator("#model").select_option("a-long-name-" * 9)
    expect(page.locator("#depth")).to_contain_text("No baseline yet")


def test_a_dark_phone(visit, stored):
    page = visit(
        stored.url, color_scheme="dark", viewport={"width": 360, "height": 740}, is_mobile=True, has_touch=True
    )
    assert page.evaluate("document.documentElement.scrollWidth") == 360

    def is_dark(node):
        colour = node.evaluate("(node) => getComputedStyle(node).backgroundColor")
        return sum(map(int, colour.removeprefix("rgb(").rstrip(")").split(","))) < 150

    parts = [page.locator("body"), plot(page, "power").locator(".main-svg").first]
    assert all(map(is_dark, parts))
    page.emulate_media(color_scheme="light")
    wait_for(lambda: not any(map(is_dark, parts)), "the light theme")


def test_a_first_visit_says_what_is_missing(visit, launcher, tmp_path):
    page = visit(Dashboard(launcher, tmp_path).url, fragment="", tolerated=["503"])
    expect(page.locator("#verdict")).to_contain_text("Start it with llama-watchdog")
    expect(page.locator("#timeline")).to_contain_text("no history yet")

    record(tmp_path, [])
    expect(page.locator("#timeline")).to_contain_text("Nothing was recorded in this range")
