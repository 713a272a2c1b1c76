# A long chat gets slower.
rules:
  - id: context-growth
    description: >
      Every token attends to all before it, so a deep chat is slower than a fresh one. It speaks when that has cost a
      quarter of the speed and the result is no longer quick, or when it has cost half. With speculative decoding the
      speed varies with the text, so only half counts. One long prompt among short chats is no long chat, and depth is
      not the cause if the deepest work is quick.
    params: {slowed_to: 72%, recovered: 85%, halved: 50%, quick: 60 tok/s, quick_prefill: 1000 tok/s, deeper_by: 1500 tokens}
    let:
      prefill_slowed: >
        server.deep_prefill_rate < params.halved * server.fresh_prefill_rate
        and server.deep_prefill_rate < params.quick_prefill
        and server.deep_prefill_depth >= 2 * server.fresh_prefill_depth + params.deeper_by
      half_depth: server.deep_decode_depth / 2
      was_one_prompt: max(request.cached_tokens, 12 requests) <= half_depth and min(request.depth, 4 requests) <= half_depth
      is_long_chat: >
        server.deep_decode_depth >= 2 * server.fresh_decode_depth
        and server.deep_decode_depth >= server.fresh_decode_depth + params.deeper_by
        unless was_one_prompt
      decode_halved: server.deep_decode_rate < params.halved * server.fresh_decode_rate
      decode_slowed: server.deep_decode_rate < params.slowed_to * server.fresh_decode_rate
      decode_holds_up: server.deepest_decode_rate >= params.recovered * server.fresh_decode_rate
      prefill_holds_up: server.deepest_prefill_rate >= params.slowed_to * server.fresh_prefill_rate
      decode_drags: decode_slowed and server.deep_decode_rate < params.quick unless config.speculative
    while: server.busy
    when: >
      (default(prefill_slowed, false) unless prefill_holds_up)
      or (is_long_chat and (decode_halved or decode_drags) unless decode_holds_up)
    refuted_if: default(decode_holds_up and prefill_holds_up, true)
    clear_for: 1m
    explains: [first-token-slow, prefill-slow]
    costs: depth
    title: "A long chat slows {server.label} down"
    evidence:
      - if: decode_slowed
        text: >
          It generates at {server.deep_decode_rate} with {server.deep_decode_depth} of context, and at
          {server.fresh_decode_rate} with {server.fresh_decode_depth}.
      - if: server.deep_prefill_rate < params.slowed_to * server.fresh_prefill_rate
        text: >
          It reads at {server.deep_prefill_rate} with {server.deep_prefill_depth} of context, and at
          {server.fresh_prefill_rate} with {server.fresh_prefill_depth}.
    fix: Start a new chat, or send less history, retrieved text and tool output.

  - id: context-full
    description: The context is nearly full, or the server has refused, truncated or shifted a chat for want of room.
    params: {nearly: 95%}
    let:
      overflowed: count(event.context_overflow, 10m) > 0
      is_ollama: server.launcher == "ollama"
      is_cutting: default(server.cut_prompt > 0 and server.busy, false)
      doubled: 2 * config.context
      has_room: fit.context >= doubled
      is_nearly_full: request.depth > params.nearly * config.slot_context unless "depth" in request.estimated
    when: overflowed or is_cutting or count(is_nearly_full, 10m) > 0
    explains: [prompt-cache-miss]  # a chat that is cut has another start each time
    title: "The context of {server.label} is full"
    evidence:
      - if: overflowed
        text: "As a result, {event.context_overflow}."
      - if: is_cutting
        text: "It is at work on a prompt of {server.cut_prompt}, which it has cut short."
      - "A request can use {config.slot_context}, and the longest needed {server.deepest_context}."
      - if: config.slots > 1 and config.slot_context < config.context
        text: "The context of {config.context} is split among {config.slots} slots."
    fix:
      - if: has_room
        text: "Double the context to {doubled}, which fits."
        set: {context: "{doubled}"}
        raises: context
      - if: is_ollama unless has_room
        text: "Double the context to {doubled}, if memory allows."
        set: {context: "{doubled}"}
        raises: context
      - if: is_ollama and not known(config.context)
        text: Raise num_ctx or OLLAMA_CONTEXT_LENGTH, if memory allows.
        raises: context
      - unless: is_ollama or has_room
        text: Raise the context (-c), if memory allows.
        raises: context
      - unless: is_ollama or has_room or config.slots == 1
        text: If you have asked for several, use fewer slots (-np), which split or share it.
        lowers: slots
      - Start a new chat, or send less history.

  - id: context-oversized
    description: >
      The KV cache is allocated for the whole context at the start. A context far beyond what is used does harm only
      when it pushes layers or experts off the GPU, or exhausts memory. Until use is known, it speaks only if the cache
      is larger than the weights.
    params: {large: 16384 tokens, used: 25%, of_the_weights: 25%, enough: 8192 tokens}
    let:
      twice_used: 2 * server.deepest_context
      right_size: twice_used * config.context / config.chat_context
      outweighs_model: fit.kv > model.size
      is_oversized: default(server.deepest_context < params.used * config.chat_context, outweighs_model)
      a_size_fits: fit.remedy in ["context", "cache"]
    when: >
      config.context >= params.large and is_oversized and fit.short_of_room and fit.kv > params.of_the_weights * model.size
      unless fit.context < params.enough / 2 and not outweighs_model
    explains: [partial-offload]
    slows: [prefill, decode]
    costs: [placement, change, shortfall]
    title: "The context of {server.label} crowds the model out of VRAM"
    evidence:
      - "A context of {config.context} takes {fit.kv}, beside {model.size} of weights."
      - "{server.gpu_layers} of {model.layers} layers are on the GPU."
      - "The longest chat used {server.deepest_context}."
      - "With all of it on the GPU, expect about {server.all_gpu_decode_rate}."
    fix:
      - if: fit.remedy == "context"
        text: "Lower the context to {fit.remedy_context}, which lets all layers fit."
        set: {context: "{fit.remedy_context}", gpu_layers: all, tensor_split: &split '{default(fit.tensor_split, "")}'}
        lowers: context
      - if: fit.remedy == "cache"
        text: "Use a q8_0 cache and a context of {fit.remedy_context}, which lets all layers fit."
        set: {context: "{fit.remedy_context}", cache_type_k: q8_0, cache_type_v: q8_0, flash_attention: "on", gpu_layers: all, tensor_split: *split}
        lowers: context
      - if: a_size_fits and known(fit.tensor_split)
        text: "Deal the layers out as {fit.tensor_split} (-ts), since the usual shares would overfill one GPU."
      - if: config.slots > 1 and config.slot_context < config.context and server.launcher == "ollama"
        text: "Each of its {config.slots} slots has a context of its own, so fewer slots (-np) make room too."
        lowers: slots
      - if: twice_used > params.enough unless a_size_fits
        text: "Lower the context to {right_size}, which gives each chat twice the most that was used."
        set: {context: "{right_size}"}
        lowers: context
      - unless: a_size_fits or twice_used > params.enough
        text: "Lower the context to {params.enough}, or to what your chats need."
        set: {context: "{params.enough}"}
        lowers: context
