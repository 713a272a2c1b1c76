"""Everything that the daemon reads from files, loaded and checked together."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from llama_watchdog.config.load import Config, load_config, read_api_keys
from llama_watchdog.config.settings import Server
from llama_watchdog.engine.rules.loader import load_rules
from llama_watchdog.engine.rules.rule import Rule
from llama_watchdog.notify.targets import Recipient, read_recipients
from llama_watchdog.pipeline.checklist import checklist


@dataclass(frozen=True)
class Setup:
    config: Config
    servers: list[Server]
    rules: list[Rule]  # the enabled ones
    recipients: list[Recipient]


def load_setup(file: Path | None, flags: Mapping[str, object]) -> Setup:
    """Raises BadInputError, so that a reload takes all of it or none."""
    config = load_config(file, flags)
    rules = checklist(load_rules(config.settings.rule_paths))
    return Setup(config, read_api_keys(config), rules, read_recipients(config))
