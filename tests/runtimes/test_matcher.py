import random

from llama_watchdog.runtimes.log import matcher


def test_the_prompt_caches_addresses_are_no_new_shapes_to_search_for(monkeypatch):
    searched, classify = [], matcher._classify
    monkeypatch.setattr(matcher, "_classify", lambda key, rows: searched.append(key) or classify(key, rows))
    chance = random.Random(1)
    listing = "srv        update:    - prompt 0x{:012x}:     601 tokens, checkpoints:  0,     1.181 MiB"
    lines = [listing.format(chance.getrandbits(48)).encode() for _ in range(200)]

    found = matcher.Matcher().match([*lines, b"srv  update_slots: all slots are idle"])
    assert [(line.number, line.kind) for line in found] == [(201, "idle")]
    assert len(searched) == 1
