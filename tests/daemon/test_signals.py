import signal
import threading

from llama_watchdog.daemon.main import CaughtSignals


def test_a_wait_ends_even_if_its_time_is_up_before_it_begins():
    assert {CaughtSignals().wait(1e-8) for _ in range(1000)} == {None}


def test_each_signal_is_given_once_whether_it_comes_before_a_wait_or_during_one():
    caught = CaughtSignals()
    caught.handle(signal.SIGINT, None)
    caught.handle(signal.SIGTERM, None)
    assert [caught.wait(3600), caught.wait(3600), caught.wait(0)] == [signal.SIGINT, signal.SIGTERM, None]
    threading.Timer(0.01, caught.handle, (signal.SIGINT, None)).start()
    assert caught.wait(3600) == signal.SIGINT
