"""Cards by the names that drivers give and people type."""

import pytest

from llama_watchdog.derive.cards import card_called, card_of
from llama_watchdog.model.units import GIB


def gigabytes(name, memory=0, owners=None, **signals):
    values = {"gpu.name": name, "gpu.vram_total": memory * GIB} | {f"gpu.{key}": each for key, each in signals.items()}
    bandwidth = card_of(values, owners or {}).bandwidth
    return bandwidth and bandwidth / 1e9


@pytest.mark.parametrize(
    ("name", "memory", "expected"),
    [
        ("NVIDIA GeForce RTX 4070 Ti SUPER", 0, 672),
        ("NVIDIA GeForce RTX 4070 Laptop GPU", 0, 256),
        ("AMD Radeon RX 7900 XTX (RADV NAVI31)", 0, 960),
        ("AMD Radeon RX 7900 XT/7900 XTX/7900 GRE/7900M", 23.98, 960),
        ("AMD Radeon RX 7900 XT/7900 XTX/7900 GRE/7900M", 0, 576),
        ("Radeon 8060S Graphics (RADV GFX1151)", 0, 256),
        ("Intel(R) Arc(tm) A770 Graphics (DG2)", 0, 560),
        ("Apple M4", 0, 120),
        ("Tesla M4", 0, None),
        ("NVIDIA GeForce GTX 580", 0, None),
        ("NVIDIA GeForce RTX 2070 with Max-Q Design", 0, None),
        ("llvmpipe (LLVM 15.0.6, 256 bits)", 0, None),
    ],
)
def test_a_drivers_name_finds_its_own_card_and_no_relative(name, memory, expected):
    assert gigabytes(name, memory) == expected


def test_the_owner_overrules_the_driver_and_the_driver_the_table():
    name = "NVIDIA GeForce RTX 4070"
    assert gigabytes(name, bandwidth=480e9) == 480
    assert gigabytes(name, owners={"4070": 400e9}, bandwidth=480e9) == 400
    assert gigabytes(f"{name} Ti", owners={"4070": 400e9}) == 504


@pytest.mark.parametrize(
    ("signals", "kind"),
    [
        ({"gpu.name": "NVIDIA GeForce RTX 6090"}, "gddr"),
        ({"gpu.name": "NVIDIA A30", "gpu.memory_bus": 3072}, "hbm"),
        ({"gpu.name": "Quadro P4000"}, "old"),
        ({"gpu.name": "NVIDIA GeForce GTX 980 Ti"}, "old"),
        ({"gpu.name": "NVIDIA A40-8Q"}, "untried"),
        ({"gpu.name": "NVIDIA H200", "gpu.mig": True}, "untried"),
        ({"gpu.name": "AMD Phoenix1", "gpu.unified_memory": True}, "integrated"),
    ],
)
def test_the_kind_of_a_card_that_the_table_does_not_settle(signals, kind):
    assert card_of(signals, {}).kind == kind


@pytest.mark.parametrize(
    ("typed", "name", "memory"),
    [
        ("3090", "NVIDIA GeForce RTX 3090", 24),
        ("rtx 4070 ti", "NVIDIA GeForce RTX 4070 Ti", 12),
        ("RTX4070Ti-Super", "NVIDIA GeForce RTX 4070 Ti SUPER", 16),
        ("4060 ti 8 GB", "NVIDIA GeForce RTX 4060 Ti", 8),
        ("M4 Pro", "Apple M4 Pro", 24),
        ("7900xtx", "AMD Radeon RX 7900 XTX", 24),
        ("v100", "Tesla V100-SXM2-32GB", 32),
    ],
)
def test_a_name_as_people_type_it(typed, name, memory):
    card = card_called(typed, {})
    assert (card.name, card.memory) == (name, memory * GIB)


@pytest.mark.parametrize(("typed", "offered"), [("7900", "7900 GRE, .* 7900 XT, .* 7900 XTX"), ("3091", "RTX 3090")])
def test_an_ambiguous_or_unknown_name_lists_the_nearest(typed, offered):
    with pytest.raises(ValueError, match=offered):
        card_called(typed, {})


def test_the_owners_cards_can_be_named_too():
    owners = {"Heron X1": 300e9, "3090": 900e9, "cpu": 90e9}
    assert (card_called("heron x1", owners).bandwidth, card_called("rtx 3090", owners).bandwidth) == (300e9, 900e9)
