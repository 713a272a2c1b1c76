"""Real replies of five builds, and replies of other shapes."""

import contextlib
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from llama_watchdog.collect.server.live import LiveSlots
from llama_watchdog.model.evidence import SlotSample
from llama_watchdog.runtimes.llama_server import endpoints
from tests.support import needs

BUILDS = ["b5649", "b6441", "b7700", "b9222", "f5e6915"]


@pytest.fixture(params=BUILDS)
def capture(request):
    folder = needs.shared("data/llama-server") / request.param
    return lambda name: (folder / name).read_bytes()


def test_health(capture):
    assert endpoints.is_ready(200, capture("health-ready.json"))
    assert not endpoints.is_ready(503, capture("health-loading.json"))


def test_props_and_models(capture):
    values = endpoints.parse_props(capture("props.json")).values | endpoints.parse_models(capture("models.json"))
    assert (values["model.name"], values["config.slot_context"], values["model.trained_context"]) == (
        "tiny",
        4096,
        8192,
    )


def test_slots_tell_the_phase_and_keep_no_prompt(capture):
    live, phases = LiveSlots(), []
    for moment in ("fresh", "prefill", "decode", "idle"):
        slots = endpoints.parse_slots(capture(f"slots-{moment}.json"))
        phases.append(live.signals(SlotSample(0, tuple(slots))).get("server.phase"))
        assert "CANARY" not in repr(slots)
    assert phases == [None, "prefill", "decode", None]


def test_metrics(capture):
    during, after = (endpoints.parse_metrics(capture(f"metrics-{moment}.txt")) for moment in ("during", "after"))
    assert (during.processing, during.queued, during.generated_tokens) == (1, 0, 8)
    assert after.processing == 0
    assert after.generated_seconds > during.generated_seconds


@pytest.mark.parametrize("undefined", ["-nan", "-nan(ind)", "inf"])
def test_an_undefined_average_does_not_hide_the_counters(undefined):
    totals = ("prompt_tokens", "prompt_seconds", "tokens_predicted", "tokens_predicted_seconds")
    lines = [
        f"n_busy_slots_per_decode {undefined}",
        *(f"{name}_total 1.5e+06" for name in totals),
        "requests_processing 2",
    ]
    counters = endpoints.parse_metrics("".join(f"llamacpp:{line}\n" for line in lines).encode())
    assert (counters.prompt_tokens, counters.processing) == (1_500_000, 2)


KEYS = [
    "id",
    "is_processing",
    "next_token",
    "n_decoded",
    "default_generation_settings",
    "n_ctx",
    "data",
    "meta",
    "error",
]
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(KEYS), inner, max_size=4),
)


@given(JSON)
def test_any_other_json_is_refused_or_gives_plain_values(data):
    body = json.dumps(data).encode()
    with pytest.raises(endpoints.ForeignReplyError):
        endpoints.parse_metrics(body)
    with contextlib.suppress(endpoints.ForeignReplyError):
        assert all(isinstance(value, float | bool | str) for value in endpoints.parse_props(body).values.values())
    with contextlib.suppress(endpoints.ForeignReplyError):
        assert all(slot.decoded >= 0 for slot in endpoints.parse_slots(body))
