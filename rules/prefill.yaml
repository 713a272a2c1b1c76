# The first token is late.
rules:
  - id: prefill-slow
    description: >
      A large prompt is read in batches, and so many times faster than a reply is written. When it is barely faster,
      the batching is lost. Short or cached prompts always look slow, and so does a warm-up of some seconds.
      It also speaks when large prompts are read at half their usual speed.
    params: {large: 512 tokens, noticeable: 10s, warm_up: 1m, barely_faster: 2, halved: 50%}
    let:
      is_large: request.prompt_tokens >= params.large
      is_warm_up: request.first and request.prefill_time < params.warm_up
      is_fair: is_large and request.generated_tokens >= 8 unless request.shared or is_warm_up
      times_faster: median(request.prefill_rate / request.decode_rate where is_fair, 3 requests)
      longest_wait: max(request.prefill_time where is_large, 3 requests)
      at_half_speed: count(request.prefill_rate < params.halved * request.prefill_baseline, 3 requests) >= 2
    while: server.busy
    when: times_faster < params.barely_faster and longest_wait > params.noticeable or default(at_half_speed, false)
    explains: [first-token-slow]
    slows: prefill
    costs: [residual, shortfall]
    catch_all: true
    title: "{server.label} reads prompts slowly"
    evidence:
      - >
        The last large one was read at {max(request.prefill_rate where known(request.prefill_baseline), 1 request)};
        usual at its depth is {max(request.prefill_baseline, 1 request)}.
      - >
        Large prompts are read at {median(request.prefill_rate where is_large, 3 requests)},
        and replies written at {median(request.decode_rate where request.generated_tokens >= 8, 3 requests)}.
    fix:
      - text: Check that all layers are on the GPU (-ngl all), and that the step size (-ub) is not small.
        raises: [gpu_layers, batch]
      - Check that the K and V cache have the same type, f16 or q8_0, and whether an earlier build was faster.

  - id: first-token-slow
    description: >
      The wait for the first token is `often` longer than `limit`, or fewer such waits add up to as much. It says for
      what: the prompt, a slot or a cold start. The wait for a slot is estimated from the queue and the time that a
      request takes. One long document now and then is expected.
    per_client: true
    params: {limit: 1m, often: 3}
    let:
      slow_prompt: request.reading_time > params.limit
      queue_time: server.queued / config.slots * (request.prefill_time + request.decode_time)
      slow_queue: default(server.queued_for > params.limit and queue_time > params.limit, false)
      waits_for_prompt: count(slow_prompt unless request.first, 5 requests) > 0
      waits_for_slot: count(slow_queue, 5 requests) > 0
      waits_for_start: count(slow_prompt and default(request.first, false), 5 requests) > 0
      adds_up: >
        count(slow_prompt, 5 requests) > 1
        and sum(request.reading_time where slow_prompt, 2 requests) > params.often * params.limit
    while: server.busy and known(request.reading_time)
    when: count(slow_prompt or slow_queue, 5 requests) >= params.often or adds_up
    clear: count(not slow_prompt and not slow_queue, 10 requests) == 10
    costs: [prompt, queue]
    title: "{server.label} often takes over {params.limit} to the first token"
    evidence:
      - if: waits_for_prompt
        text: >
          The wait is for the prompt: typically
          {median(request.prompt_tokens where slow_prompt, 3 requests)}, read at
          {median(request.prefill_rate where slow_prompt, 3 requests)}.
      - if: waits_for_prompt and not known(request.prefill_rate)
        text: "The wait is for the prompt, which typically takes {median(request.reading_time where slow_prompt, 3 requests)} to read."
      - if: waits_for_slot
        text: "The wait is for a slot: other requests are ahead in the queue."
      - if: waits_for_start
        text: "The wait is for a cold start: the first request after a load finds nothing cached."
      - if: count(event.load, 30m) > 0
        text: "The model last took {event.load} to load."
    fix:
      - if: waits_for_prompt
        text: >
          Send less text with each request, such as fewer tools and instructions. Keep what repeats at the start of the
          prompt, where it is cached.
      - if: waits_for_prompt and not server.gpu_found
        text: Or use a GPU, which reads prompts many times faster than a CPU does.
      - if: waits_for_slot
        text: Add slots (-np), with the context that they need.
        raises: [slots, context]
      - if: waits_for_slot
        text: Have clients send fewer requests at once.
      - if: waits_for_start
        text: Keep the model loaded between requests (ttl in llama-swap, OLLAMA_KEEP_ALIVE in Ollama).

  - id: small-batch
    description: >
      A prompt is read in steps of -ub tokens, capped by -b. Tiny steps leave the hardware idle and make prompts
      several times slower, while generation stays as it was. From 128 up the gain is small, except with MoE experts
      on the CPU, where larger steps than the default still pay; that is a hint, given when there is VRAM for them.
    params: {smallest: 128, for_cpu_experts: 2048, room: 1GiB}
    let:
      step: default(config.ubatch, config.batch)
    when: >
      step < params.smallest
      or default(config.experts_on_cpu and config.ubatch <= 512 and gpu.vram_free > params.room, false)
    hint_if: config.ubatch >= params.smallest
    explains: [first-token-slow, gpu-underused]
    slows: prefill
    costs: [change, shortfall]
    title: "{server.label} reads prompts in small steps"
    evidence:
      - if: step < params.smallest
        text: "It takes {step} at a time, where the default is 512."
      - if: config.experts_on_cpu
        text: With experts on the CPU, their weights are copied to the GPU once for every step.
      - >
        Long prompts are read at
        {median(request.prefill_rate where request.prompt_tokens >= 256, 5 requests)}.
    fix:
      - if: server.launcher == "ollama" and step < params.smallest
        text: Remove num_batch from the Modelfile or the client's options, or set it to 512.
        raises: batch
      - unless: config.experts_on_cpu or server.launcher == "ollama"
        text: Restart with the default batch sizes (-b 2048 -ub 512).
        set: {batch: 2048, ubatch: 512}
        raises: batch
      - if: config.experts_on_cpu
        text: Raise the batch (-b -ub) to {number(params.for_cpu_experts)}, if VRAM allows.
        set: {batch: "{params.for_cpu_experts}", ubatch: "{params.for_cpu_experts}"}
        raises: batch
      - Only a trial can tell what is fastest here. While the server is idle, run `watchdogctl tune`.

  - id: vision-on-cpu
    description: >
      Images are encoded on the CPU, and that is most of the wait for the first token. Only a log shows that time.
      Without a GPU to move to, it is a hint.
    params: {noticeable: 3s, mostly: 50%}
    let:
      encoding: median(request.image_time, 3 requests)
      has_no_gpu: not server.gpu_found
    while: server.busy and known(request.image_time)
    when: >
      not config.vision_offload and encoding > params.noticeable
      and median(request.image_time / request.prefill_time, 3 requests) > params.mostly
    hint_if: has_no_gpu
    explains: [prefill-slow, first-token-slow, gpu-underused]
    costs: images
    title: "{server.label} encodes images on the CPU"
    evidence: "That takes {encoding}, of the {median(request.prefill_time where known(request.image_time), 3 requests)} spent on such a prompt."
    fix:
      - unless: has_no_gpu
        text: Do not keep the projector off the GPU (--no-mmproj-offload). It takes 1 to 2 GiB there.
        set: {vision_offload: true}
      - if: server.launcher == "ollama" unless has_no_gpu
        text: Ollama does this when VRAM is short, so make room with a smaller context (-c).
        lowers: context
      - Send fewer or smaller images.

  - id: input-too-large
    description: >
      An input to embed or to rerank must fit one step of -ub tokens, 512 by default, and a longer one is refused.
      A client that only logs the error leaves that text out of its index.
    params: {margin: 1.25}
    let:
      largest: max(event.input_too_large, 10m)
      is_beyond_the_model: largest > model.trained_context
      roomy: params.margin * largest
      lacks_margin: roomy > model.trained_context
      needs_context: roomy > config.slot_context
    when: count(event.input_too_large, 10m) > 0
    title: "{server.label} refuses inputs that are larger than its batch"
    evidence:
      - if: largest > 0
        text: "The largest had {largest}."
      - "One step takes {config.ubatch}."
    fix:
      - if: is_beyond_the_model
        text: "Cut the inputs into pieces: the model takes no more than {model.trained_context}."
      - if: lacks_margin unless is_beyond_the_model
        text: "Raise the batch to {model.trained_context}, the most that the model takes."
        set: {batch: "{model.trained_context}", ubatch: "{model.trained_context}"}
        raises: batch
      - if: largest > 0 unless lacks_margin or needs_context
        text: "Raise the batch to {roomy}, which takes it with room to spare."
        set: {batch: "{roomy}", ubatch: "{roomy}"}
        raises: batch
      - if: needs_context unless lacks_margin
        text: "Raise the batch and each slot's context to {roomy}, which takes it with room to spare."
        set: {batch: "{roomy}", ubatch: "{roomy}", context: "{roomy * default(config.slots, 1)}"}
        raises: [batch, context]
      - if: largest == 0
        text: "This build does not log the size. Try a batch of {4 * config.ubatch}."
        set: {batch: "{4 * config.ubatch}", ubatch: "{4 * config.ubatch}"}
        raises: batch
      - unless: is_beyond_the_model
        text: Or have the client cut its inputs into smaller pieces.

  - id: flash-attention-off
    description: >
      Flash attention is turned off on a GPU that has it, with a context large enough to gain from it: it makes long
      chats quicker and shrinks the compute buffer. `auto` is left to choose. Vulkan is left out, since older builds
      are slower with it.
    params: {context: 8192 tokens, backends: [cuda, rocm, metal]}
    when: >
      config.flash_attention == "off" and server.backend in params.backends and config.chat_context >= params.context
      unless server.gpu_layers == 0
    slows: [prefill, decode]
    costs: change
    needs_gpu: true
    title: "{server.label} runs without flash attention"
    evidence:
      - "With a context of {config.context}, its compute buffers take {fit.compute_gpu} of VRAM."
    fix:
      - if: server.launcher == "lm-studio"
        text: Turn on Flash Attention in the model's load settings.
      - unless: server.launcher == "lm-studio"
        text: Turn it on (-fa on).
        set: {flash_attention: "on"}

  - id: kv-cache-type
    description: >
      An f32 cache takes twice the memory and time for nothing. CUDA and ROCm builds have flash attention for only
      some pairs of types. Mixed types are fine on Vulkan.
    let:
      is_f32: config.cache_type_k == "f32" or config.cache_type_v == "f32"
      on_other_backend: server.backend not in ["cuda", "rocm"]
      lacks_kernel: not config.cache_types_native and server.flash_attention unless on_other_backend
    when: is_f32 or default(lacks_kernel, false)
    slows: [prefill, decode]
    costs: [change, shortfall]
    title: "{server.label} uses a slow type of KV cache"
    evidence:
      - "K is {config.cache_type_k} and V is {config.cache_type_v}."
      - if: not config.cache_types_native
        text: This build has no GPU kernel for that pair.
    fix:
      - if: is_f32
        text: Use f16, the default, for both.
        set: {cache_type_k: f16, cache_type_v: f16}
      - unless: is_f32
        text: Use q8_0 for both (-ctk q8_0 -ctv q8_0), or f16.
        set: {cache_type_k: q8_0, cache_type_v: q8_0}

  - id: prompt-cache-miss
    description: >
      A long prompt that the server has seen is processed again. Either the server says that it recognised the text,
      or prompt after prompt extends the last one and still gets no reuse, as when a header changes with each request.
      Lengths alone can agree by chance, so that takes two in a row for identical prompts, or very long ones that
      grow only a little; else four. One of those is enough if it is `costly`. It is quiet if that takes under a tenth
      of the time. It names the cause where a log tells, and is resolved when two of that client's long prompts in a row
      were mostly reused.
    per_client: true
    params:
      long: 500 tokens
      without_timings: 3000 tokens
      very_long: 4096 tokens
      of_the_prompt: 25%
      mostly: 75%
      lost: 2s
      of_the_time: 10%
      costly: 1m
    let:
      is_long: request.prompt_tokens >= params.long
      missed_much: >
        request.missed_tokens >= params.long
        and request.missed_tokens > params.of_the_prompt * request.length
      time_missed: sum(request.missed_tokens / request.prefill_rate where missed_much, 5m)
      misses_matter: time_missed > params.lost unless time_missed <= params.of_the_time * sum(request.duration, 5m)
      read_again: >
        request.repeated_tokens > params.mostly * request.prompt_tokens
        and default(request.prefill_time, request.duration) > params.lost
        unless request.prefill_time <= params.of_the_time * request.duration
      is_culprit: default(missed_much or read_again, false)
      barely_grew: >
        request.prompt_growth == 0
        or request.prompt_tokens >= params.very_long and request.prompt_growth < 10% * request.prompt_tokens
      in_a_row: >
        count(read_again and barely_grew where is_long and request.alone, 2 requests) == 2
        or count(read_again where is_long and request.alone, 4 requests) == 4
        or count(read_again and barely_grew and request.prefill_time > params.costly where is_long, 1 request) == 1
      is_told: last(known(request.cache_loss) where is_culprit, 1 request)
      told: last(request.cache_loss where is_culprit, 1 request)
      is_changed: is_told and told == "changed"
      is_unused: is_told and told == "unused" or known(server.reprocessing)
      is_displaced: is_told and told == "displaced"
      is_too_large: is_told and told == "too_large"
      is_cut: is_told and told == "context"
      is_placed: last(known(request.matched_tokens) where is_culprit, 1 request)
      parted_at: last(request.matched_tokens where is_culprit, 1 request)
      unsaved: max(request.unsaved_size, 3 requests)
      cache_needed: 2 * unsaved
      lacks_ram: host.memory_available < cache_needed
    while: server.busy and (known(request.cached_tokens) or known(server.reprocessing))
    when: >
      default(server.reprocessing >= params.without_timings, false) or misses_matter
      or count(is_long where request.length >= params.long, 2 requests) > 0 and in_a_row
    clear: count(request.cached_tokens > request.length / 2 and not is_culprit where request.length >= params.long, 2 requests) == 2
    explains: [first-token-slow]
    costs: repeated
    title: "{server.label} processes the same prompt again"
    evidence:
      - "It was forced to process {server.reprocessing} again."
      - >
        The last such prompt had {last(request.prompt_tokens where is_culprit, 1 request)}
        processed and {last(request.cached_tokens where is_culprit, 1 request)} reused.
      - "Its first token came after {last(request.first_token_time where is_culprit, 1 request)}."
      - if: is_changed and is_placed
        text: >
          The client changed its text: it differs from the last prompt from {token(parted_at)}
          of {last(request.length where is_culprit, 1 request)}.
      - if: is_changed unless is_placed
        text: The client changed its text near the start, and the log does not say where.
      - if: is_unused
        text: The server had the text, and could not use it.
      - if: is_displaced
        text: Another request came between two turns, and pushed the chat out.
      - if: is_too_large
        text: Another request came between two turns, and the chat is too large for the prompt cache in RAM.
      - if: is_too_large
        text: "The chat takes {unsaved} there."
      - if: is_cut
        text: "The chat has outgrown its context of {config.slot_context}, so old messages are dropped and the rest moves."
    fix:
      - if: is_changed
        text: >
          Keep the start of the prompt the same: move dates and changing headers to its end (for Claude Code, set
          CLAUDE_CODE_ATTRIBUTION_HEADER=0).
      - if: is_changed
        text: "See what changes: `watchdogctl trace -- {request.command}`"
      - if: is_unused unless config.swa_full
        text: For a sliding-window model, keep the whole cache (--swa-full), if memory allows.
      - if: is_unused
        text: For a hybrid model, keep context checkpoints on (--ctx-checkpoints).
      - if: is_unused
        text: Leave cache_prompt on in the client.
      - if: is_unused and server.launcher in ["ollama", "lm-studio", "koboldcpp", "llama-cpp-python"]
        text: Update llama-server, and send each chat's history as it was, with nothing cut from its middle.
      - if: is_displaced and config.cache_ram == 0
        text: Turn the prompt cache back on (--cache-ram 8192), which keeps a chat in RAM meanwhile.
        set: {cache_ram: 8GiB}
      - if: is_displaced and config.cache_ram > 0
        text: Give the prompt cache room for more chats (--cache-ram), if RAM allows.
      - if: is_displaced
        text: Give each chat a slot (-np), with the context that it needs, if memory allows.
        raises: slots
      - if: is_too_large unless lacks_ram
        text: "Raise the prompt cache (--cache-ram) to {cache_needed}, which leaves the chat room to grow."
        set: {cache_ram: "{cache_needed}"}
      - if: is_too_large and server.launcher == "ollama" unless lacks_ram
        text: "Raise the prompt cache with LLAMA_ARG_CACHE_RAM={number(cache_needed / 1MiB)} in Ollama's environment."
      - if: is_too_large and config.slots > 1
        text: Leave an idle chat in its slot (--no-cache-idle-slots), which takes no RAM.
      - if: is_too_large unless known(unsaved)
        text: Raise the prompt cache (--cache-ram) above the size that the log gives, if RAM allows.
      - if: is_displaced or is_too_large
        text: Turn off the client's side requests, such as titles, or send them to another model.
      - if: is_cut
        text: Raise the context (-c), if memory allows.
        raises: context
      - if: is_cut
        text: Start a new chat, or send less history.
      - unless: is_told or is_unused
        text: "Nothing here tells whether its text changed. This does: `watchdogctl trace -- {request.command}`"

  - id: prompt-cache-slow
    description: >
      Before a request starts, the server saves its slot's chat to the prompt cache in RAM, and fetches the request's own.
      That is worth seconds if it spares a long prompt. Here it takes twice as long as reading the prompts anew would.
    params: {noticeable: 5s, often: 2, times: 2}
    let:
      swapping: sum(request.cache_swap_time, 5 requests)
      rereading: request.cached_tokens / request.prefill_rate
      spared: sum(rereading, 5 requests)
    while: server.busy and known(request.cache_swap_time) and known(rereading)
    when: >
      count(request.cache_swap_time > params.noticeable, 5 requests) >= params.often and swapping > params.times * spared
      unless config.cache_ram == 0
    explains: [first-token-slow]
    costs: cache
    title: "Requests to {server.label} wait for its prompt cache"
    evidence: "Of late they waited {swapping} for it, where reading their prompts whole would have taken {spared} more."
    fix:
      - text: Turn the prompt cache off (--cache-ram 0). Each slot still keeps its own chat.
        set: {cache_ram: 0}
      - if: server.launcher == "ollama"
        text: Turn the prompt cache off with LLAMA_ARG_CACHE_RAM=0 in Ollama's environment.
      - If RAM is short, free some, since the cache may lie in swap.

  - id: requests-queued
    description: >
      More requests arrive than there are slots, so some wait before their first token. The wait does not show in a
      reply's own timings. A short burst is normal.
    params: {waiting: 50%, burst: 5s, most_slots: 16}
    let:
      most_queued: max(server.queued, 1m)
      slots_needed: config.slots + most_queued
      context_needed: config.slot_context * slots_needed
    while: server.busy
    when: share(server.queued > 0, 20s) > params.waiting unless max(server.queued_for, 20s) <= params.burst
    for: 40s
    clear: server.queued == 0
    clear_for: 2m
    explains: [first-token-slow]
    costs: queue
    title: "Requests keep waiting for a slot on {server.label}"
    evidence:
      - "Up to {most_queued} waited at once; the slots number {config.slots}."
    fix:
      # Automatic slots share one pool, which an explicit -np would split.
      - if: slots_needed <= params.most_slots and (config.slots == 1 or config.context > config.slot_context)
        text: >
          Add slots, with the context that they need, if memory allows
          (-np {number(slots_needed)} -c {number(context_needed)}).
        raises: [slots, context]
        set:
          slots: "{slots_needed}"
          context: "{context_needed}"
      - Have clients send fewer requests at once.
