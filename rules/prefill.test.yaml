given:
  - &queue {server.busy: true, server.queued: 2, config.slots: 1, config.slot_context: 4096}

tests:
  small-batch:
    a tiny batch is reported at once, and a restart with the fix resolves it:
      - {config.batch: 8, config.ubatch: 8, request.prompt_tokens: 400, request.prefill_rate: 86}
      - {expect: firing, says: [8 tokens, 86 tok/s], sets: {batch: 2048, ubatch: 512}, messages: 1}
      - {gone: server, for: 1m, expect: firing}
      - {config.batch: 2048, config.ubatch: 512, expect: resolved, messages: 2}
    either size alone is enough to tell:
      - {config.batch: 16, expect: firing, severity: warning}
      - {gone: server, config.batch: 2048, config.ubatch: 32, says: 32 tokens}
    the speed of short prompts is not quoted:
      - {config.ubatch: 8, request.prompt_tokens: 12, request.prefill_rate: 31, never_says: tok/s}
    -b 512 is fine, and so is -ub 128:
      - {config.batch: 512, config.ubatch: 512, for: 1m, expect: quiet}
      - {config.ubatch: 128, for: 1m, expect: quiet}
    the default with experts on the CPU is a hint that is not sent:
      - {config.batch: 2048, config.ubatch: 512, config.experts_on_cpu: true, for: 1m}
      - {expect: firing, severity: info, sets: {batch: 2048, ubatch: 2048}, messages: 0}
    unknown settings are quiet:
      - {server.busy: true, for: 1m, expect: quiet}

  requests-queued:
    a lasting queue asks for slots and the context that they need:
      - {<<: *queue, for: 1m, expect: firing, sets: {slots: 3, context: 12288}}
      - {server.queued: 0, for: 3m, expect: resolved, messages: 2}
    queues in one burst after another add up:
      - repeat: 5
        steps:
          - {<<: *queue, for: 12s}
          - {server.busy: false, server.queued: 0, for: 1m}
      - {expect: firing, messages: 1}
    a short burst is quiet:
      - {<<: *queue, for: 20s}
      - {server.queued: 0, for: 2m, expect: quiet}
    a flood gets no absurd command:
      - {<<: *queue, server.queued: 200, for: 1m, says: fewer requests, sets: {}}
    it speaks with the queue alone known, and a gap resolves nothing:
      - {server.busy: true, server.queued: 1, for: 1m, expect: firing, says: -np}
      - {server.queued: unknown, for: 10m, expect: firing, messages: 1}
