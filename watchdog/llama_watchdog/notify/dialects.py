"""Keeps text from being taken for markup or a mention by a chat service."""

import re

# Services that render Markdown in what apprise sends them as plain text.
_RENDER_MARKDOWN = ("Discord", "Guilded", "Mattermost", "RocketChat", "Rocket.Chat", "Zulip", "Revolt")

_MENTION = re.compile(r"(?<=@)(?=everyone|here|channel|all|room)|(?<=<)(?=[@!#])", re.IGNORECASE)
_ANY_MENTION = re.compile(r"(?<!\w)@(?=[\w*])")
_MARKDOWN = re.compile(r"[\\*`~|\[<]|(?<![^\W_])_|_(?![^\W_])|^[#>]")
_ZERO_WIDTH = "\u200b"


def as_text(line: str, service: str, is_sent_plain: bool) -> str:
    line = _MENTION.sub(_ZERO_WIDTH, line)
    if not (is_sent_plain and service in _RENDER_MARKDOWN):
        return line
    if line.startswith("  ") and not line.startswith("  (") and "`" not in line:
        return f"  `{line.strip()}`"  # a command, which must survive being copied
    return markdown_text(line)


def markdown_text(line: str) -> str:
    return _MARKDOWN.sub(r"\\\g<0>", _ANY_MENTION.sub(f"@{_ZERO_WIDTH}", line))
