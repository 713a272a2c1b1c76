"""A small agent on the real SDKs, which finds its server through their own variables.

    agent.py API FAULT [TURNS] [SENTENCES]

It prints a line of JSON for each request, with what the server told it.
"""

import json
import random
import sys
import threading
import time
import uuid

MODEL = "m"
WORDS = [
    "the",
    "file",
    "test",
    "reads",
    "each",
    "line",
    "and",
    "then",
    "writes",
    "what",
    "it",
    "has",
    "found",
    "to",
    "a",
    "short",
    "report",
    "for",
    "its",
    "owner",
]


def prose(seed, sentences):
    chance = random.Random(seed)
    return " ".join(" ".join(chance.choices(WORDS, k=9)).capitalize() + "." for _ in range(sentences))


def tool(name):
    return {"name": name, "description": prose(name, 3), "parameters": {"type": "object", "properties": {}}}


def by_chat(system, messages, tools, stream=True, usage=True):
    import openai

    more = {"tools": [{"type": "function", "function": each} for each in tools]} if tools else {}
    more |= {"stream_options": {"include_usage": True}} if stream and usage else {}
    messages = [{"role": "system", "content": system}, *messages]
    create = openai.OpenAI(api_key="sk-secret-key").chat.completions.create
    reply = create(model=MODEL, messages=messages, max_tokens=8, stream=stream, **more)
    last = [*reply][-1] if stream else reply
    return {"length": last.usage and last.usage.prompt_tokens, "timings": getattr(last, "timings", None)}


def by_responses(system, messages, tools):
    import openai

    create = openai.OpenAI(api_key="sk-secret-key").responses.create
    kinds = {"user": "input_text", "assistant": "output_text"}
    items = [
        {"type": "message", "role": role, "content": [{"type": kinds[role], "text": text}]}
        for role, text in map(dict.values, messages)
    ]
    events = [*create(model=MODEL, instructions=system, input=items, max_output_tokens=8, stream=True)]
    return {"length": events[-1].response.usage.input_tokens}


def by_messages(system, messages, tools):
    import anthropic

    # As Claude Code does, it moves its mark to the newest message.
    marked = [{"type": "text", "text": messages[-1]["content"], "cache_control": {"type": "ephemeral"}}]
    messages = [*messages[:-1], {"role": "user", "content": marked}]
    client = anthropic.Anthropic(api_key="sk-secret-key")
    with client.messages.stream(model=MODEL, system=system, messages=messages, max_tokens=8) as stream:
        usage = stream.get_final_message().usage
    return {"length": usage.input_tokens + (usage.cache_read_input_tokens or 0)}


def by_ollama(system, messages, tools):
    import ollama

    messages = [{"role": "system", "content": system}, *messages]
    last = [*ollama.chat(MODEL, messages, stream=True, options={"num_predict": 8})][-1]
    return {"length": last.prompt_eval_count, "prefill_time": last.prompt_eval_duration / 1e9}


APIS = {
    "chat": by_chat,
    "whole": lambda *request: by_chat(*request, stream=False),
    "uncounted": lambda *request: by_chat(*request, usage=False),
    "responses": by_responses,
    "messages": by_messages,
    "ollama": by_ollama,
}


def ask(api, system, messages, tools=()):
    began = time.monotonic()
    told = APIS[api](system, messages, tools)
    print(json.dumps(told | {"took": time.monotonic() - began}), flush=True)


def main(api, fault, turns="3", sentences="20"):
    instructions, messages = prose(0, int(sentences)), []
    for turn in range(int(turns)):
        header = {"clock": f"It is 2027-01-04 10:{turn:02}:17.", "id": f"Run {uuid.UUID(int=7**40 * (turn + 3))}."}
        system = f"You are a zebrafish. {header.get(fault, '')}\n{instructions}"
        tools = [tool(name) for name in ("read", "write", "grep")][:: -1 if turn % 2 else 1] * (fault == "tools")
        messages.append({"role": "user", "content": prose(turn + 1, 8 if fault in ("grows", "window") else 1)})
        title = (api, f"Name this chat. {prose(99, 4)}", [{"role": "user", "content": prose(50 + turn, 4)}])
        side = threading.Thread(target=ask, args=title)
        if fault in ("titles", "crowds"):
            side.start()
            side.join(None if fault == "titles" else 0.1)
        time.sleep(2 * (fault == "dawdles"))
        ask(api, system, messages[-3:] if fault == "window" else messages, tools)
        messages.append({"role": "assistant", "content": prose(100 + turn, 1)})
        if side.is_alive():
            side.join()


if __name__ == "__main__":
    main(*sys.argv[1:])
