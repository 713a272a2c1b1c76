"""The dashboard in headless Chromium. Every test also fails on a console error, or a request to another origin."""

import os
import re
import shlex
import sys
import time
from contextlib import closing
from dataclasses import replace

import pytest
from playwright.sync_api import expect, sync_playwright

from llama_watchdog.engine.alerts.alert import Alert, State
from llama_watchdog.engine.rules.rule import Finding
from llama_watchdog.model.points import Variant
from llama_watchdog.store.alerts import save_alerts
from llama_watchdog.store.database import Database
from tests.support import needs, nvml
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
        page.wait_for_selector("#account > *, #range-note > *")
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
    record(folder, spells + frames(now - 300, now, values, [request(server, decode_rate=33.0, server_label=HOSTILE)]))
    teach(folder, HOSTILE, {4000: [50] * 5}, device=HOSTILE)
    dashboard = Dashboard(launcher, folder)
    dashboard.now = now
    return dashboard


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


def readings(page, panel, share=0.999):
    """What each panel says while this one is pointed at, that far along the time axis."""
    plot(page, panel).scroll_into_view_if_needed()
    box = plot(page, panel).locator(".nsewdrag").bounding_box()
    page.mouse.move(box["x"] + share * box["width"], box["y"] + box["height"] / 2)
    return page.locator("#panels .reading").evaluate_all(
        "(nodes) => Object.fromEntries(nodes.map((node) => [node.closest('.panel').dataset.panel, node.textContent]))"
    )


def share_at(page, time):
    ends = "(plot) => plot.layout.xaxis.range.map((end) => new Date(end.replace(' ', 'T')) / 1000)"
    since, until = plot(page, "decode").evaluate(ends)
    return (time - since) / (until - since)


def click_dot(page, panel, trace):
    point = plot(page, panel).locator(f"{trace} .point").last
    point.scroll_into_view_if_needed()
    box = point.bounding_box()
    page.mouse.move(x := box["x"] + box["width"] / 2, y := box["y"] + box["height"] / 2)
    expect(page.locator(f"[data-panel={panel}].opens")).to_be_visible()
    page.mouse.click(x, y)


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
    page.locator(".alert", has_text="small steps").get_by_role("button", name="Copy").first.click()
    expect(page.locator("#toast")).to_have_text("Copied")
    command = shlex.split(pasted(page))
    assert command == daemon.wait_finding("small-batch")["command"]
    shown = page.locator(".alert", has_text="small steps").locator(".command code").first
    assert shlex.split(shown.inner_text()) == command
    expect(shown.locator(".word", has_text="-ub 512")).to_have_css("display", "inline-block")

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
    expect(page.locator("#ended")).to_contain_text("-b went from 8 to 2048")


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
    wait_for(
        lambda: "<b>x</b><script>" in str([readings(page, "marks", 1 - at / 500) for at in range(1, 20)]), "its title"
    )

    dashboard.stop()
    expect(page.locator("h1")).to_have_text("This page has lost its connection")


def test_ranges_gaps_and_zoom(visit, stored):
    page = visit(stored.url, timezone_id="Asia/Kolkata")
    assert drawn(page, "decode", "request.decode_rate") == {33, 40}
    assert drawn(page, "vram", "server.vram_spill") == {1}
    assert plot(page, "power").locator(".js-line").count() == 4  # two GPUs, each on both sides of the gap

    page.get_by_role("button", name="P40").click()
    wait_for(lambda: drawn(page, "power", "gpu.power") == {200}, "the card to go")

    page.get_by_role("button", name="1h").click()
    wait_for(lambda: drawn(page, "decode", "request.decode_rate") == {33, 40, 77}, "the older request")
    plot(page, "decode").scroll_into_view_if_needed()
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
    assert HOSTILE in readings(page, "marks", share_at(page, stored.now - 700))["marks"]
    assert HOSTILE in hover_text(page, "decode-by-depth")
    assert HOSTILE in hover_text(page, "decode-by-depth", ".trace:first-child")
    assert page.locator("body b, body script, body a:not([href^='#'])").count() == 0

    page.locator("#model").select_option("a-long-name-" * 9)
    expect(page.locator("#depth")).to_contain_text("No baseline yet")


def test_a_dark_phone(visit, stored):
    page = visit(
        stored.url, color_scheme="dark", viewport={"width": 360, "height": 740}, is_mobile=True, has_touch=True
    )
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    expect(page.locator("#requests td[data-label=Server]").first).to_be_visible()
    assert page.locator("#requests").evaluate("(node) => node.scrollWidth <= node.clientWidth")
    plot(page, "power").tap(position={"x": 280, "y": 40})
    expect(page.locator("[data-panel=power] .reading")).to_contain_text("draw 200")
    assert plot(page, "power").locator(".hoverlayer").text_content() == ""

    def is_dark(node):
        colour = node.evaluate("(node) => getComputedStyle(node).backgroundColor")
        return sum(map(int, colour.removeprefix("rgb(").rstrip(")").split(","))) < 150

    parts = [page.locator("body"), plot(page, "power").locator(".main-svg").first]
    assert all(map(is_dark, parts))
    page.emulate_media(color_scheme="light")
    wait_for(lambda: not any(map(is_dark, parts)), "the light theme")


def test_a_first_visit_says_what_is_missing(visit, launcher, tmp_path):
    page = visit(Dashboard(launcher, tmp_path).url, fragment="", tolerated=["503"])
    expect(page.locator("#verdict")).to_contain_text(f"Start it with llama-watchdog --state-dir {tmp_path}")
    expect(page.locator("#range-note")).to_contain_text("no history yet")

    record(tmp_path, [])
    expect(page.locator("#timeline")).to_contain_text("Nothing was recorded in this range")


def test_every_choice_outlasts_a_reload_and_back_undoes_it(visit, stored):
    page = visit(stored.url)

    def view():
        chips = "(nodes) => nodes.map((it) => [it.ariaPressed, it.firstChild.style.background])"
        return page.locator("#subjects button").evaluate_all(chips), page.locator("#model").input_value()

    page.get_by_role("button", name="P40").click()
    page.locator("#model").select_option("a-long-name-" * 9)
    page.get_by_role("button", name="1h").click()
    expect(page.locator("#requests tbody tr")).to_have_count(3)
    before = view()
    page.reload()
    wait_for(lambda: view() == before, "the same view")
    assert drawn(page, "power", "gpu.power") == {200}

    for _ in range(3):
        page.go_back()
    wait_for(lambda: drawn(page, "power", "gpu.power") == {200, 90}, "the card to come back")
    expect(page.locator("#model")).to_have_value(HOSTILE)


def test_a_hidden_server_leaves_every_section_and_no_panel_says_that_nothing_was_seen(visit, stored):
    page = visit(stored.url)
    page.locator("#subjects [value='server:second']").click()
    expect(page.locator("#requests tbody tr")).to_have_count(1)
    expect(page.locator("#model option")).to_have_count(1)
    assert drawn(page, "decode", "request.decode_rate") == {33}

    page.locator("#subjects [value^='server:<']").click()
    for part in ("[data-panel=decode]", "#depth", "#account"):
        expect(page.locator(part)).to_contain_text("hidden")
    expect(page.locator("#requests")).to_have_text("No request of a server that is shown ended in this range.")

    page = visit(stored.url, "#range=soon", tolerated=["400"])
    expect(page.locator("#range-note")).to_contain_text("range: ")
    assert "No re" not in page.locator("main").inner_text()


@pytest.fixture
def changed(launcher, tmp_path):
    """45 requests, of which the last 20 ran on a faster build, under five alerts. Then the daemon died."""
    now, folder, spells = int(time.time()), tmp_path / "state", []
    for number in range(45):
        rate, build = (20.0, "b1") if number < 25 else (40.0, "b2")
        times = {"duration": 90.0 if number == 7 else 6.0, "expected_decode_rate": 50.0}
        point = replace(request(decode_rate=rate, **times), variant=Variant(build, None, ()))
        values = {"server:main": {"model.name": "qwen"}, "gpu:0": {"gpu.power": 360.0}}
        spells += frames(now - 850 + 10 * number, now - 840 + 10 * number, values, [point])
    record(folder, [replace(frame, elapsed=2) for frame in spells])
    rules = ("gpu-thermal-throttle", "a", "b", "c", "d")
    findings = (Finding(rule, "warning", "host", f"Alert {rule}", [], []) for rule in rules)
    with closing(Database(folder)) as database, database.transaction() as connection:
        save_alerts(connection, [Alert(finding, now - 840, State.FIRING) for finding in findings], now)
    dashboard = Dashboard(launcher, folder)
    dashboard.now = now
    return dashboard


def test_the_table_sorts_and_pages_and_a_click_opens_why_at_an_address(visit, changed):
    page = visit(changed.url)
    page.get_by_role("link", name="Next").click()
    page.get_by_role("link", name="Next").click()
    expect(page.locator("#requests tbody tr")).to_have_count(5)
    page.get_by_role("link", name="Longest").click()
    expect(page.locator("#requests td[data-label=Took]").first).to_have_text("90 s")
    page.locator("#requests td[data-label=Took]").first.click()
    expect(page.locator("#why h2").first).to_contain_text("Request 8, to qwen")

    shared = visit(changed.url, page.url.removeprefix(changed.url))
    expect(shared.locator("#why")).to_contain_text("generating 5 s")
    shared.keyboard.press("Escape")
    expect(shared).not_to_have_url(re.compile("request="))
    click_dot(shared, "decode", ".trace:last-child")
    expect(shared.locator("#why h2").first).to_contain_text("Request 45,")
    shared.get_by_role("button", name="Close").click()
    click_dot(shared, "decode-by-depth", ".trace:first-child")
    expect(shared.locator("#why")).to_contain_text("at 20 tok/s")


def test_estimates_failures_and_a_swapped_model_are_told_truly(visit, launcher, tmp_path):
    now, times = time.time(), {"duration": 9.0, "queue_time": 4.0, "cache_swap_time": 1.0, "first_token_time": 6.5}
    guessed = request(**times, estimated="decode_rate queue_time", server_label="heron")
    failure = {"outcome": "failed", "failure": "its prompt was too long", "server_label": "egret", "after_gap": True}
    failed = request(**failure, duration=0.1, decode_rate=None, generated_tokens=None)
    values = {"server:main": {"model.name": "egret", "server.label": "egret"}}
    record(tmp_path, frames(now - 60, now, values, [failed, replace(guessed, time=now - 4, model="heron")]))
    page = visit(Dashboard(launcher, tmp_path).url)
    servers = page.locator("#requests td[data-label=Server]")
    expect(servers).to_have_text(["egret, failed: its prompt was too long", "heron"])
    expect(page.locator("#subjects")).to_have_text("heron / egret")
    expect(page.locator("#account-total")).to_have_text("Requests took at least 9.1 s")
    expect(page.locator("#account")).to_contain_text("saving and fetching chats at least 1 s")
    assert "requests about 40" in readings(page, "decode", share_at(page, now - 4))["decode"]
    servers.last.click()
    expect(page.locator("#why")).to_contain_text("waiting for other requests about 4 s")


def test_a_change_the_account_and_the_reason_for_no_baseline(visit, changed):
    page = visit(changed.url)
    assert [drawn(page, "decode-by-depth", name) for name in ("before", "requests", "expected")] == [{20}, {40}, {50}]
    expect(page.locator("#depth")).to_contain_text("the build went from b1 to b2")
    expect(page.locator("#depth")).to_contain_text("It learns nothing while gpu-thermal-throttle stands")
    expect(page.locator("#comparison td[data-label=Decode]").last).to_have_text("40 tok/s +100%")
    expect(page.locator("#account-total")).to_have_text("Requests took 5.9 min")
    expect(page.locator("#account")).to_contain_text("The GPU drew 44.")
    bars = plot(page, "account").evaluate("(plot) => plot.data.flatMap((trace) => trace.y)")
    assert sum(bars) == pytest.approx(44 * 6 + 90, abs=0.1)


def test_alerts_have_a_lane_each_one_shade_and_end_with_the_last_reading(visit, changed):
    page = visit(changed.url)
    marks = plot(page, "marks").evaluate("(plot) => plot.data[0]")
    assert set(marks["y"]) == {1, 2, 3, 4, 5, None}
    ends = page.evaluate("(all) => all.filter(Boolean).map((it) => new Date(it.replace(' ', 'T')) / 1000)", marks["x"])
    assert max(ends) == pytest.approx(changed.now - 400, abs=6)
    assert plot(page, "power").evaluate("(plot) => plot.layout.shapes.length") == 1
    expect(page.locator("#updated")).to_contain_text(time.strftime("%H:%M:%S", time.localtime(changed.now - 402)))

    read = readings(page, "decode", share_at(page, changed.now - 600))
    assert ("Alert d" in read["marks"], "draw 360" in read["power"]) == (True, True)


@pytest.mark.slow
def test_a_hot_twin_that_slows_a_real_server_is_named_priced_and_cured(
    visit, launcher, isolated, start_server, start_daemon, driver, slow_model
):
    """The stand-in card takes no cycles from the server, so programs on the same core do that for it."""
    one_core = [needs.program("taskset"), "-c", min(os.sched_getaffinity(0))]
    server = start_server("--metrics", model=slow_model, under=one_core)
    driver.add_card()
    driver.add_card(processes=f"{server.program.inner_pid} {nvml.GIB}")
    quick = [{"id": "gpu-thermal-throttle", "for": "1s", "clear_for": "1s"}]
    off = ("cpu-contention", "below-expected", "gpu-underused", "partial-offload", "cpu-build-slow")
    daemon = start_daemon(env=driver.env, rules=quick + [{"id": rule, "enabled": False} for rule in off])
    page = visit((dashboard := Dashboard(launcher, daemon.state_dir)).url)
    tokens = round(server.complete(tokens=32)["predicted_per_second"])
    with server.working(tokens=tokens):
        daemon.wait_for(lambda status: (status["servers"][0]["speed"] or {}).get("usual"), "a baseline", 90)
        driver.set(1, **nvml.HOT)
        brakes = [launcher.start([*one_core, sys.executable, "-c", "while True: pass"]) for _ in range(3)]
        alert = page.locator(".alert", has_text="Stand-in RTX #1")
        expect(alert.locator(".cost")).to_contain_text("times as fast")
        expect(page.locator("#speeds .fill.warning")).to_be_visible(timeout=60_000)
        tile = page.locator("#machine article", has_text="Stand-in RTX #1")
        expect(tile).to_contain_text("slowed by heat")
        expect(tile).to_contain_text("1,500 of 3,105 MHz")
        alert.get_by_role("button", name="Copy").first.click()
        expect(page.locator("#toast")).to_have_text("Copied")
        assert pasted(page) == "sudo nvidia-smi -i 1 -pl 256"
        assert "`" not in alert.inner_text()
        assert "It has cost" in daemon.ctl("top", "--once").stdout
        metrics = dashboard.http.get("/metrics").text
        for name in ("alert_time_lost_seconds", "alert_speedup_ratio"):
            assert f"llama_watchdog_{name}{{" in metrics
        for brake in brakes:
            brake.kill()
        driver.set(1, **{key: nvml.HEALTHY[key] for key in nvml.HOT})
        expect(page.locator("#ended")).to_contain_text("Stand-in RTX #1", timeout=60_000)
    assert page.locator("#subjects [value^=gpu]").all_inner_texts() == ["Stand-in RTX #0", "Stand-in RTX #1"]


def test_the_password_dialog_asks_again_after_a_wrong_token(browser, launcher, start_daemon):
    daemon = start_daemon()
    dashboard = Dashboard(launcher, daemon.state_dir, env={"LLAMA_WATCHDOG_WEB_TOKEN": "pw"})
    with closing(browser.new_context()) as context:
        page, typed = context.new_page(), ["pw", "wrong"]
        session = context.new_cdp_session(page)

        def type_in(dialog):
            answer = {"response": "ProvideCredentials", "username": "", "password": typed.pop() if typed else "pw"}
            session.send("Fetch.continueWithAuth", {"requestId": dialog["requestId"], "authChallengeResponse": answer})

        session.on(
            "Fetch.requestPaused", lambda it: session.send("Fetch.continueRequest", {"requestId": it["requestId"]})
        )
        session.on("Fetch.authRequired", type_in)
        session.send("Fetch.enable", {"handleAuthRequests": True, "patterns": [{"urlPattern": dashboard.url}]})
        page.goto(dashboard.url)
        for text in (
            page.locator("#verdict").filter(has_text="No llama-server").inner_text(),
            daemon.ctl("status").stdout,
        ):
            assert f"Discovery is off, and none is listed. In {daemon.config}" in text
    assert typed == []
