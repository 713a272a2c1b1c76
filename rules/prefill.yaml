# The first token is late.
rules:
  - id: prefill-slow
    description: >
      A large prompt is read in batches, and so many times faster than a reply is written. When it is barely faster,
      the batching is lost. Short or cached prompts always look slow, and so does a warm-up of some seconds.
      It also speaks when large prompts are read at half their usual speed.
    params: {large: 512 tokens, noticeable: 10s, warm_up: 1m, barely_faster: 2, halved: 50%}
    while: server.busy
    when: >
      median(request.prefill_rate / request.decode_rate
             where request.prompt_tokens >= params.large and request.generated_tokens >= 8
               and default(request.alone, true)
               and not default(request.first and request.prefill_time < params.warm_up, false), 3 requests)
        < params.barely_faster
      and max(request.prefill_time where request.prompt_tokens >= params.large, 3 requests) > params.noticeable
      or default(count(request.prefill_rate < params.halved * request.prefill_baseline, 3 requests) >= 2, false)
    explains: [first-token-slow]
    slows: prefill
    title: "{server.name} reads prompts slowly"
    evidence:
      - "The last was read at {request.prefill_rate}; usual at its depth is {request.prefill_baseline}."
      - >
        Large prompts are read at {median(request.prefill_rate where request.prompt_tokens >= params.large, 3 requests)},
        and replies written at {median(request.decode_rate where request.generated_tokens >= 8, 3 requests)}.
    fix:
      - >
        Check, in this order: that all layers are on the GPU, that -b and -ub are not small, that the K and V cache
        have the same type (f16 or q8_0), and whether an earlier build was faster.

  - id: first-token-slow
    description: >
      The wait for the first token is often longer than `limit`, and it says for what: the prompt, a slot or a cold
      start. The wait for a slot is estimated from the queue and the time that a request takes. One long document now
      and then is expected.
    params: {limit: 1m, often: 3}
    while: server.busy and known(request.prefill_time)
    when: >
      count(request.prefill_time > params.limit
            or default(server.queued_for > params.limit
                       and server.queued / config.slots * (request.prefill_time + request.decode_time) > params.limit, false),
            5 requests) >= params.often
    title: "{server.name} often takes over {params.limit} to the first token"
    evidence:
      - if: &for_the_prompt count(request.prefill_time > params.limit and not default(request.first, false), 5 requests) > 0
        text: >
          The wait is for the prompt: typically
          {median(request.prompt_tokens where request.prefill_time > params.limit, 3 requests)}, read at
          {median(request.prefill_rate where request.prefill_time > params.limit, 3 requests)}.
      - if: &for_a_slot >
          count(default(server.queued_for > params.limit
                        and server.queued / config.slots * (request.prefill_time + request.decode_time) > params.limit, false),
                5 requests) > 0
        text: "The wait is for a slot: other requests are ahead in the queue."
      - if: &for_a_start count(request.prefill_time > params.limit and default(request.first, false), 5 requests) > 0
        text: "The wait is for a cold start: the first request after a load finds nothing cached."
      - if: count(event.load, 30m) > 0
        text: "The model last took {event.load} to load."
    fix:
      - if: *for_the_prompt
        text: Send less text with each request, and keep what repeats at the start of the prompt, where it is cached.
      - if: *for_a_slot
        text: Add slots (-np) with the context that they need, or have clients send fewer requests at once.
      - if: *for_a_start
        text: Keep the model loaded between requests (ttl in llama-swap, OLLAMA_KEEP_ALIVE in Ollama).

  - id: small-batch
    description: >
      A prompt is read in steps of -ub tokens, capped by -b. Tiny steps leave the hardware idle and make prompts
      several times slower, while generation stays as it was. From 128 up the gain is small, except with MoE experts
      on the CPU, where larger steps than the default still pay; that is a hint, given when there is VRAM for them.
    params: {smallest: 128, for_cpu_experts: 2048, room: 1GiB}
    when: >
      default(config.ubatch, config.batch) < params.smallest
      or default(config.experts_on_cpu and config.ubatch <= 512 and gpu.vram_free > params.room, false)
    hint_if: config.ubatch >= params.smallest
    explains: [prefill-slow, first-token-slow, gpu-underused]
    slows: prefill
    title: "{server.name} reads prompts in small steps"
    evidence:
      - if: default(config.ubatch, config.batch) < params.smallest
        text: "It takes {default(config.ubatch, config.batch)} at a time, where the default is 512."
      - if: config.experts_on_cpu
        text: With experts on the CPU, their weights are copied to the GPU once for every step.
      - >
        Long prompts are read at
        {median(request.prefill_rate where request.prompt_tokens >= 256, 5 requests)}.
    fix:
      - if: server.launcher == "ollama"
        text: Remove num_batch from the Modelfile or the client's options, or set it to 512.
      - if: not default(config.experts_on_cpu, false)
        text: Restart with the default batch sizes, -b 2048 -ub 512.
        set: {batch: 2048, ubatch: 512}
      - if: config.experts_on_cpu
        text: Restart with -b {number(params.for_cpu_experts)} -ub {number(params.for_cpu_experts)}, if VRAM allows.
        set: {batch: "{params.for_cpu_experts}", ubatch: "{params.for_cpu_experts}"}

  - id: flash-attention-off
    description: >
      Flash attention is turned off on a GPU that has it, with a context large enough to gain from it: it makes long
      chats quicker and shrinks the compute buffer. `auto` is left to choose. Vulkan is left out, since older builds
      are slower with it.
    params: {context: 8192 tokens, backends: [cuda, rocm, metal]}
    when: >
      config.flash_attention == "off" and server.backend in params.backends
      and default(server.gpu_layers > 0, true)
      and default(config.context, config.slot_context) >= params.context
    slows: [prefill, decode]
    explains: [speed-regression]
    title: "{server.name} runs without flash attention"
    evidence:
      - "With a context of {config.context}, its compute buffers take {fit.compute_gpu} of VRAM."
    fix:
      - if: server.launcher == "ollama"
        text: Set OLLAMA_FLASH_ATTENTION=1 in Ollama's environment.
      - if: server.launcher == "lm-studio"
        text: Turn on Flash Attention in the model's load settings.
      - if: default(server.launcher not in ["ollama", "lm-studio"], true)
        text: Turn it on with -fa on; builds before September 2025 take a bare -fa.
        set: {flash_attention: "on"}

  - id: kv-cache-type
    description: >
      An f32 cache takes twice the memory and time for nothing. CUDA and ROCm builds have flash attention for only
      some pairs of types. Mixed types are fine on Vulkan.
    when: >
      config.cache_type_k == "f32" or config.cache_type_v == "f32"
      or default(not config.cache_types_native and server.flash_attention and server.backend in ["cuda", "rocm"], false)
    explains: [prefill-slow, speed-regression]
    slows: [prefill, decode]
    title: "{server.name} uses a slow type of KV cache"
    evidence:
      - "K is {config.cache_type_k} and V is {config.cache_type_v}."
      - if: not config.cache_types_native
        text: This build has no GPU kernel for that pair.
    fix:
      - if: config.cache_type_k == "f32" or config.cache_type_v == "f32"
        text: Use f16, the default, for both.
        set: {cache_type_k: f16, cache_type_v: f16}
      - if: not default(config.cache_type_k == "f32" or config.cache_type_v == "f32", false)
        text: Use q8_0 for both (-ctk q8_0 -ctv q8_0), or f16.
        set: {cache_type_k: q8_0, cache_type_v: q8_0}

  - id: prompt-cache-miss
    description: >
      A long prompt that the server has seen is processed again. Either the server says that it recognised the text,
      or prompt after prompt extends the last one and still gets no reuse, as when a header changes with each request.
      Lengths alone can agree by chance, so that takes two in a row for identical prompts, or very long ones that
      grow only a little; else four.
    params:
      {long: 500 tokens, without_timings: 3000 tokens, very_long: 4096 tokens, of_the_prompt: 25%, mostly: 75%, lost: 2s}
    while: server.busy and (known(request.cached_tokens) or known(server.reprocessing))
    when: >
      default(server.reprocessing >= params.without_timings, false)
      or sum(request.missed_tokens / request.prefill_rate
          where request.missed_tokens >= params.long
            and request.missed_tokens > params.of_the_prompt * (request.prompt_tokens + request.cached_tokens), 5m)
        > params.lost
      or count(request.prompt_tokens >= params.long, 5 requests) > 0 and (
         count(request.repeated_tokens > params.mostly * request.prompt_tokens and request.prefill_time > params.lost
               and (request.prompt_growth == 0
                    or request.prompt_tokens >= params.very_long and request.prompt_growth < 10% * request.prompt_tokens)
               where request.prompt_tokens >= params.long and request.alone, 2 requests) == 2
         or count(request.repeated_tokens > params.mostly * request.prompt_tokens and request.prefill_time > params.lost
                  where request.prompt_tokens >= params.long and request.alone, 4 requests) == 4)
    # Unknown until a request shows its reuse, so that time alone is no cure.
    clear: min(request.cached_tokens, 5m) >= 0
    explains: [first-token-slow]
    title: "{server.name} processes the same prompt again"
    evidence:
      - "It was forced to process {server.reprocessing} again."
      - >
        The last long prompt had {max(request.prompt_tokens where request.prompt_tokens >= params.long, 1 request)}
        processed and {max(request.cached_tokens where request.prompt_tokens >= params.long, 1 request)} reused.
      - if: known(request.repeated_tokens)
        text: >
          That cost {sum(request.repeated_tokens / request.prefill_rate
                         where request.prompt_tokens >= params.long, 4 requests)} over the last few requests.
    fix:
      - if: not default(request.missed_tokens >= params.long or known(server.reprocessing), false)
        text: >
          Keep the start of the prompt the same: move dates and changing headers to its end (for Claude Code, set
          CLAUDE_CODE_ATTRIBUTION_HEADER=0), and leave cache_prompt on.
      - if: request.missed_tokens >= params.long or known(server.reprocessing)
        text: >
          The server knew the text, so leave cache_prompt on in the client. For a sliding-window model add --swa-full;
          for a hybrid one, keep context checkpoints on (--ctx-checkpoints).
      - If several chats take turns, give each a slot (-np), or more host cache (--cache-ram).

  - id: requests-queued
    description: >
      More requests arrive than there are slots, so some wait before their first token. The wait does not show in a
      reply's own timings. A short burst is normal.
    params: {waiting: 50%, burst: 5s, most_slots: 16}
    while: server.busy
    when: share(server.queued > 0, 20s) > params.waiting and default(max(server.queued_for, 20s) > params.burst, true)
    for: 40s
    clear: server.queued == 0
    clear_for: 2m
    explains: [first-token-slow]
    title: "Requests keep waiting for a slot on {server.name}"
    evidence:
      - "Up to {max(server.queued, 1m)} waited at once; the slots number {config.slots}."
    fix:
      # Automatic slots share one pool, which an explicit -np would split.
      - if: >
          config.slots + max(server.queued, 1m) <= params.most_slots
          and (config.slots == 1 or config.context > config.slot_context)
        text: >
          Add slots, with the context that they need, if memory allows:
          -np {number(config.slots + max(server.queued, 1m))}
          -c {number(config.slot_context * (config.slots + max(server.queued, 1m)))}.
        set:
          slots: "{config.slots + max(server.queued, 1m)}"
          context: "{config.slot_context * (config.slots + max(server.queued, 1m))}"
      - Have clients send fewer requests at once. More slots (-np) help only with more context (-c), which they split.
