# The first token is late.
rules:
  - id: small-batch
    description: >
      A prompt is read in steps of -ub tokens, capped by -b. Tiny steps leave the hardware idle and make prompts
      several times slower, while generation stays as it was. From 128 up the gain is small, except with MoE experts
      on the CPU, where larger steps than the default still pay; that case is only a hint.
    params: {smallest: 128, for_cpu_experts: 2048}
    when: >
      default(config.ubatch, config.batch) < params.smallest
      or (default(config.experts_on_cpu, false) and config.ubatch <= 512)
    hint_if: config.ubatch >= params.smallest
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
      - if: not default(config.experts_on_cpu, false)
        text: Restart with the default batch sizes, -b 2048 -ub 512.
        set: {batch: 2048, ubatch: 512}
      - if: config.experts_on_cpu
        text: Restart with -b {number(params.for_cpu_experts)} -ub {number(params.for_cpu_experts)}, if VRAM allows.
        set: {batch: "{params.for_cpu_experts}", ubatch: "{params.for_cpu_experts}"}

  - id: requests-queued
    description: >
      More requests arrive than there are slots, so some wait before their first token. The wait does not show in a
      reply's own timings. A short burst is normal.
    params: {waiting: 50%, most_slots: 16}
    while: server.busy
    when: share(server.queued > 0, 20s) > params.waiting
    for: 40s
    clear: server.queued == 0
    clear_for: 2m
    title: "Requests keep waiting for a slot on {server.name}"
    evidence:
      - "Up to {max(server.queued, 1m)} waited at once; the slots number {config.slots}."
    fix:
      - if: config.slots + max(server.queued, 1m) <= params.most_slots
        text: >
          Add slots, with the context that they need, if memory allows:
          -np {number(config.slots + max(server.queued, 1m))}
          -c {number(config.slot_context * (config.slots + max(server.queued, 1m)))}.
        set:
          slots: "{config.slots + max(server.queued, 1m)}"
          context: "{config.slot_context * (config.slots + max(server.queued, 1m))}"
      - Have clients send fewer requests at once. More slots (-np) help only with more context (-c), which they split.
