"""A front's log, which holds the lines of all its models."""

from llama_watchdog.collect.logs.authors import Writer, author_of
from llama_watchdog.collect.logs.follower import Entry
from llama_watchdog.collect.logs.origin import configured_origin
from llama_watchdog.runtimes.interface import Role

LOG = configured_origin("/var/log/front.log")
FRONT = Writer("server:front", LOG, 0, 11434, role=Role.FRONT)
CHAT, CODER = (Writer(f"server:{port}", LOG, 0, port, role=Role.RUNNER) for port in (4001, 4002))
EMBEDDER = Writer("server:embedder", LOG, 0, 4003, role=Role.RUNNER, only_embeds=True)


def request(duration=1.0, kind="completion", outcome="finished", **more):
    return {
        f"request.{key}": value
        for key, value in ({"duration": duration, "kind": kind, "outcome": outcome} | more).items()
    }


def author(values, *writers, port=4002, busy=()):
    return author_of(Entry("", 1, port, values, {}), [FRONT, *writers], (), busy)


def test_a_request_goes_to_the_one_model_that_could_have_served_it():
    assert author(request(), CHAT, CODER, busy=[CHAT]) == CHAT
    assert author(request(), CHAT, CODER, busy=[CHAT, CODER]) is None
    assert author(request(kind="embedding"), CHAT, EMBEDDER, busy=[CHAT, EMBEDDER]) == EMBEDDER


def test_a_load_goes_by_its_port_and_never_to_another_model():
    assert author({"event.load": 3.0}, CHAT, CODER) == CODER
    assert author({"event.load": 3.0}, CHAT) is None
