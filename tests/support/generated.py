"""The files that are made from the source. `make generate` writes them, and a test keeps them current."""

import json
import textwrap
import typing

from llama_watchdog.config.settings import Server, Settings, Target
from llama_watchdog.engine.facts import FACTS
from llama_watchdog.engine.rules.loader import load_rules
from llama_watchdog.model.catalogue import SIGNALS
from llama_watchdog.pipeline.checklist import by_heading
from tests.support.needs import ROOT

CONFIG_HEADER = """\
## llama-watchdog's configuration. Every key is optional; remove the single # before those that you want.
## Save it as ~/.config/llama-watchdog/config.yaml or /etc/llama-watchdog/config.yaml.
## Relative paths start from this file's folder. Check it with `watchdogctl config check`.
"""

SIGNALS_HEADER = """\
# Signals

`watchdogctl signals` prints the same list. A signal that cannot be read is unknown, never zero.
`request.*` has a point for each finished request and `event.*` one for each event; the rest are sampled.
"""

FACTS_HEADER = """\
## Facts

A [fact](writing-rules.md#facts) is worked out from other signals when a rule reads it.
It is not stored, and is no metric.
"""

RULES_HEADER = """\
# The checklist

The shipped rules. `watchdogctl explain RULE` adds each one's condition and fix, and
[Writing rules](writing-rules.md) shows how to override its params. `info` findings are shown and not sent.
"""


def _yaml(value):
    return json.dumps(value).replace('"', "")


def _keys(model, indent=""):
    for position, (name, field) in enumerate(model.model_fields.items()):
        yield from [] if indent else [""]
        yield from (f"##{indent} {line}" for line in textwrap.wrap(field.description, 110))
        item = next(
            (inner for inner in (Server, Target) if inner.__name__ in str(typing.get_args(field.annotation))), None
        )
        lead = f"{indent[:-2]}- " if indent and position == 0 else indent
        yield f"# {lead}{name}:" + ("" if item else f" {_yaml(field.examples[0])}")
        yield from _keys(item, "    ") if item else []


def example_config():
    return CONFIG_HEADER + "\n".join(_keys(Settings)) + "\n"


def signals_page():
    rows = (f"| `{signal.name}` | {signal.unit.symbol} | {signal.summary} |\n" for signal in SIGNALS.values())
    page = f"{SIGNALS_HEADER}\n| Signal | Unit | Meaning |\n|---|---|---|\n{''.join(rows)}"
    page += f"\n{FACTS_HEADER}\n| Fact | Unit | Meaning | From |\n|---|---|---|---|\n"
    for fact in FACTS.values():
        inputs = ", ".join(f"`{name}`" for name in fact.inputs)
        page += f"| `{fact.name}` | {fact.unit.symbol} | {fact.summary} | {inputs} |\n"
    return page


def rules_page():
    page = RULES_HEADER
    for heading, rules in by_heading(load_rules()).items():
        page += f"\n## {heading}\n\n| Rule | Severity | Meaning | Params |\n|---|---|---|---|\n"
        for rule in rules:
            params = ", ".join(f"`{name}: {_yaml(value)}`" for name, value in rule.spec.params.items())
            page += f"| `{rule.id}` | {rule.spec.severity} | {' '.join(rule.spec.description.split())} | {params} |\n"
    return page


FILES = {"etc/config.example.yaml": example_config, "docs/signals.md": signals_page, "docs/rules.md": rules_page}

if __name__ == "__main__":
    for name, make in FILES.items():
        (ROOT / name).write_text(make())
