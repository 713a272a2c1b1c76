"""Prompts and replies of each API, and what changes between two prompts."""

import gzip
import json
import random
import uuid

import pytest
from hypothesis import given
from hypothesis import strategies as st

from llama_watchdog.config.settings import Server
from llama_watchdog.trace.call import MOST_BYTES, Call
from llama_watchdog.trace.changes import first_change
from llama_watchdog.trace.chats import Chats, Match, Turn
from llama_watchdog.trace.cuts import cut_of
from llama_watchdog.trace.prompts import NoPromptError, Prompt, read_prompt
from llama_watchdog.trace.reader import Reader
from llama_watchdog.trace.replies import read_reply
from llama_watchdog.trace.target import Target
from tests.support.agent import prose

RULES, (A, B, C, D, E) = prose(0, 30), (prose(seed, 2) for seed in range(1, 6))


def change(old, new):
    found = first_change(*(Prompt("m", **{"history": (A,)} | each) for each in (old, new)))
    return found and (found.part, found.index, found.kind)


@pytest.mark.parametrize(
    ("before", "after", "kind"),
    [
        ("2027-01-04T10:15:07Z", "2027-01-04T10:15:59Z", "time"),
        ("2027-01-04", "2027-01-05", "time"),
        ("9:59 PM", "10:00 PM", "time"),
        ("Mon Jan 04 2027", "Tue Jan 05 2027", "time"),
        ("January 9, 2027", "January 10, 2027", "time"),
        ("04/01/2027", "05/01/2027", "time"),
        ("1799061210.25", "1799061255.5", "time"),
        ("cch=a3f9c;", "cch=bbcde;", "id"),
        ("session ses_8fK2mQ", "session ses_91xTzz", "id"),
        ("12345 tokens", "13999 tokens", "edited"),
        ("utf8_reader.py", "base64_codec.py", "edited"),
        ("12 files", "13 files", "edited"),
        ("be brief", "be thorough", "edited"),
        ("a.py\nb.py", "b.py\na.py", "reordered"),
    ],
)
def test_the_kind_of_a_change_in_the_system_prompt(before, after, kind):
    old, new = ({"system": (B, f"Note: {each} {RULES}")} for each in (before, after))
    assert change(old, new) == ("system", 1, kind)


def test_any_uuid_is_an_id():
    chance = random.Random(1)
    texts = [{"system": (f"Run {uuid.UUID(int=chance.getrandbits(128))}. {RULES}",)} for _ in range(500)]
    assert set(map(change, texts, texts[1:])) == {("system", 0, "id")}


@pytest.mark.parametrize(
    ("part", "old", "new", "found"),
    [
        ("history", (A,), (A, B, C), None),
        ("history", (A, B, C), (A, B, C), None),
        ("history", (A,), (A + B,), None),
        ("history", (A, B, C), (C, D, E), (0, "dropped")),
        ("history", (A, B, C, D), (A, D, E, B + C), (1, "dropped")),
        ("history", (A, B, C, D), ("A summary.", D, E), (0, "dropped")),
        ("history", (A, B, C), (A, "Cleared.", C, D, E), (1, "edited")),
        ("history", (A, "ok", B, "ok", C), (B, "ok", C, "ok", D), (0, "dropped")),
        ("tools", (A, B, C), (A, C, B), (1, "reordered")),
        ("tools", (A, B, C), (A, C), (1, "dropped")),
        ("tools", (A, B), (A, D, B), (1, "other")),
        ("tools", (A, B), (A, B, C), (2, "other")),
    ],
)
def test_whole_items_that_move_or_go(part, old, new, found):
    assert change({part: old}, {part: new}) == (found and (part, *found))


def body(**fields):
    return json.dumps({"model": "m"} | fields).encode()


def test_each_api_gives_the_same_texts():
    chat = [{"role": "user", "content": A}, {"role": "assistant", "content": f"<think>{D}</think>{B}"}]
    marked = {"role": "user", "content": [{"type": "text", "text": C, "cache_control": {"type": "ephemeral"}}]}
    item = {"type": "message", "id": "msg_1", "role": "user", "content": [{"type": "input_text", "text": C}]}
    bodies = [
        body(messages=[{"role": "system", "content": RULES}, *chat, {"role": "user", "content": C}]),
        body(system=[{"type": "text", "text": RULES}], messages=[*chat, marked]),
        body(instructions=RULES, input=[*chat, {"type": "reasoning", "summary": []}, item]),
    ]
    assert {(each.system, each.history) for each in map(read_prompt, bodies)} == {((RULES,), (A, B, C))}


def test_the_results_of_tools_that_were_called_together_are_the_newest():
    results = [{"role": "tool", "tool_call_id": text[:4], "content": text} for text in (B, C)]
    prompt = read_prompt(body(messages=[{"role": "user", "content": A}, {"role": "assistant"}, *results]))
    assert (prompt.newest, prompt.follows_a_tool) == (2, True)


def test_a_call_that_only_loads_a_model_is_no_request():
    with pytest.raises(NoPromptError):
        read_prompt(body(keep_alive=0))


def call_with(request, *events, kind="text/event-stream", start=100.0, wait=1.0, **headers):
    call = Call("/v1/chat/completions", None, {}, start, start + wait + 1, status=200)
    call.headers = {"content-type": kind} | headers
    call.take_body(request, MOST_BYTES)
    text = "".join(f"data: {json.dumps(each)}\r\n\r\n" for each in events).encode()
    for at in range(0, len(text), 7):
        call.take_reply(text[at : at + 7], start + wait)
    return call


TOKEN = {"choices": [{"delta": {"content": "a"}}]}


@pytest.mark.parametrize(
    ("events", "counts"),
    [
        ([{"timings": {"cache_n": 87, "prompt_n": 1, "predicted_n": 4}}], (88, 1, 87, 4)),
        ([{"usage": {"prompt_tokens": 88}, "timings": {"prompt_n": 8, "predicted_n": 4}}], (88, 8, 80, 4)),
        ([{"usage": {"prompt_tokens": 88, "completion_tokens": 4}}], (88, None, None, 4)),
        ([{"prompt_eval_count": 88, "prompt_eval_cached_count": 80, "eval_count": 4}], (88, 8, 80, 4)),
        (
            [{"response": {"usage": {"input_tokens": 88, "input_tokens_details": {"cached_tokens": 0}}}}],
            (88, *[None] * 3),
        ),
        ([{"message": {"usage": {"input_tokens": 1, "cache_read_input_tokens": 87}}}, *[TOKEN] * 9], (88, 1, 87, None)),
        ([{"message": {"usage": {"input_tokens": 99}}}, {"usage": {"input_tokens": 88}}], (88, None, None, None)),
        ([{"usage": {"prompt_tokens": "many", "completion_tokens": -1}}], (None,) * 4),
    ],
)
def test_each_servers_counts(events, counts):
    reply = read_reply(call := call_with(b"", *events), call.drain()[1], counts_hits=False)
    assert (reply.length, reply.read, reply.cached, reply.generated) == counts


@pytest.mark.parametrize(
    "line", ['error: {"message": "exceeds the context"}', 'data: {"response": {"error": "context exceeded"}}']
)
def test_an_error_inside_a_stream_fails_it(line):
    (call := call_with(b"", TOKEN)).take_reply(f"{line}\n\n".encode(), 0)
    assert read_reply(call, call.drain()[1], False).is_too_long


def test_reasoning_that_is_sent_back_and_options_for_it_count_as_text():
    def prompt(reasoning=None, **fields):
        return read_prompt(
            body(
                messages=[
                    {"role": "assistant", "content": A, "reasoning_content": reasoning},
                    {"role": "user", "content": B},
                ],
                **fields,
            )
        )

    assert [first_change(prompt(C), new).part for new in (prompt(), prompt(C, think=True))] == ["history", "system"]


@pytest.mark.parametrize(
    ("guesses", "lengths", "context", "left_out"),
    [
        ((10, 120), (70, 151), 4096, 0),
        ((300, 600), (300, 420), 4096, 0),
        ((3800, 4300), (3800, 3900), 4096, 400),
        ((3800, 4300), (3800, 3900), None, 0),
        ((3800, 4300), (3800, 3750), None, 550),
    ],
)
def test_a_count_that_falls_short_is_a_cut_only_at_the_end_of_the_context(guesses, lengths, context, left_out):
    last, turn = (Turn(Prompt("m"), 0, 0, *sizes) for sizes in zip(guesses, lengths, strict=True))
    assert cut_of(turn, Match(last, None, {}, True), lambda: context).left_out == left_out


def test_a_compressed_reply_is_read():
    call = call_with(b"", kind="application/json", **{"content-encoding": "gzip"})
    call.take_reply(gzip.compress(b'{\n"usage": {"prompt_tokens": 88}}'), 0)
    assert read_reply(call, call.drain()[1], False).length == 88


KEYS = st.sampled_from(["messages", "prompt", "system", "tools", "input", "content", "role", "type", "usage", "text"])
JSON = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers() | st.text(max_size=8) | st.just("\ud800"),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=4),
)
READER = Reader(Target(Server(url="http://127.0.0.1:1")))


@given(JSON, JSON)
def test_any_json_is_a_request_with_a_duration(request, reply):
    traced = READER.read(call_with(json.dumps(request).encode(), TOKEN, reply), [], None)
    assert traced.relayed.values["request.duration"] == 2


def test_a_chat_outlasts_many_single_requests_and_memory_stays_bounded():
    chats = Chats()

    def keep(prompt):
        match = chats.match(prompt)
        chats.keep(Turn(prompt, chats.family_of(match), 0), match)
        return match

    keep(Prompt("m", (RULES,), history=(A,)))
    titles = [keep(Prompt("m", (E * 3,), history=(prose(seed, 3) + "x" * seed * 10_000,))) for seed in (0, *range(50))]
    assert not any(each and each.last.prompt.system == (RULES,) for each in titles)
    match = keep(Prompt("m", (RULES,), history=(A, B, C)))
    assert (match.continues, match.change) == (True, None)
    for letter in "abcdef":
        keep(Prompt("m", history=(letter * 6 * 2**20,)))
    assert sum(each.prompt.size for each in chats._turns) <= 16 * 2**20


@pytest.mark.parametrize(("wait", "pause", "loss"), [(0.4, 40, None), (30, 40, "unused"), (30, 400, None)])
def test_where_no_cached_tokens_are_told_only_a_far_too_long_wait_is_a_lost_cache(wait, pause, loss):
    reader, messages = Reader(Target(Server(url="http://127.0.0.1:1"))), [{"role": "system", "content": RULES * 10}]
    for turn in range(2):
        messages += [{"role": "assistant", "content": B}] * turn + [{"role": "user", "content": A}]
        usage = {"usage": {"prompt_tokens": 3000 + 50 * turn, "completion_tokens": 51}}
        values = reader.read(
            call_with(body(messages=messages), TOKEN, usage, wait=wait, start=1 + pause * turn), [], None
        ).relayed.values
    assert (values.get("request.cache_loss"), values.get("request.cached_tokens")) == (loss, None)


@pytest.mark.parametrize(("title_at", "loss"), [(8.5, "unused"), (15, "displaced")])
def test_only_a_request_after_a_chats_turn_can_push_it_out(title_at, loss):
    reader, title = Reader(Target(Server(url="http://127.0.0.1:1"))), call_with(b"", start=title_at)
    for start, texts in ((10, [RULES]), (20, [RULES, A, B])):
        request = body(messages=[{"role": "user", "content": text} for text in texts])
        timings = {"timings": {"cache_n": 0, "prompt_n": 300 + start}}
        values = reader.read(call_with(request, TOKEN, timings, start=start), [title], None).relayed.values
    assert values["request.cache_loss"] == loss
