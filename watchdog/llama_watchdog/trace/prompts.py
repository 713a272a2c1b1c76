"""A request's body as the texts that its prompt is made of, whichever API it came by."""

import hashlib
import json
import re
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import Any

from llama_watchdog.model.wording import encodable, printable, shortened

PARTS = ("system", "tools", "history")  # in the usual order of a chat template
_THOUGHTS = re.compile(r"\s*<think>.*?</think>\s*", re.DOTALL)  # templates leave old ones out
_UNRENDERED = ("thinking", "redacted_thinking", "reasoning")
_OF_THE_TEMPLATE = ("think", "thinking", "reasoning", "reasoning_effort", "chat_template_kwargs")
_TOOL_RESULTS = ("tool_result", "function_call_output", "custom_tool_call_output")
_OF_A_CALL = ("id", "call_id", "tool_call_id", "tool_use_id", "name", "arguments", "input", "output", "function")


@dataclass(frozen=True, eq=False)
class Prompt:
    model: str | None
    system: tuple[str, ...] = ()
    tools: tuple[str, ...] = ()
    history: tuple[str, ...] = ()  # all its messages, the newest too
    newest: int = 1  # how many of those are the newest: one, or the results of tools that were called together
    follows_a_tool: bool = False
    is_raw: bool = False  # one text, which the client has put through the template itself
    turns_cache_off: bool = False
    options: str = ""  # a digest of those that a template may print

    def part(self, name: str) -> tuple[str, ...]:
        texts: tuple[str, ...] = getattr(self, name)
        return texts

    @property
    def size(self) -> int:
        return sum(len(text) for name in PARTS for text in self.part(name))


class NoPromptError(Exception):
    """The call only loads or unloads a model."""


def read_prompt(body: bytes | None) -> Prompt | None:
    """None if it cannot be read, or if the server holds a part of it. Raises NoPromptError."""
    try:
        request = json.loads(body or b"")
        if not any(request.get(key) for key in ("messages", "input", "prompt")) and "model" in request:
            raise NoPromptError
        prompt = None if request.get("previous_response_id") or request.get("context") else _prompt(request)
        options = _stand_in("options", [request.get(key) for key in _OF_THE_TEMPLATE])
        return prompt and replace(prompt, turns_cache_off=request.get("cache_prompt") is False, options=options)
    except (ValueError, TypeError, AttributeError, RecursionError):
        return None


def _prompt(request: dict[str, Any]) -> Prompt | None:
    model = shortened(printable(encodable(request["model"])), 200) if type(request.get("model")) is str else None
    given = request.get("system") or request.get("instructions") or []
    system = [_text(block) for block in (given if isinstance(given, list) else [given])]
    tools = tuple(json.dumps(tool, ensure_ascii=False) for tool in request.get("tools") or ())
    messages = request.get("messages") or request.get("input") or request.get("prompt")
    if isinstance(messages, str):
        return Prompt(model, tuple(system), tools, (messages,), is_raw="prompt" in request and not system)
    if not (messages and all(isinstance(message, dict) for message in messages)):
        return None
    leading = list(takewhile(lambda message: message.get("role") in ("system", "developer"), messages))
    system += map(_text, leading)
    chat = [message for message in messages[len(leading) :] if message.get("type") not in _UNRENDERED]
    results = len(list(takewhile(_is_a_result, reversed(chat))))
    return Prompt(model, tuple(system), tools, tuple(map(_text, chat)), max(1, results), results > 0)


def _is_a_result(message: dict[str, Any]) -> bool:
    blocks = message["content"] if isinstance(message.get("content"), list) else []
    kinds = [message.get("type"), *(block.get("type") for block in blocks if isinstance(block, dict))]
    return message.get("role") == "tool" or any(kind in _TOOL_RESULTS for kind in kinds)


def _text(item: Any) -> str:
    """What a template would print of a message or a block. Marks such as cache_control change no token."""
    if isinstance(item, dict) and len(item) == 2 and type(text := item.get("content")) is str and "role" in item:
        return _without_thoughts(text, item)  # most messages, of which there may be thousands
    if isinstance(item, list):
        return "\n".join(filter(None, map(_text, item)))
    if not isinstance(item, dict):
        return "" if item is None else str(item)
    kind = str(item.get("type", ""))
    if kind in _UNRENDERED:
        return ""
    if any(word in kind for word in ("image", "audio", "file", "document")):
        return _stand_in("attachment", {key: value for key, value in item.items() if key != "cache_control"})
    own = _without_thoughts(_text(item.get("text") or item.get("content")), item)
    call = [] if "role" in item or kind == "message" else [item[key] for key in _OF_A_CALL if key in item]
    fields = [each if isinstance(each, str) else json.dumps(each, ensure_ascii=False) for each in call]
    more = [_text(item.get("tool_calls")), *(_stand_in("attachment", each) for each in item.get("images") or ())]
    more += [_stand_in("reasoning", item[key]) for key in ("reasoning_content", "thinking") if item.get(key)]
    return "\n".join(filter(None, [own, *fields, *more]))


def _without_thoughts(text: str, message: dict[str, Any]) -> str:
    thoughts = _THOUGHTS.match(text) if message.get("role") == "assistant" else None
    return text[thoughts.end() :] if thoughts else text


def _stand_in(name: str, content: object) -> str:
    """For what is no text, or text that a template may leave out: a change in it shows, and it counts as little."""
    return f"[{name} {hashlib.blake2s(json.dumps(content).encode(), digest_size=4).hexdigest()}]"
