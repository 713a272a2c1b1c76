given:
  - &ended {trace.attended: false}
  - &again {<<: *ended, request.repeated_tokens: 3000}
  - &timed {request.repeat_time: 41s, request.duration: 48s}
  - &named {server.name: main, expect: firing, never_says: unknown}

tests:
  trace-clock:
    essential - it needs no more than this:
      - &clock {<<: *again, request.cache_loss: changed, request.change_kind: time, request.change_part: system prompt, request.change_place: at token 12}
      - {<<: *named}
    gap - in trace.attended, which is known at the end:
      - {<<: *clock, trace.attended: unknown, request.repeated_tokens: 0, expect: quiet}
      - {<<: *clock, expect: firing}
      - {trace.attended: unknown, expect: firing}
    threshold - long is 200 tokens:
      - {<<: *clock, request.repeated_tokens: 190, expect: quiet}
      - {<<: *clock, request.repeated_tokens: 20, expect: firing}
    threshold - noticeable is 1 s, and of_the_time is 10%:
      - {<<: *clock, request.repeated_tokens: 0, request.repeat_time: 0.9s, request.duration: 12s, expect: quiet}
      - {<<: *clock, request.repeated_tokens: 0, request.repeat_time: 0.2s, request.duration: 1s, severity: info}
      - {<<: *clock, request.repeated_tokens: 0, request.repeat_time: 0.4s, request.duration: 1s, severity: warning}
    it says where, and what that costs:
      - {<<: [*clock, *timed], says: [The system prompt has a clock at token 12, That cost 41 s of each 48 s]}
    quiet - the server, and not this change, lost the text:
      - {<<: [*clock, *timed], request.cache_loss: unused, expect: quiet}

  trace-id:
    essential - it needs no more than this:
      - &id {<<: *again, request.cache_loss: changed, request.change_kind: id, request.change_part: system prompt, request.change_place: at token 12}
      - {<<: *named}
    gap - in trace.attended, which is known at the end:
      - {<<: *id, trace.attended: unknown, request.repeated_tokens: 0, expect: quiet}
      - {<<: *id, expect: firing}
      - {trace.attended: unknown, expect: firing}
    threshold - long is 200 tokens:
      - {<<: *id, request.repeated_tokens: 190, expect: quiet}
      - {<<: *id, request.repeated_tokens: 20, expect: firing}
    threshold - noticeable is 1 s, and of_the_time is 10%:
      - {<<: *id, request.repeated_tokens: 0, request.repeat_time: 0.9s, request.duration: 12s, expect: quiet}
      - {<<: *id, request.repeated_tokens: 0, request.repeat_time: 0.2s, request.duration: 1s, severity: info}
      - {<<: *id, request.repeated_tokens: 0, request.repeat_time: 0.4s, request.duration: 1s, severity: warning}
    it says where, and what that costs:
      - {<<: [*id, *timed], says: [a changing id at token 12, CLAUDE_CODE, That cost 41 s of each 48 s]}
    quiet - the server, and not this change, lost the text:
      - {<<: [*id, *timed], request.cache_loss: unused, expect: quiet}

  trace-order:
    essential - it needs no more than this:
      - &order {<<: *again, request.cache_loss: changed, request.change_kind: reordered, request.change_part: list of tools, request.change_place: at token 12}
      - {<<: *named}
    gap - in trace.attended, which is known at the end:
      - {<<: *order, trace.attended: unknown, request.repeated_tokens: 0, expect: quiet}
      - {<<: *order, expect: firing}
      - {trace.attended: unknown, expect: firing}
    threshold - long is 200 tokens:
      - {<<: *order, request.repeated_tokens: 190, expect: quiet}
      - {<<: *order, request.repeated_tokens: 20, expect: firing}
    threshold - noticeable is 1 s, and of_the_time is 10%:
      - {<<: *order, request.repeated_tokens: 0, request.repeat_time: 0.9s, request.duration: 12s, expect: quiet}
      - {<<: *order, request.repeated_tokens: 0, request.repeat_time: 0.2s, request.duration: 1s, severity: info}
      - {<<: *order, request.repeated_tokens: 0, request.repeat_time: 0.4s, request.duration: 1s, severity: warning}
    it says where, and what that costs:
      - {<<: [*order, *timed], says: [sort the list of tools, That cost 41 s of each 48 s]}
    quiet - the server, and not this change, lost the text:
      - {<<: [*order, *timed], request.cache_loss: unused, expect: quiet}

  trace-edit:
    essential - it needs no more than this:
      - &edit {<<: *again, request.cache_loss: changed, request.change_kind: edited, request.change_part: history, request.change_place: at token 12}
      - {<<: *named}
    gap - in trace.attended, which is known at the end:
      - {<<: *edit, trace.attended: unknown, request.repeated_tokens: 0, expect: quiet}
      - {<<: *edit, expect: firing}
      - {trace.attended: unknown, expect: firing}
    threshold - long is 200 tokens:
      - {<<: *edit, request.repeated_tokens: 190, expect: quiet}
      - {<<: *edit, request.repeated_tokens: 20, expect: firing}
    threshold - noticeable is 1 s, and of_the_time is 10%:
      - {<<: *edit, request.repeated_tokens: 0, request.repeat_time: 0.9s, request.duration: 12s, expect: quiet}
      - {<<: *edit, request.repeated_tokens: 0, request.repeat_time: 0.2s, request.duration: 1s, severity: info}
      - {<<: *edit, request.repeated_tokens: 0, request.repeat_time: 0.4s, request.duration: 1s, severity: warning}
    it says where, and what that costs:
      - {<<: [*edit, *timed], says: [changes the history at token 12, That cost 41 s of each 48 s]}
    quiet - the server, and not this change, lost the text:
      - {<<: [*edit, *timed], request.cache_loss: unused, expect: quiet}

  trace-dropped:
    essential - it needs no more than this:
      - &drop {<<: *again, request.cache_loss: changed, request.change_kind: dropped, request.change_part: history, request.change_place: at token 12}
      - {<<: *named}
    gap - in trace.attended, which is known at the end:
      - {<<: *drop, trace.attended: unknown, request.repeated_tokens: 0, expect: quiet}
      - {<<: *drop, expect: firing}
      - {trace.attended: unknown, expect: firing}
    threshold - long is 200 tokens:
      - {<<: *drop, request.repeated_tokens: 190, expect: quiet}
      - {<<: *drop, request.repeated_tokens: 20, expect: firing}
    threshold - noticeable is 1 s, and of_the_time is 10%:
      - {<<: *drop, request.repeated_tokens: 0, request.repeat_time: 0.9s, request.duration: 12s, expect: quiet}
      - {<<: *drop, request.repeated_tokens: 0, request.repeat_time: 0.2s, request.duration: 1s, severity: info}
      - {<<: *drop, request.repeated_tokens: 0, request.repeat_time: 0.4s, request.duration: 1s, severity: warning}
    it says where, and what that costs:
      - {<<: [*drop, *timed], says: [at once and seldom, That cost 41 s of each 48 s]}
    quiet - the server, and not this change, lost the text:
      - {<<: [*drop, *timed], request.cache_loss: unused, expect: quiet}

  trace-cache-unused:
    essential - it needs no more than this:
      - &unused {<<: *again, request.cache_loss: unused}
      - {<<: *named}
    gap - in trace.attended, which is known at the end:
      - {<<: *unused, trace.attended: unknown, request.repeated_tokens: 0, expect: quiet}
      - {<<: *unused, expect: firing}
      - {trace.attended: unknown, expect: firing}
    threshold - long is 200 tokens:
      - {<<: *unused, request.repeated_tokens: 190, expect: quiet}
      - {<<: *unused, request.repeated_tokens: 20, expect: firing}
    threshold - noticeable is 1 s, and of_the_time is 10%:
      - {<<: *unused, request.repeated_tokens: 0, request.repeat_time: 0.9s, request.duration: 12s, expect: quiet}
      - {<<: *unused, request.repeated_tokens: 0, request.repeat_time: 0.2s, request.duration: 1s, severity: info}
      - {<<: *unused, request.repeated_tokens: 0, request.repeat_time: 0.4s, request.duration: 1s, severity: warning}
    the client is innocent:
      - {<<: [*unused, *timed], request.cache_off: false, says: [client is not the cause, --swa-full], never_says: cache_prompt}
    unless it turns the cache off:
      - {<<: [*unused, *timed], request.cache_off: true, says: cache_prompt, never_says: [not the cause, --swa-full]}
    quiet - the client changed its text:
      - {<<: [*unused, *timed], request.cache_loss: changed, expect: quiet}

  trace-pushed-out:
    essential - it needs no more than this:
      - &pushed {<<: *again, request.cache_loss: displaced}
      - {<<: *named}
    gap - in trace.attended, which is known at the end:
      - {<<: *pushed, trace.attended: unknown, request.repeated_tokens: 0, expect: quiet}
      - {<<: *pushed, expect: firing}
      - {trace.attended: unknown, expect: firing}
    threshold - long is 200 tokens:
      - {<<: *pushed, request.repeated_tokens: 190, expect: quiet}
      - {<<: *pushed, request.repeated_tokens: 20, expect: firing}
    threshold - noticeable is 1 s, and of_the_time is 10%:
      - {<<: *pushed, request.repeated_tokens: 0, request.repeat_time: 0.9s, request.duration: 12s, expect: quiet}
      - {<<: *pushed, request.repeated_tokens: 0, request.repeat_time: 0.2s, request.duration: 1s, severity: info}
      - {<<: *pushed, request.repeated_tokens: 0, request.repeat_time: 0.4s, request.duration: 1s, severity: warning}
    the fix is the server's:
      - {<<: *pushed, config.slots: 1, config.cache_ram: 0, request.side: true, says: [-np, titles], sets: {cache_ram: "8589934592"}}
      - {<<: *pushed, config.slots: 4, config.cache_ram: 1GiB, says: --cache-ram, never_says: -np}
    quiet - the chat is reused:
      - {<<: *ended, request.repeated_tokens: 0, request.duration: 9s, expect: quiet}

  trace-unloaded:
    essential - it needs no more than this:
      - &unloaded {<<: *again, request.after_unload: true}
      - {<<: *named}
    gap - in trace.attended, which is known at the end:
      - {<<: *unloaded, trace.attended: unknown, request.repeated_tokens: 0, expect: quiet}
      - {<<: *unloaded, expect: firing}
      - {trace.attended: unknown, expect: firing}
    threshold - long is 200 tokens:
      - {<<: *unloaded, request.repeated_tokens: 190, expect: quiet}
      - {<<: *unloaded, request.repeated_tokens: 20, expect: firing}
    threshold - noticeable is 1 s, and of_the_time is 10%:
      - {<<: *unloaded, request.repeated_tokens: 0, request.repeat_time: 0.9s, request.duration: 12s, expect: quiet}
      - {<<: *unloaded, request.repeated_tokens: 0, request.repeat_time: 0.2s, request.duration: 1s, severity: info}
      - {<<: *unloaded, request.repeated_tokens: 0, request.repeat_time: 0.4s, request.duration: 1s, severity: warning}
    quiet - a pause after which the chat was still cached:
      - {<<: *unloaded, request.repeated_tokens: 0, request.repeat_time: 0s, request.load_time: 2s, expect: quiet}

  trace-side-wait:
    essential - it needs no more than this:
      - &behind {<<: *ended, request.behind_side: true, request.queue_time: 9s}
      - *named
    gap - in trace.attended, which is known at the end:
      - {<<: *behind, trace.attended: unknown, request.queue_time: 0s, expect: quiet}
      - {<<: *behind, expect: firing}
      - {trace.attended: unknown, expect: firing}
    threshold - noticeable is 0.5 s, and of_the_time is 10%:
      - {<<: *behind, request.queue_time: 0.45s, request.duration: 6s, expect: quiet}
      - {<<: *behind, request.queue_time: 0.1s, request.duration: 0.5s, severity: info}
      - {<<: *behind, request.queue_time: 0.2s, request.duration: 0.5s, severity: warning}
    quiet - a wait behind the chat's own requests:
      - {<<: *behind, request.behind_side: false, expect: quiet}

  trace-context-full:
    essential - it needs no more than this:
      - &cut {<<: *ended, request.cache_loss: context}
      - *named
    gap - in trace.attended, which is known at the end:
      - {<<: *cut, trace.attended: unknown, request.cache_loss: unused, expect: quiet}
      - {<<: *cut, expect: firing}
      - {trace.attended: unknown, expect: firing}
    one prompt that is cut, or refused:
      - {<<: *ended, request.left_out_tokens: 18000, says: "18,000 tokens", never_says: read again}
      - {<<: *ended, request.failure: its prompt was longer than the context, says: refused}
    quiet - another failure:
      - {<<: *ended, request.failure: the server did not answer, expect: quiet}

  trace-long-prompt:
    essential - it needs no more than this:
      - &long {<<: *ended, request.prefill_time: 90s}
      - *named
    gap - in trace.attended, which is known at the end:
      - {<<: *long, trace.attended: unknown, request.prefill_time: 1s, expect: quiet}
      - {<<: *long, expect: firing}
      - {trace.attended: unknown, expect: firing}
    the fix is for the largest part:
      - &parts {<<: *long, request.system_tokens: 3000, request.tool_tokens: 18000, request.history_tokens: 0, request.newest_tokens: 9}
      - {says: MCP servers, never_says: AGENTS.md}
      - {<<: *parts, request.tool_tokens: 0, says: AGENTS.md, never_says: MCP}
    threshold - patience is 10 s, and long is 30 s:
      - {<<: *long, request.prefill_time: 9s, expect: quiet}
      - {<<: *long, request.prefill_time: 11s, expect: firing}
      - {<<: *long, request.prefill_time: 29s, severity: info}
      - {<<: *long, request.prefill_time: 31s, severity: warning}
    threshold - of_the_time is 10%:
      - {<<: *long, request.prefill_time: 19s, request.duration: 100s, expect: quiet}
      - {<<: *long, request.prefill_time: 23s, request.duration: 100s, expect: firing}
    quiet - the time goes into text that is read again:
      - {<<: *long, request.repeat_time: 85s, expect: quiet}

  trace-client-time:
    essential - it needs no more than this:
      - &dawdles {<<: *ended, request.client_time: 40s}
      - *named
    gap - in trace.attended, which is known at the end:
      - {<<: *dawdles, trace.attended: unknown, request.client_time: 0s, expect: quiet}
      - {<<: *dawdles, expect: firing}
      - {trace.attended: unknown, expect: firing}
    threshold - noticeable is 5 s:
      - {<<: *dawdles, request.client_time: 4.5s, expect: quiet}
      - {<<: *dawdles, request.client_time: 1s, severity: warning}
    typing is a hint, and the time of tools is not:
      - {<<: *dawdles, trace.attended: true, request.follows_tool: false, severity: info, says: typed}
      - {<<: *dawdles, trace.attended: true, request.follows_tool: true, severity: warning}
    quiet - the server takes longer:
      - {<<: *dawdles, request.duration: 50s, expect: quiet}
