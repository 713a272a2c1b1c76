# What trace finds in one client's requests.
# Each rule judges the whole trace at its end, and `cost` is what it has taken in all.
rules:
  - &change
    id: trace-clock
    description: >
      A time or a date in the prompt changes, so all text after it is read again. Like the other changes, it counts
      from `long` or `noticeable` up, and is a hint where it takes less than that or `of_the_time`.
    params: {kinds: [time], long: 200 tokens, noticeable: 1s, of_the_time: 10%}
    let:
      all: 5000 requests
      is_its: request.cache_loss == "changed" and request.change_kind in params.kinds
      lost: sum(request.repeat_time where is_its, all)
      part: last(request.change_part where is_its, all)
      place: last(request.change_place where is_its, all)
    while: known(trace.attended)
    when: &matters sum(request.repeated_tokens where is_its, all) >= params.long or lost > params.noticeable
    hint_if: &slight lost > 0 and (lost <= params.noticeable or lost < params.of_the_time * sum(request.duration, all))
    cost: lost
    title: "The {part} has a clock {place}"
    evidence:
      - &each "That cost {avg(request.repeat_time where is_its, all)} of each {avg(request.duration where is_its, all)}."
      - >
        In {count(is_its, all)} of {count(request.duration, all)} requests,
        typically {median(request.repeated_tokens where is_its, all)} after it were read again.
    fix: Take the time out of the {part}, or keep it the same for a whole chat, or move it to the newest message.

  - <<: *change
    id: trace-id
    description: An id in the prompt changes, so all text after it is read again.
    params: {kinds: [id], long: 200 tokens, noticeable: 1s, of_the_time: 10%}
    title: "The {part} has a changing id {place}"
    fix:
      - Take the id out of the {part}, or keep it the same for a whole chat.
      - if: part == "system prompt"
        text: For Claude Code, set CLAUDE_CODE_ATTRIBUTION_HEADER=0.

  - <<: *change
    id: trace-order
    description: The same tools or texts come in another order, so all from the first of them is read again.
    params: {kinds: [reordered], long: 200 tokens, noticeable: 1s, of_the_time: 10%}
    title: "The {part} changes its order {place}"
    fix: Have the client sort the {part}, so that it is the same in each request.

  - <<: *change
    id: trace-edit
    description: The client rewrites text that it has sent, or puts new text before it.
    params: {kinds: [edited, other], long: 200 tokens, noticeable: 1s, of_the_time: 10%}
    title: "The client changes the {part} {place}"
    fix:
      - if: part == "list of tools"
        text: Keep the same tools for a whole chat.
      - unless: part == "list of tools"
        text: Put text that changes, such as files, memories or a map of the repository, after the text that does not.
      - if: request.client == "aider"
        text: Start aider with --cache-prompts, which keeps its map of the repository the same.

  - <<: *change
    id: trace-dropped
    description: The client drops old messages or tools, so all that follows them moves and is read again.
    params: {kinds: [dropped], long: 200 tokens, noticeable: 1s, of_the_time: 10%}
    title: "The client drops a part of the {part} {place}"
    fix:
      - if: part == "history"
        text: Have it drop many messages at once and seldom, or raise its own limit on the history if the context allows.
      - unless: part == "history"
        text: Keep the {part} the same for a whole chat.

  - id: trace-cache-unused
    description: The client sent text that the server had just read, and the server read it again all the same.
    params: {long: 200 tokens, noticeable: 1s, of_the_time: 10%}
    let:
      all: 5000 requests
      is_its: request.cache_loss == "unused"
      lost: sum(request.repeat_time where is_its, all)
      is_off: last(request.cache_off where is_its, all)
    while: known(trace.attended)
    when: *matters
    hint_if: *slight
    cost: lost
    title: "{server.label} reads text again that it has had"
    evidence:
      - unless: is_off
        text: "The client is not the cause: it sent that text unchanged."
      - if: is_off
        text: The text is unchanged, but the client turns the cache off, with cache_prompt.
      - *each
    fix:
      - if: is_off
        text: Have the client leave the cache on.
      - unless: is_off or config.swa_full
        text: For a sliding-window model, keep the whole cache (--swa-full), if memory allows.
      - unless: is_off
        text: For a hybrid model, keep context checkpoints on (--ctx-checkpoints).
      - unless: is_off
        text: If other clients use the server meanwhile, give each a slot (-np).
        raises: slots
      - unless: is_off
        text: Update llama-server, and leave its prompt cache on.

  - id: trace-pushed-out
    description: Another request of the client's, such as one for a title, takes the chat's place in the server's cache.
    params: {long: 200 tokens, noticeable: 1s, of_the_time: 10%}
    let:
      all: 5000 requests
      is_its: request.cache_loss in ["displaced", "too_large"]
      lost: sum(request.repeat_time where is_its, all)
    while: known(trace.attended)
    when: *matters
    hint_if: *slight
    cost: lost
    title: "Other requests push the chat out of the cache of {server.label}"
    evidence:
      - "The chat's own text is not the cause: it only grew."
      - *each
    fix:
      - if: config.cache_ram == 0
        text: Turn the prompt cache back on (--cache-ram 8192), which keeps a chat in RAM meanwhile.
        set: {cache_ram: 8GiB}
      - if: config.cache_ram > 0
        text: "Raise the prompt cache (--cache-ram) above its {config.cache_ram}, if RAM allows: the chat does not stay in it."
      - unless: config.slots > 1
        text: Give each chat a slot (-np), with the context that it needs, if memory allows.
        raises: slots
      - if: count(request.side, all) > 0
        text: &no_sides Turn off the client's side requests, such as titles, or send them to another server.
      - unless: count(request.side, all) > 0
        text: Or have the client finish one chat before it goes on with another.

  - id: trace-unloaded
    description: The model is unloaded between two turns of a chat, so it is loaded anew and the chat is read again.
    params: {long: 200 tokens, noticeable: 1s, of_the_time: 10%}
    let:
      all: 5000 requests
      is_its: request.after_unload unless known(request.cache_loss) or request.repeat_time == 0s
      lost: sum(request.repeat_time where is_its, all) + sum(request.load_time where is_its, all)
    while: known(trace.attended)
    when: *matters
    hint_if: *slight
    cost: lost
    title: "{server.label} is probably unloaded between turns"
    evidence:
      - "The client's text is not the cause."
      - "Loading took up to {max(request.load_time where is_its, all)}."
    fix:
      - Keep the model loaded for longer (OLLAMA_KEEP_ALIVE or the client's keep_alive in Ollama, ttl in llama-swap).
      - If the client also uses a second model, make room for both, or have it use one.

  - id: trace-side-wait
    description: The chat's requests wait behind side requests, such as one for a title.
    params: {noticeable: 0.5s, of_the_time: 10%}
    let:
      all: 5000 requests
      lost: sum(request.queue_time where request.behind_side, all)
    while: known(trace.attended)
    when: lost > params.noticeable
    hint_if: *slight
    cost: lost
    title: The chat waits behind side requests
    evidence: >
      Of its requests, {count(request.behind_side, all)} in {count(not request.side, all)} did.
      The side requests took {sum(request.duration where request.side, all)}.
    fix:
      - *no_sides
      - if: config.slots == 1
        text: Or add a slot (-np), with the context that it needs, if memory allows.
        raises: slots

  - id: trace-context-full
    description: The chat has outgrown the server's context, so messages are dropped, or its prompt is refused.
    let:
      all: 5000 requests
      is_its: request.cache_loss == "context"
      left_out: max(request.left_out_tokens, all)
      is_refused: count(request.failure == "its prompt was longer than the context", all) > 0
    while: known(trace.attended)
    when: count(is_its, all) > 0 or count(request.left_out_tokens, all) > 0 or is_refused
    cost: sum(request.repeat_time where is_its, all)
    title: "The chat does not fit the context of {server.label}"
    evidence:
      - "A request can use {config.slot_context}."
      - "The server dropped up to {left_out}, which the model then never saw."
      - if: count(is_its, all) > 0
        text: "The client's text is not the cause: when old messages are dropped, the rest moves and is read again."
      - if: sum(request.repeat_time where is_its, all) > 0
        text: *each
      - if: is_refused
        text: A prompt was refused for its length.
    fix:
      - text: Raise the context (-c), if memory allows.
        raises: context
      - if: server.launcher == "ollama"
        text: If the client cannot set that, restart Ollama with a larger OLLAMA_CONTEXT_LENGTH.
        raises: context
      - Start a new chat, or send less.

  - id: trace-long-prompt
    description: >
      New text takes over `patience` to read, and what lies beyond that is `of_the_time` or more. It is a hint unless
      one prompt took `long`. The fix is for the largest part.
    params: {patience: 10s, long: 30s, of_the_time: 10%}
    let:
      all: 5000 requests
      reading: request.new_reading_time
      is_its: reading > params.patience
      lost: sum(reading - params.patience where is_its, all)
      system: last(request.system_tokens where is_its, all)
      tools: last(request.tool_tokens where is_its, all)
      messages: last(request.history_tokens + request.newest_tokens where is_its, all)
    while: known(trace.attended)
    when: lost > 0 and lost >= params.of_the_time * sum(request.duration, all)
    hint_if: max(reading, all) < params.long
    cost: lost
    title: "A long prompt takes {max(reading, all)} to read"
    evidence:
      - "It has {system} in its system prompt, {tools} in its tools, and {messages} in its messages."
      - "It is read at {last(request.prefill_rate where is_its, all)}."
      - if: last(request.first where is_its, all)
        text: That time may include the loading of the model.
    fix:
      - if: tools >= system and tools >= messages
        text: Turn off the tools and MCP servers that you do not need.
      - if: system > tools and system >= messages
        text: Shorten the instructions, and the files that the client adds to them, such as AGENTS.md.
      - if: messages > tools and messages > system
        text: Send fewer files and less tool output, or start a new chat.
      - if: not server.gpu_found
        text: Use a GPU, which reads prompts many times faster than a CPU does.
      - "See whether the server reads as fast as it should: `watchdogctl probe`."

  - id: trace-client-time
    description: >
      More time passes in the client than in the server. Where somebody may have been typing, it is a hint unless that
      holds for the time of the client's tools alone.
    params: {noticeable: 5s}
    let:
      all: 5000 requests
      between: sum(request.client_time, all)
      in_tools: sum(request.client_time where request.follows_tool, all)
      served: sum(request.duration, all)
    while: known(trace.attended)
    when: between > params.noticeable and between > served
    hint_if: trace.attended and (in_tools <= params.noticeable or in_tools <= served)
    cost: between
    title: Most of the time passes in the client, between its requests
    evidence:
      - "That was {between}, up to {max(request.client_time, all)} at a time. The server took {served}."
      - if: in_tools > 0
        text: "Of that, {in_tools} came after calls of tools."
      - if: trace.attended
        text: It includes the time in which you read and typed.
    fix: Look at the client's own log for what it does meanwhile, such as starting MCP servers, indexing or running tools.
