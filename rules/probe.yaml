# The kinds of slowness that probe names.
# Healthy runs vary by up to 35%, so every threshold lies beyond that.
rules:
  - id: probe-slow-decode
    description: Short replies are well under this setup's usual speed, or all slower than people read.
    params: {slowed_to: 60%, reading_speed: 5 tok/s}
    let:
      short: request.step == "short" and not request.shared
      speed: median(request.decode_rate where short, 10 requests)
      under_usual: >
        count(request.decode_baseline where short, 10 requests) >= 3
        and median(request.decode_rate / request.decode_baseline where short, 10 requests) < params.slowed_to
    while: known(probe.budget)
    when: under_usual or max(request.decode_rate where short, 10 requests) < params.reading_speed
    title: Replies are written slowly
    evidence:
      - if: under_usual
        text: Short chats run at {speed}; usual for this setup is {median(request.decode_baseline where short, 10 requests)}.
      - if: not under_usual
        text: Even short chats run at {speed}, which is slower than people read.
    fix:
      - if: under_usual
        text: "Look for what has changed: heat, power, another program, or a new build or driver."
      - if: under_usual
        text: If the change is meant to stay, run `watchdogctl baseline reset`.
      - if: not under_usual
        text: Put all of the model on a GPU if it fits. Else use a smaller model or quantisation.

  - id: probe-slow-prefill
    description: The long prompt is read far under its usual speed, or barely faster than its reply is written.
    params: {slowed_to: 50%, barely_faster: 2, noticeable: 2s}
    let:
      long: request.step == "long" and not request.shared
      speed: max(request.prefill_rate where long, 1 request)
      took: max(request.prefill_time where long, 1 request)
      usual: max(request.prefill_baseline where long, 1 request)
      reply_speed: max(request.decode_rate where long, 1 request)
      under_usual: default(speed < params.slowed_to * usual, false)
    while: known(probe.budget)
    when: under_usual or speed < params.barely_faster * reply_speed and took >= params.noticeable
    title: Prompts are read slowly
    evidence:
      - A prompt of {max(request.prompt_tokens where long, 1 request)} took {took}, at {speed}.
      - if: under_usual
        text: Usual for this setup is {usual}.
      - if: not under_usual
        text: Its reply was written at {reply_speed}; reading should be many times faster.
    fix:
      - Keep the batch (-b -ub) at 512 or more, and flash attention on.
      - Put more of the model on a GPU.

  - id: probe-slows-under-load
    description: The last replies of a sustained run are well under the speed of the first.
    params: {slowed_to: 60%}
    let:
      cold: request.step == "short" and not request.shared
      late: request.step == "sustained" and not request.shared
      cold_speed: median(request.decode_rate where cold, 10 requests)
      late_speed: median(request.decode_rate where late, 5 requests)
      cold_heat: min(gpu.temperature where cold, 10 requests)
      late_heat: max(gpu.temperature where late, 1 request)
      cold_clock: max(gpu.clock where cold, 10 requests)
      late_clock: max(gpu.clock where late, 1 request)
    while: known(probe.budget)
    when: >
      count(request.decode_rate where cold, 3 requests) == 3 and count(request.decode_rate where late, 3 requests) == 3
      and late_speed < params.slowed_to * cold_speed
    title: It slows down under sustained load
    evidence:
      - Short chats ran at {cold_speed} cold, and at {late_speed} after {sum(request.duration, 10000 requests)}.
      - if: cold_heat != late_heat
        text: The GPU's temperature went from {cold_heat} to {late_heat}.
      - if: cold_clock != late_clock
        text: The GPU's clock went from {cold_clock} to {late_clock}.
    fix: "Heat and power limits are the usual causes: clear the vents, raise the fan curve, use mains power."

  - id: probe-slows-with-depth
    description: >
      The deepest reply is far slower than a short chat, both before and after it. The request before it must point
      the same way, since one alone can be unlucky.
    params: {slowed_to: 50%, one_before: 75%, quick: 60 tok/s}
    let:
      deep: request.step in ["long", "repeat", "depth"] and not request.shared
      speed: max(request.decode_rate where deep, 1 request)
      faster_of_two: max(request.decode_rate where deep, 2 requests)
      shallow: median(request.decode_rate where request.step == "short" and not request.shared, 10 requests)
      recheck: default(max(request.decode_rate where request.step == "recheck" and not request.shared, 1 request), shallow)
    while: known(probe.budget)
    when: >
      count(request.decode_rate where deep, 2 requests) == 2 and speed < params.quick
      and speed < params.slowed_to * shallow and faster_of_two < params.one_before * shallow
      and speed < params.slowed_to * recheck and faster_of_two < params.one_before * recheck
    title: It slows down as the chat grows
    evidence: It writes at {shallow} in a short chat, and at {speed} at a depth of {max(request.depth where deep, 1 request)}.
    fix:
      - "Start a new chat, or have the client summarise old turns: each token attends to all before it."
      - Keep flash attention on, and the KV cache on the GPU.

  - id: probe-cache-not-reused
    description: >
      Neither the repeat of the long prompt nor a deeper one reuses much of it. A model that can only go back to a
      checkpoint may read much of a repeat again, yet reuse a chat that grows. On a busy server, others' prompts push
      the probe's out of the cache.
    params: {reused: 50%}
    let:
      repeat: request.step == "repeat" and not request.shared
      read_again: max(request.prompt_tokens where repeat, 1 request)
    while: not probe.was_busy
    when: >
      known(read_again)
      and max(request.cached_tokens where request.step in ["repeat", "depth"] and not request.shared, 20 requests)
        < params.reused * max(request.prompt_tokens where request.step == "long" and not request.shared, 1 request)
    title: The prompt cache is not reused
    evidence: >
      The same prompt was sent twice. {read_again} were read again, in {max(request.prefill_time where repeat, 1 request)};
      {max(request.cached_tokens where repeat, 1 request)} were reused.
    fix:
      - Do not turn the cache off in the client or a proxy, and have neither change the prompt.
      - if: known(config.cache_ram)
        text: Nor turn it off for the server (--no-cache-prompt).
      - For a model with sliding-window attention, keep the whole cache (--swa-full).
      - For a hybrid model, use a newer build.

  - id: probe-overhead
    description: >
      Most short requests take longer than the server's own timings, or all their replies arrive in one piece.
      On a busy server, the wait for a slot would look the same.
    params: {noticeable: 0.25s, of_the_work: 25%, streamed: 10%}
    let:
      short: request.step in ["short", "recheck"] and not request.shared
      work: request.prefill_time + request.decode_time
      delayed: >
        share(request.overhead >= params.noticeable and request.overhead >= params.of_the_work * work
              where short, 10 requests) > 50%
      held_back: >
        share(request.decode_time >= params.noticeable
              and request.duration - request.first_token_time < params.streamed * request.decode_time
              where short, 10 requests) == 100%
    while: not probe.was_busy
    when: count(request.overhead where short, 2 requests) == 2 and (delayed or held_back)
    title: Time is lost outside the server
    evidence:
      - if: delayed
        text: >
          A request takes {median(request.overhead where short, 10 requests)} longer than the
          {median(work where short, 10 requests)} that the server works on it.
      - if: held_back
        text: Replies arrive in one piece at their end, not token by token.
    fix:
      - if: delayed
        text: Probe the server's own address. If that is quick, the time goes to the proxy or the network.
      - if: held_back
        text: "Turn off the proxy's response buffering (in nginx: proxy_buffering off)."

  - id: probe-no-answer
    description: The budget ran out before one short request had ended.
    while: not probe.was_busy
    when: probe.cancelled in ["warm-up", "short"] and count(request.step == "short", 1 request) == 0
    title: The server is too slow to measure, or stuck
    evidence: It had not finished the tiny {probe.cancelled} request when the budget of {probe.budget} ran out.
    fix:
      - If it was asleep or is very large, give it longer with --budget.
      - Else run `watchdogctl doctor`.
