given:
  - &queue {server.busy: true, server.queued: 2, config.slots: 1, config.slot_context: 4096}
  - &crawl
    request.prompt_tokens: 3781
    request.prefill_rate: 5
    request.prefill_time: 756s
    request.generated_tokens: 360
    request.decode_rate: 8
  - &no_reuse {server.busy: true, request.alone: true, request.cached_tokens: 0, request.prefill_rate: 100}
  - &turn {<<: *no_reuse, request.prompt_tokens: 2000, request.prefill_time: 20s, request.prompt_growth: 150}
  - &on_cuda {config.flash_attention: "off", server.backend: cuda, config.context: 32768}
  - &fires {server.name: main, expect: firing, never_says: unknown}

tests:
  prefill-slow:
    far under the baseline, and not just once:
      - {server.busy: true, request.prefill_rate: 900, request.prefill_baseline: 2500, for: 1m, expect: quiet}
      - {request.prefill_rate: 900, request.prefill_baseline: 2500, for: 1m, expect: firing, says: "2,500 tok/s"}
    a large prompt at the speed of decode, and its recovery:
      - {<<: *crawl, server.busy: true, expect: firing, says: [5 tok/s, 8 tok/s]}
      - {<<: *crawl, request.prefill_rate: 300, request.prefill_time: 12s, requests: 2, expect: resolved}
    quiet - short or cached prompts:
      - {<<: *crawl, server.busy: true, request.prompt_tokens: 60, request.prefill_time: 12s, requests: 5, expect: quiet}
    quiet - a warm-up of some seconds:
      - {<<: *crawl, server.busy: true, request.first: true, request.prefill_time: 20s, expect: quiet}
    quiet - slots that work in parallel:
      - {<<: *crawl, server.busy: true, request.alone: false, requests: 5, expect: quiet}
    a tiny batch explains it:
      - {<<: *crawl, server.busy: true, config.ubatch: 2, expect: explained, messages: 0}
    essential - it needs no more than this:
      - &crawling {<<: *crawl, server.busy: true, requests: 3}
      - *fires
    gap - in request.prefill_rate:
      - {<<: *crawling, request.prefill_rate: unknown, expect: quiet}
      - {<<: *crawling, expect: firing}
      - {<<: *crawling, request.prefill_rate: unknown, for: 15m, expect: firing}
    it explains the late first token:
      - {<<: *crawling, expect: firing, others: {first-token-slow: explained}}
    heat explains it:
      - {server.busy: true, gpu.throttled_by_heat: true, request.prefill_rate: 900, request.prefill_baseline: 2500, requests: 4, for: 1m}
      - {expect: explained, messages: 0}
    threshold - large is 512 tokens:
      - {<<: *crawling, request.prompt_tokens: 500, request.prefill_time: 100s, expect: quiet}
      - {<<: *crawling, request.prompt_tokens: 520, request.prefill_time: 104s, expect: firing}
    threshold - noticeable is 10 s:
      - {<<: *crawling, request.decode_rate: 40, request.prefill_rate: 60, request.prompt_tokens: 582, request.prefill_time: 9.7s, expect: quiet}
      - {<<: *crawling, request.decode_rate: 40, request.prefill_rate: 60, request.prompt_tokens: 618, request.prefill_time: 10.3s, expect: firing}
    threshold - warm_up is a minute:
      - {<<: *crawl, server.busy: true, request.first: true, request.prefill_rate: 10, request.prompt_tokens: 580, request.prefill_time: 58s, expect: quiet}
      - {<<: *crawl, request.first: true, request.prefill_rate: 10, request.prompt_tokens: 620, request.prefill_time: 62s, expect: firing}
    threshold - barely_faster is twice the 8 tok/s of a reply:
      - {<<: *crawling, request.prefill_rate: 16.5, request.prefill_time: 229s, expect: quiet}
      - {<<: *crawling, request.prefill_rate: 15.5, request.prefill_time: 244s, expect: firing}
    threshold - halved is 50% of the usual speed:
      - {server.busy: true, request.prefill_rate: 1300, request.prefill_baseline: 2500, requests: 3, expect: quiet}
      - {request.prefill_rate: 1200, request.prefill_baseline: 2500, requests: 3, expect: firing}

  first-token-slow:
    a long wait, again and again:
      - {server.busy: true, request.prefill_time: 90s, request.prompt_tokens: 9000, request.prefill_rate: 100, requests: 3}
      - {expect: firing, says: "9,000 tokens"}
    quiet - one long document:
      - {server.busy: true, request.prefill_time: 10m}
      - {request.prefill_time: 2s, requests: 5, expect: quiet}
    essential - it needs no more than this:
      - &late {server.busy: true, request.prefill_time: 90s, requests: 5}
      - *fires
    gap - in request.prefill_time:
      - {<<: *late, request.prefill_time: unknown, expect: quiet}
      - {<<: *late, expect: firing}
      - {<<: *late, request.prefill_time: unknown, for: 15m, expect: firing}
    the wait is for the prompt:
      - {<<: *late, request.prompt_tokens: 9000, request.prefill_rate: 100, says: [for the prompt, less text], never_says: [slot, cold]}
    the wait is for a slot:
      - &behind {<<: [*late, *queue], server.queued_for: 5m, request.prefill_time: 2s, request.decode_time: 40s}
      - {for: 1m, expect: explained, says: [for a slot, -np], never_says: [prompt, cold]}
    the wait is for a cold start:
      - {<<: *late, event.load: 30s, request.first: true, says: [cold start, 30 s, Keep the model loaded], never_says: [prompt, slot]}
    quiet - a queue that moves quickly:
      - {<<: *behind, request.decode_time: 3s, expect: quiet}
    threshold - limit is a minute, and often is 3 times:
      - {<<: *late, request.prefill_time: 58s, expect: quiet}
      - {request.prefill_time: 62s, requests: 2, expect: quiet}
      - {request.prefill_time: 62s, expect: firing}

  input-too-large:
    the batch that takes the largest input:
      - {config.ubatch: 512, config.slot_context: 8192, model.trained_context: 8192, event.input_too_large: 1600}
      - {event.input_too_large: 700, expect: firing, says: "1,600 tokens", sets: {batch: 2000, ubatch: 2000}}
    the context must take it too:
      - {config.slot_context: 1024, config.slots: 2, event.input_too_large: 1000}
      - {expect: firing, sets: {batch: 1250, ubatch: 1250, context: 2500}}
    no more than the model takes:
      - {model.trained_context: 2048, event.input_too_large: 2000, expect: firing, sets: {batch: 2048, ubatch: 2048}}
    no batch helps beyond that:
      - {model.trained_context: 512, event.input_too_large: 900, expect: firing, says: into pieces, never_says: Raise}
    a build that logs no size:
      - {config.ubatch: 512, event.input_too_large: 0, expect: firing, sets: {batch: 2048, ubatch: 2048}}
    essential - it needs no more than this:
      - &too_large {event.input_too_large: 900}
      - *fires
    gap - the server vanishes:
      - {server.state: idle}
      - {gone: server, for: 1m, expect: quiet}
      - {<<: *too_large, expect: firing}
      - {gone: server, for: 5m, expect: firing, messages: 1}
    quiet - a request that failed for another reason:
      - {config.ubatch: 512, request.kind: embedding, request.outcome: failed, expect: quiet}
    threshold - margin is 1.25 times the input, while the model takes that:
      - {model.trained_context: 2048, event.input_too_large: 1600, sets: {batch: 2000, ubatch: 2000}}
      - {event.input_too_large: 1680, sets: {batch: 2048, ubatch: 2048}}

  flash-attention-off:
    off on CUDA with a large context:
      - {<<: *on_cuda, expect: firing, sets: {flash_attention: "on"}}
      - {config.flash_attention: "on", expect: resolved}
    only a hint once it was tried and measured slower:
      - {<<: *on_cuda, server.slower_with: '[{"flash_attention": "on"}]', severity: info, says: measured slower, sets: {}}
    quiet - auto, the CPU, Vulkan and a small context:
      - {<<: *on_cuda, config.flash_attention: auto, expect: quiet}
      - {<<: *on_cuda, server.backend: cpu, expect: quiet}
      - {<<: *on_cuda, server.backend: vulkan, expect: quiet}
      - {<<: *on_cuda, config.context: 2048, expect: quiet}
    essential - it needs no more than this:
      - *on_cuda
      - *fires
    gap - in config.flash_attention:
      - {<<: *on_cuda, config.flash_attention: unknown, expect: quiet}
      - {<<: *on_cuda, expect: firing}
      - {<<: *on_cuda, config.flash_attention: unknown, for: 15m, expect: firing}
    quiet - a GPU build with no layer on the GPU:
      - {<<: *on_cuda, server.gpu_layers: 0, expect: quiet}
    threshold - context is 8,192 tokens:
      - {<<: *on_cuda, config.context: 7936, expect: quiet}
      - {config.context: 8192, expect: firing}

  kv-cache-type:
    f32:
      - {config.cache_type_k: f32, expect: firing, sets: {cache_type_k: f16, cache_type_v: f16}}
    a pair that CUDA has no kernel for, though Vulkan has:
      - {config.cache_type_k: q8_0, config.cache_type_v: q4_0, server.flash_attention: true, server.backend: vulkan}
      - {expect: quiet}
      - {server.backend: cuda, config.cache_types_native: false, expect: firing, says: no GPU kernel}
    essential - it needs no more than this:
      - &f32 {config.cache_type_k: f32}
      - *fires
    gap - in config.cache_type_k:
      - {<<: *f32, config.cache_type_k: unknown, expect: quiet}
      - {<<: *f32, expect: firing}
      - {<<: *f32, config.cache_type_k: unknown, for: 15m, expect: firing}
    quiet - mixed types on Vulkan:
      - {config.cache_types_native: false, server.flash_attention: true, server.backend: vulkan, expect: quiet}

  prompt-cache-miss:
    a prompt that the server recognised:
      - {<<: *no_reuse, request.prompt_tokens: 3000, request.missed_tokens: 3000, request.repeated_tokens: 3000, request.cache_loss: unused}
      - {expect: firing, says: ["3,000 tokens", --swa-full]}
      - {<<: *no_reuse, request.prompt_tokens: 40, request.missed_tokens: 0, request.repeated_tokens: 0, requests: 9, for: 6m, expect: firing}
      - {<<: *no_reuse, request.prompt_tokens: 40, request.cached_tokens: 3000, request.missed_tokens: 0, request.repeated_tokens: 0, requests: 2, expect: resolved}
    growing prompts that keep getting no reuse:
      - {<<: *turn, request.repeated_tokens: 1850, requests: 3, expect: quiet}
      - {<<: *turn, request.repeated_tokens: 1850, expect: firing, says: trace -- CLIENT, never_says: [dates, -np]}
    a client that changes its text:
      - &lost {<<: *turn, request.repeated_tokens: 1850, request.client: aider, requests: 4}
      - <<: *lost
        request.cache_loss: changed
        request.matched_tokens: 479
        says: [again for aider, "from token 479 of 2,000", changing headers, trace -- aider]
        never_says: [--swa-full, -np, --cache-ram, context]
      - {<<: *lost, request.cache_loss: changed, says: near the start, never_says: "479"}
    a side request that pushes the chat out:
      - {<<: *lost, request.cache_loss: displaced, says: [-np, titles], never_says: [dates, --swa-full, --cache-ram]}
      - {<<: *lost, request.cache_loss: displaced, config.cache_ram: 0, sets: {cache_ram: "8589934592"}}
    a chat that is larger than the prompt cache:
      - repeat: 4
        steps:
          - {<<: *no_reuse, request.client: aider, request.prompt_tokens: 100, request.unsaved_size: 9GiB}
          - {<<: *lost, requests: 1, request.cache_loss: too_large}
        says: [18.0 GiB, --cache-ram]
        never_says: [dates, --swa-full, -np]
        sets: {cache_ram: "19327352832"}
      - {<<: *lost, requests: 1, request.cache_loss: too_large, host.memory_available: 4GiB, config.slots: 4}
      - {says: --no-cache-idle-slots, sets: {}}
    a chat whose old messages are dropped:
      - {<<: *lost, request.cache_loss: context, says: Raise the context, never_says: [dates, --swa-full, -np]}
    only its own client's recovery resolves it:
      - {<<: *lost, expect: firing}
      - &reused {<<: *turn, request.repeated_tokens: 0, request.prompt_tokens: 40, request.cached_tokens: 3000, request.client: opencode, requests: 9, expect: firing}
      - {<<: *reused, request.client: aider, requests: 2, expect: resolved}
    a healthy client between its requests does not hide it:
      - repeat: 4
        steps:
          - {<<: *no_reuse, request.prompt_tokens: 600, request.cached_tokens: 3000, request.repeated_tokens: 0}
          - {<<: *lost, requests: 1}
        expect: firing
    a chat that a full context cuts:
      - {<<: *turn, request.repeated_tokens: 1850, event.context_overflow: a prompt was cut short, requests: 4}
      - {expect: explained, others: {context-full: firing}}
    quiet - a few tokens, or a small part of a deep chat:
      - {<<: *no_reuse, request.prompt_tokens: 20, request.missed_tokens: 20, requests: 20, expect: quiet}
      - {<<: *no_reuse, request.prompt_tokens: 535, request.missed_tokens: 535, request.cached_tokens: 130000, expect: quiet}
    quiet - unrelated prompts, whose lengths go up and down:
      - repeat: 5
        steps:
          - {<<: *turn, request.repeated_tokens: 1850, requests: 2}
          - {<<: *turn, request.prompt_growth: -300, request.repeated_tokens: 0}
        expect: quiet
    essential - it needs no more than this:
      - &missed {server.busy: true, request.prompt_tokens: 3000, request.cached_tokens: 0, request.missed_tokens: 3000, request.prefill_rate: 100}
      - *fires
    gap - in request.cached_tokens:
      - {<<: *missed, request.cached_tokens: unknown, expect: quiet}
      - {<<: *missed, expect: firing}
      - {<<: *missed, request.cached_tokens: unknown, for: 15m, expect: firing}
    threshold - long is 500 tokens:
      - {<<: *missed, request.prompt_tokens: 490, request.missed_tokens: 490, expect: quiet}
      - {<<: *missed, request.prompt_tokens: 510, request.missed_tokens: 510, expect: firing}
    threshold - without_timings is 3,000 tokens:
      - {server.busy: true, server.reprocessing: 2900, expect: quiet}
      - {server.reprocessing: 3100, expect: firing}
    threshold - very_long is 4,096 tokens, from which two in a row are enough:
      - {<<: *turn, request.prompt_tokens: 4000, request.repeated_tokens: 3850, requests: 2, expect: quiet}
      - &unrelated {<<: *turn, request.prompt_growth: -2000, request.repeated_tokens: 0}
      - {<<: *turn, request.prompt_tokens: 4200, request.repeated_tokens: 4050, requests: 2, expect: firing}
    threshold - of_the_prompt is 25%:
      - {<<: *missed, request.cached_tokens: 9400, expect: quiet}
      - {<<: *missed, request.cached_tokens: 8600, expect: firing}
    threshold - mostly is 75% of 2,000 tokens:
      - {<<: *turn, request.prompt_growth: 540, request.repeated_tokens: 1460, requests: 4, expect: quiet}
      - {<<: *turn, request.prompt_growth: 460, request.repeated_tokens: 1540, requests: 4, expect: firing}
    threshold - lost is 2 s, and of_the_time is 10%:
      - &again {<<: *turn, request.repeated_tokens: 1850, request.prefill_rate: 1000, requests: 4, request.prefill_time: 1.9s, expect: quiet}
      - {<<: *again, request.prefill_time: 2.1s, request.duration: 22s, expect: quiet}
      - {<<: *again, request.prefill_time: 2.1s, request.duration: 20s, expect: firing}
    threshold - costly is a minute, from which one is enough:
      - {<<: *turn, request.prompt_growth: 0, request.repeated_tokens: 2000, request.prefill_rate: 34, request.prefill_time: 58s, expect: quiet}
      - *unrelated
      - {<<: *turn, request.prompt_growth: 0, request.repeated_tokens: 2000, request.prefill_rate: 32, request.prefill_time: 62s, expect: firing}

  small-batch:
    a tiny batch is reported at once, and a restart with the fix resolves it:
      - {config.batch: 8, config.ubatch: 8, request.prompt_tokens: 400, request.prefill_rate: 86}
      - {expect: firing, says: [8 tokens, 86 tok/s], sets: {batch: 2048, ubatch: 512}, messages: 1}
      - {gone: server, for: 1m, expect: firing}
      - {config.batch: 2048, config.ubatch: 512, expect: resolved, messages: 2}
    a long sleep does not make it news again:
      - {config.ubatch: 8, server.state: idle, expect: firing}
      - {server.state: sleeping, for: 2h}
      - {server.state: idle, for: 10s, expect: firing, messages: 1}
    either size alone is enough to tell:
      - {config.batch: 16, expect: firing, severity: warning}
      - {gone: server, config.batch: 2048, config.ubatch: 32, says: 32 tokens}
    the speed of short prompts is not quoted:
      - {config.ubatch: 8, request.prompt_tokens: 12, request.prefill_rate: 31, never_says: tok/s}
    quiet - -b 512 is fine, and so is -ub 128:
      - {config.batch: 512, config.ubatch: 512, for: 1m, expect: quiet}
      - {config.ubatch: 128, for: 1m, expect: quiet}
    the default with experts on the CPU is a hint that is not sent:
      - {config.batch: 2048, config.ubatch: 512, config.experts_on_cpu: true, gpu.vram_free: 300MiB, for: 1m, expect: quiet}
      - {gpu.vram_free: 3GiB}
      - {expect: firing, severity: info, sets: {batch: 2048, ubatch: 2048}, messages: 0}
    quiet - unknown settings:
      - {server.busy: true, for: 1m, expect: quiet}
    essential - it needs no more than this:
      - &tiny {config.ubatch: 8}
      - *fires
    gap - in config.ubatch:
      - {<<: *tiny, config.ubatch: unknown, expect: quiet}
      - {<<: *tiny, expect: firing}
      - {<<: *tiny, config.ubatch: unknown, for: 15m, expect: firing}
    threshold - smallest is 128 tokens:
      - {config.ubatch: 128, expect: quiet}
      - {config.ubatch: 120, expect: firing, severity: warning}
    threshold - room is 1 GiB free, and for_cpu_experts is 2,048 tokens:
      - {config.ubatch: 512, config.experts_on_cpu: true, gpu.vram_free: 980MiB, expect: quiet}
      - {gpu.vram_free: 1070MiB, expect: firing, sets: {batch: 2048, ubatch: 2048}}

  requests-queued:
    the first seconds of a queue that lasts count as waiting too:
      - repeat: 6
        steps:
          - {<<: *queue, server.queued_for: 0s to 8s, for: 10s}
          - {server.busy: false, server.queued: 0, for: 10s}
      - {expect: firing, messages: 1}
    a lasting queue asks for slots and the context that they need:
      - {<<: *queue, for: 1m, expect: firing, sets: {slots: 3, context: 12288}}
      - {server.queued: 0, for: 3m, expect: resolved, messages: 2}
    queues in one burst after another add up:
      - repeat: 5
        steps:
          - {<<: *queue, for: 12s}
          - {server.busy: false, server.queued: 0, for: 1m}
      - {expect: firing, messages: 1}
    quiet - a short burst:
      - {<<: *queue, for: 20s}
      - {server.queued: 0, for: 2m, expect: quiet}
    quiet - bursts of a few seconds:
      - repeat: 30
        steps:
          - {<<: *queue, server.queued_for: 0s to 4s, for: 6s}
          - {server.busy: false, server.queued: 0, for: 1m}
      - {expect: quiet, messages: 0}
    slots that share one pool get no command that would multiply it:
      - {<<: *queue, config.slots: 4, config.context: 4096, for: 1m, sets: {}}
    a flood gets no absurd command:
      - {<<: *queue, server.queued: 200, for: 1m, says: fewer requests, sets: {}}
    essential - it needs no more than this:
      - &queued {server.busy: true, server.queued: 1, for: 3m}
      - *fires
    gap - in server.queued:
      - {<<: *queued, server.queued: unknown, expect: quiet}
      - {<<: *queued, expect: firing}
      - {<<: *queued, server.queued: unknown, for: 15m, expect: firing}
    threshold - waiting is 50% of the time:
      - {server.busy: true, repeat: 5, steps: [{server.queued: 0, for: 10s}, {server.queued: 1, for: 10s}], expect: quiet}
      - {repeat: 5, steps: [{server.queued: 0, for: 8s}, {server.queued: 1, for: 12s}], expect: firing}
    threshold - burst is 5 s:
      - {<<: *queue, server.queued_for: 4.8s, for: 1m, expect: quiet}
      - {server.queued_for: 5.2s, for: 1m, expect: firing}
    threshold - most_slots is 16:
      - {<<: *queue, server.queued: 15, for: 1m, sets: {slots: 16, context: 65536}}
      - {server.queued: 16, sets: {}}

  prompt-cache-slow:
    essential - it needs no more than this:
      - &swapping {server.busy: true, request.cache_swap_time: 30s, request.cached_tokens: 2000, request.prefill_rate: 400, expect: quiet}
      - {<<: *swapping, server.name: main, expect: firing, never_says: unknown, sets: {cache_ram: 0}}
    gap - in request.cache_swap_time:
      - {<<: *swapping, request.cache_swap_time: unknown}
      - *swapping
      - {<<: *swapping, expect: firing}
      - {<<: *swapping, request.cache_swap_time: unknown, for: 15m, requests: 6, expect: firing}
    quiet - it spares a long prompt:
      - {<<: *swapping, request.cached_tokens: 60000, requests: 5}
    quiet - a second or two:
      - {<<: *swapping, request.cache_swap_time: 2s, request.cached_tokens: 0, requests: 5}
    threshold - noticeable is 5 s, and often is twice:
      - {<<: *swapping, request.cached_tokens: 400, request.cache_swap_time: 4.8s, requests: 5, expect: quiet}
      - {<<: *swapping, request.cached_tokens: 400, request.cache_swap_time: 5.2s, expect: quiet}
      - {<<: *swapping, request.cached_tokens: 400, request.cache_swap_time: 5.2s, expect: firing}
    threshold - times is twice the 5 s that it spares:
      - {<<: *swapping, request.cache_swap_time: 9.6s, requests: 5, expect: quiet}
      - {<<: *swapping, request.cache_swap_time: 10.4s, requests: 5, expect: firing}

  vision-on-cpu:
    essential - it needs no more than this:
      - &seeing {server.busy: true, config.vision_offload: false, request.image_time: 20s, request.prefill_time: 22s}
      - *fires
    gap - in request.image_time:
      - {<<: *seeing, request.image_time: unknown, expect: quiet}
      - {<<: *seeing, expect: firing}
      - {<<: *seeing, request.image_time: unknown, for: 15m, expect: firing}
    it explains the slow prompt, and the command drops the flag:
      - {<<: *seeing, request.prompt_tokens: 1000, request.prefill_rate: 45, request.decode_rate: 30, request.generated_tokens: 80}
      - {expect: firing, sets: {vision_offload: true}, others: {prefill-slow: explained}}
    without a GPU it is a hint:
      - {<<: *seeing, server.gpu_found: false, severity: info, sets: {}}
    quiet - no images:
      - {<<: *seeing, request.image_time: unknown, expect: quiet}
    quiet - a small part of a long prompt:
      - {<<: *seeing, request.image_time: 4s, expect: quiet}
    quiet - on the GPU:
      - {<<: *seeing, config.vision_offload: true, expect: quiet}
    threshold - noticeable is 3 s, and mostly is 50% of the wait:
      - {<<: *seeing, request.image_time: 2.9s, request.prefill_time: 4s, requests: 3, expect: quiet}
      - {<<: *seeing, request.image_time: 3.1s, request.prefill_time: 6.4s, requests: 3, expect: quiet}
      - {<<: *seeing, request.image_time: 3.1s, request.prefill_time: 6s, requests: 3, expect: firing}
