"""Makes a call into figures: its times, the sizes of its parts, and what it read again. None of its text is left."""

import math
from collections import defaultdict
from dataclasses import dataclass
from http import HTTPStatus

from llama_watchdog.model.evidence import Relayed
from llama_watchdog.model.sources import Source
from llama_watchdog.requests.figures import Figures
from llama_watchdog.trace import tokens
from llama_watchdog.trace.call import Call
from llama_watchdog.trace.changes import Change
from llama_watchdog.trace.chats import Chats, Match, Turn
from llama_watchdog.trace.cuts import Cut, cut_of
from llama_watchdog.trace.prompts import Prompt, read_prompt
from llama_watchdog.trace.replies import Reply, is_from_llama_server, read_reply
from llama_watchdog.trace.reuse import Text, add_reuse, reading_time
from llama_watchdog.trace.target import Target
from llama_watchdog.trace.timing import span_of, timed
from llama_watchdog.trace.tokens import Sizes, Tokenizer

_TO_SCALE_BY = 200  # tokens; a shorter prompt may be mostly its template's own text
_ASTRAY = 1.33  # true counts that miss the server's by this factor have left something out, such as an image
_LOADED = 1.0  # seconds; after a load that long, nothing is cached
_MAY_HAVE_LOADED, _SLOWER_LOAD = 0.35, 3  # seconds, and times the quickest: a model that is loaded takes some too
_UNLOADED_AFTER = 240.0  # seconds without a request, at the earliest


@dataclass(frozen=True)
class Layout:
    """What a prompt was made of."""

    sizes: Sizes
    is_counted: bool  # or else its sizes are good only as shares of each other
    read: float  # the tokens that were not cached, as far as can be told
    left_out: float  # tokens that the server dropped
    change: Change | None
    family: int
    has_grown: bool  # it is a later turn of a chat
    follows_a_tool: bool
    turns_cache_off: bool
    was_unloaded: bool  # probably, since its chat's last turn


@dataclass(frozen=True)
class Traced:
    relayed: Relayed
    layout: Layout | None  # None if its body could not be read
    may_have_loaded: bool  # and no figure tells


class Reader:
    def __init__(self, target: Target) -> None:
        self._target, self._chats, self._tokenizer = target, Chats(), Tokenizer(target.url, target.verify)
        self._is_local, self._quickest_load = target.is_local, math.inf
        self._least_rates: dict[str | None, float] = defaultdict(float)  # of reading, by model
        self._last: Relayed | None = None  # that the server worked on
        self._counts_hits = False

    def read(self, call: Call, others: list[Call], client: str | None) -> Traced:
        """`others` are the calls of about the same time. Raises NoPromptError."""
        keys, (body, events) = call.key_headers, call.drain()
        prompt, is_llama_server = read_prompt(body), is_from_llama_server(call)
        reply = read_reply(call, events, self._counts_hits or is_llama_server)
        self._counts_hits = self._counts_hits or bool(reply.cached)
        others = [each for each in others if each.status in (None, HTTPStatus.OK) and not each.is_broken]
        figures = timed(call, reply, list(map(span_of, others)))
        figures.offer("client", client, Source.RELAY)
        model, layout = prompt.model if prompt else None, None
        if prompt:
            layout = self._laid_out(call, prompt, reply, figures, others, keys if is_llama_server else None)
        may_have_loaded = not (is_llama_server or reply.prefill_time) and self._was_unloaded(call, prompt, reply)
        relayed = Relayed(self._target.url, self._is_local, model, call.start, call.end, figures.signals())
        self._last = self._last if figures["outcome"].value == "failed" else relayed
        self._quickest_load = min(self._quickest_load, reply.load_time or math.inf)
        return Traced(relayed, layout, may_have_loaded)

    def _was_unloaded(self, call: Call, prompt: Prompt | None, reply: Reply) -> bool:
        """Without the server's word, a long pause or a request to another model may have unloaded this one."""
        if reply.load_time is not None:
            usual = self._quickest_load if self._quickest_load < _MAY_HAVE_LOADED else 0.0
            return reply.load_time > max(_MAY_HAVE_LOADED, _SLOWER_LOAD * usual)
        if (last := self._last) is None:
            return True
        is_another = last.model != (prompt.model if prompt else None) and not is_from_llama_server(call)
        return is_another or call.start > last.end + _UNLOADED_AFTER

    def close(self) -> None:
        self._tokenizer.close()

    def _laid_out(
        self,
        call: Call,
        prompt: Prompt,
        reply: Reply,
        figures: Figures,
        others: list[Call],
        keys: dict[bytes, bytes] | None,
    ) -> Layout:
        """With `keys`, the server has a tokenizer to ask."""
        match, was_read = self._chats.match(prompt), "first_token_time" in figures or reply.length is not None
        change, scale = (match.change, match.last.scale) if match else (None, None)
        counted = self._tokenizer.sizes(prompt, change, keys) if was_read and keys is not None else None
        sizes, before = counted or tokens.sizes_of(prompt, change)
        turn = Turn(prompt, self._chats.family_of(match), call.end, sum(sizes), reply.length, scale)
        turn.left_out, was_cut = (
            Cut() if counted else cut_of(turn, match, lambda: self._target.context_of(prompt.model))
        )
        sizes, factor = _fitted(sizes, turn, bool(counted))
        if turn.length and not (counted or turn.left_out) and turn.guess >= _TO_SCALE_BY:
            turn.scale = factor
        is_counted, text = bool(counted or turn.scale or turn.length), None
        if match:
            text = _text(turn, match, sizes, before * factor)
            served_at = call.first_token or call.end
            is_between = any(each.end > match.last.end and each.start < served_at for each in others)
            text = text._replace(is_counted=is_counted, was_cut=was_cut, was_interrupted=is_between)
            text = text._replace(was_unloaded=self._was_unloaded(call, prompt, reply))
        reused = self._add_reuse(figures, text, turn, sizes) if was_read else 0.0
        if was_read:
            self._chats.keep(turn, match)
        if prompt.is_raw and text:
            sizes = sizes._replace(history=text.known, newest=max(0.0, sizes.newest - text.known))
        is_later = match is not None and match.continues and (prompt.is_raw or len(prompt.history) > 2)
        return Layout(
            sizes=sizes,
            is_counted=is_counted,
            read=(reply.length or sum(sizes)) - reused,
            left_out=turn.left_out,
            change=change,
            family=turn.family,
            has_grown=was_read and is_later,
            follows_a_tool=prompt.follows_a_tool,
            turns_cache_off=prompt.turns_cache_off,
            was_unloaded=text is not None and text.was_unloaded,
        )

    def _add_reuse(self, figures: Figures, text: Text | None, turn: Turn, sizes: Sizes) -> float:
        """Text that was surely read shows a speed which the server reaches. The first prompt may be cached already."""
        model, is_first, reused = turn.prompt.model, self._last is None, figures.number("cached_tokens") or 0.0
        if text:
            reused = add_reuse(figures, text, self._least_rates[model])
        elif not is_first:
            figures.offer("repeat_time", 0.0, Source.RELAY)
        read = text.length - max(reused, text.matched) if text else sizes.newest * (not is_first)
        read = (turn.length or 0) if (figures.number("load_time") or 0) > _LOADED else read
        if seconds := reading_time(figures):
            self._least_rates[model] = max(self._least_rates[model], read / seconds)
        return reused


def _fitted(sizes: Sizes, turn: Turn, is_exact: bool) -> tuple[Sizes, float]:
    """The sizes brought to the server's count, and the factor that did it."""
    if not turn.length:
        factor = 1.0 if is_exact else turn.scale or 1.0
    elif is_exact:
        sizes = tokens.with_rendered_tools(sizes, turn.length)
        factor = turn.length / max(1.0, sum(sizes))
        factor = factor if 1 / _ASTRAY < factor < _ASTRAY else 1.0
    else:
        factor = (turn.length + turn.left_out) / max(1.0, turn.guess)
    return sizes.scaled(factor), factor


def _text(turn: Turn, match: Match, sizes: Sizes, before: float) -> Text:
    """`before` are the tokens before the change, in its part."""
    length, known = turn.length or sum(sizes), tokens.in_tokens(match.shared, turn.prompt, sizes)
    head, last = tokens.tokens_before("history", sizes), match.last
    if turn.left_out:
        return Text(length, head * (head < length), known - turn.left_out, match.change, is_full=True)
    if match.change:
        return Text(length, tokens.tokens_before(match.change.part, sizes) + before, known, match.change)
    if match.continues and last.length:
        return Text(length, min(length, last.length), min(length, last.length), None, is_placed=True)
    return Text(length, known, known, None)
