"""YAML as plain data that remembers where each value stood.

It is built from the parser's events, so no tag can construct an object and the limits apply while reading.
Every scalar stays text: the schema decides what `012`, `off` or `22:00` means.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, events
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.reader import ReaderError

from llama_watchdog.model.wording import shortened
from llama_watchdog.userfiles.encoding import read_text
from llama_watchdog.userfiles.problems import BadInputError, Place

MAX_DEPTH = 20
MAX_VALUES = 100_000  # counted with every alias expanded

KeyPath = tuple[str | int, ...]


@dataclass
class _Node:
    index: int  # where it starts in the text
    value: "str | list[_Node] | dict[str, _Node] | None"
    style: str | None = None
    keys: dict[str, int] = field(default_factory=dict)  # where a mapping's keys start
    size: int = 1
    height: int = 0

    def plain(self) -> Any:
        if isinstance(self.value, list):
            return [item.plain() for item in self.value]
        if isinstance(self.value, dict):
            return {key: item.plain() for key, item in self.value.items()}
        return self.value

    def child(self, step: str | int) -> "_Node | None":
        if isinstance(self.value, dict):
            return self.value.get(str(step))
        if isinstance(self.value, list):
            return self.value[step] if isinstance(step, int) and step < len(self.value) else None
        return None


class Document:
    def __init__(self, name: str, text: str) -> None:
        self.name = name
        # Text pasted from a web page is indented with no-break spaces.
        self._text = text.replace("\u00a0", " ")
        self._root = _Builder(self, self._text).build()
        self.data: Any = self._root.plain()

    @classmethod
    def read(cls, path: Path) -> "Document":
        return cls(str(path), read_text(path))

    def place(self, path: KeyPath = (), offset: int | None = None) -> Place:
        """Where a value stands, or the character at `offset` within it."""
        node = self._find(path)
        return self.place_at(node.index if offset is None else self._index_within(node, offset))

    def key_place(self, path: KeyPath) -> Place:
        parent = self._find(path[:-1])
        return self.place_at(parent.keys.get(str(path[-1]), parent.index))

    def place_at(self, index: int) -> Place:
        return Place(self.name, self._text.count("\n", 0, index) + 1, index - self._text.rfind("\n", 0, index))

    def _find(self, path: KeyPath) -> _Node:
        # A step that leads nowhere is skipped: the schema lets one value stand for a list or a mapping.
        node = self._root
        for step in path:
            node = node.child(step) or node
        return node

    def _index_within(self, node: _Node, offset: int) -> int:
        # Folding changes only white space, so the place is found by counting the other characters.
        if not isinstance(node.value, str):
            return node.index
        start = node.index + (node.style in ("'", '"'))
        if node.style in ("|", ">"):
            start = self._text.find("\n", start)
        remaining = len("".join(node.value[:offset].split()))
        if offset >= len(node.value.rstrip()):
            remaining -= 1
        for match in re.compile(r"\S").finditer(self._text, start):
            if remaining <= 0:
                return match.start()
            remaining -= 1
        return node.index


class _Builder:
    def __init__(self, document: Document, text: str) -> None:
        self._document = document
        self._text = text
        self._events: Iterator[Any] = iter(YAML(typ="safe", pure=True).parse(text))
        self._anchors: dict[str, _Node] = {}

    def build(self) -> _Node:
        root = _Node(0, None)
        try:
            for event in self._events:
                if isinstance(event, events.DocumentStartEvent):
                    node = self._node(next(self._events), 0)
                    if root.value is not None and node.value is not None:
                        raise self._error(node.index, "a file holds one YAML document; remove the '---' above")
                    root = root if node.value is None else node
        except MarkedYAMLError as error:
            raise self._syntax_error(error) from None
        except ReaderError as error:
            raise self._error(error.position, "this control character is not allowed in YAML") from None
        except (YAMLError, AssertionError, ValueError, OverflowError):
            # The parser raises these for a %YAML version or an escape that it does not know.
            raise self._error(0, "this is not valid YAML") from None
        return root

    def _node(self, event: Any, depth: int) -> _Node:
        index = event.start_mark.index
        if isinstance(event, events.AliasEvent):
            if event.anchor not in self._anchors:
                raise self._error(index, "this alias has no finished anchor above it; quote text that starts with '*'")
            node = self._anchors[event.anchor]
        elif event.tag not in (None, "tag:yaml.org,2002:str"):
            raise self._error(index, "YAML tags are not allowed; quote text that starts with '!'")
        elif isinstance(event, events.ScalarEvent):
            is_null = not event.style and event.value in ("", "~", "null", "Null", "NULL")
            # The parser marks the folds of a `>` block with a bell character.
            node = _Node(index, None if is_null else event.value.replace("\a", ""), event.style)
        elif depth >= MAX_DEPTH:
            node = _Node(index, None, height=1)
        else:
            node = self._collection(event, depth)
        if depth + node.height > MAX_DEPTH:
            raise self._error(index, f"nested more than {MAX_DEPTH} levels deep")
        if event.anchor:
            self._anchors[event.anchor] = node
        return node

    def _collection(self, start: Any, depth: int) -> _Node:
        node = _Node(start.start_mark.index, None, height=1)
        children = []
        while not isinstance(event := next(self._events), events.CollectionEndEvent):
            child = self._node(event, depth + 1)
            children.append(child)
            node.size += child.size
            node.height = max(node.height, child.height + 1)
            if node.size > MAX_VALUES:
                raise self._error(event.start_mark.index, f"more than {MAX_VALUES:,} values, with aliases expanded")
        if isinstance(start, events.SequenceStartEvent):
            node.value = children
        else:
            self._fill_mapping(node, children)
        return node

    def _fill_mapping(self, node: _Node, children: list[_Node]) -> None:
        own: dict[str, _Node] = {}
        for key, value in zip(children[::2], children[1::2], strict=True):
            if not isinstance(key.value, str):
                raise self._error(key.index, "a key must be a plain name; quote text that starts with '{'")
            if key.value in own:
                first = self._document.place_at(node.keys[key.value]).line
                raise self._error(key.index, f"the key '{shortened(key.value)}' is given twice, first on line {first}")
            own[key.value], node.keys[key.value] = value, key.index
        if merged := own.pop("<<", None):
            for parent in merged.value if isinstance(merged.value, list) else [merged]:
                if not isinstance(parent.value, dict):
                    raise self._error(parent.index, "'<<' merges only mappings")
                own, node.keys = parent.value | own, parent.keys | node.keys
        node.value = own

    def _syntax_error(self, error: MarkedYAMLError) -> BadInputError:
        # The line itself is never shown, as it may hold a token.
        index = (error.problem_mark or error.context_mark).index
        line = self._text[self._text.rfind("\n", 0, index) + 1 :].partition("\n")[0]
        hint = ""
        if "\t" in line:
            hint = "; use spaces, not tabs"
        elif "escape" in str(error.problem):
            hint = "; put text with backslashes in single quotes"
        elif re.search(r"[:-] +[{%@`]|: .*: ", line):
            hint = "; put the text in quotes if it starts with '{' or contains ': '"
        elif "block" in str(error.context) or "mapping values" in str(error.problem):
            hint = "; check the indentation"
        return self._error(index, f"not valid YAML: {error.problem}{hint}")

    def _error(self, index: int, message: str) -> BadInputError:
        return BadInputError.at(self._document.place_at(index), message)
