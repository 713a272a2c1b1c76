"""What the daemon groups, holds back and leaves unsaid."""

import json
import time

from tests.support import nvml
from tests.support.daemon import always, never
from tests.support.waiting import wait_for


def test_alerts_that_start_together_are_one_message(start_daemon, webhook):
    start_daemon(rules=[always("a"), always("b", **{"for": "100ms"})], notify=webhook.target)
    wait_for(lambda: webhook.messages)
    assert (webhook.titles, "2. Alert b." in webhook.text) == (["Alert a. (and 1 more problem)"], True)


def test_quiet_hours_hold_back_all_but_critical_alerts(start_daemon, webhook):
    hour = time.localtime().tm_hour
    rules = [always("mild"), always("grave", severity="critical")]
    daemon = start_daemon(rules=rules, notify=webhook.target, quiet_hours=f"{hour}:00-{(hour + 2) % 24}:00")
    wait_for(lambda: webhook.messages)
    assert daemon.wait_ticks(8)[-1]["delivery"][0]["waiting"] == 1

    daemon.configure(quiet_hours=None)
    daemon.reload()
    wait_for(lambda: len(webhook.messages) == 2)
    assert webhook.titles == ["Alert grave.", "Alert mild."]


def test_a_reminder_comes_unless_it_is_turned_off(start_daemon, webhook):
    daemon = start_daemon(rules=[always("a")], notify=webhook.target, remind_every="never")
    daemon.wait_ticks(15)
    assert daemon.query("SELECT count(*) FROM outbox") == [(1,)]
    daemon.configure(remind_every="2s")
    daemon.reload()
    wait_for(lambda: "Still: Alert a." in webhook.titles)


def test_a_silence_holds_until_it_is_removed_or_over(start_daemon, webhook):
    daemon = start_daemon(rules=[never("a"), never("b")], notify=webhook.target)
    assert daemon.ctl("silence", "a", "--forever").returncode == 0
    daemon.stop()
    assert daemon.ctl("silence", "b", "--for", "2h").returncode == 0
    daemon.set_rules(always("a"), always("b"))
    daemon.start()

    assert [finding["silenced"] for finding in daemon.wait_ticks(5)[-1]["findings"]] == [True, True]
    assert (daemon.ctl("status").returncode, daemon.query("SELECT * FROM outbox")) == (0, [])
    assert [silence["rule"] for silence in json.loads(daemon.ctl("silence", "--json").stdout)] == ["a", "b"]

    daemon.ctl("silence", "remove", "a")
    wait_for(lambda: webhook.titles == ["Alert a."])
    daemon.ctl("silence", "b", "--for", "1s")
    wait_for(lambda: webhook.titles == ["Alert a.", "Alert b."])


def test_a_silence_may_be_for_one_gpu(start_daemon, webhook, driver):
    driver.add_card(name="First")
    driver.add_card(name="Second")
    rule = always("hot", when="gpu.temperature > 80C", title="{gpu.name} is hot")
    daemon = start_daemon(rules=[rule], notify=webhook.target, env=driver.env)
    daemon.wait_for(lambda status: len(status["gpus"]) == 2)
    for arguments, cause in [
        (["hto", "--forever"], "did you mean 'hot'"),
        (["hot"], "--for 2h or --forever"),
        (["hot", "--forever", "--gpu", "7"], "unknown GPU"),
        (["small-batch", "--forever", "--gpu", "0"], "for each server"),
    ]:
        result = daemon.ctl("silence", *arguments)
        assert (result.returncode, cause in result.stderr) == (2, True)

    assert "on gpu:GPU-0 for good" in daemon.ctl("silence", "hot", "--gpu", "0", "--forever").stdout
    for card in (0, 1):
        driver.set(card, **nvml.HOT)
    daemon.wait_for(lambda status: len(status["findings"]) == 2 and status["delivery"][0]["last_sent"])
    assert webhook.titles == ["Second is hot"]
