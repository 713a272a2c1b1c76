given:
  - &drafting {server.busy: true, request.drafted_tokens: 300, request.generated_tokens: 200, request.decode_rate: 20}
  - &q2 {model.quantization: Q2_K - Medium, model.bits_per_weight: 3.2, model.size: 3GiB, fit.kv: 1GiB}

tests:
  too-many-threads:
    more threads than CPUs, on the CPU:
      - {config.threads: 48, server.cpus: 8, host.cpu_cores: 4, server.cpu_bound: true, expect: firing, sets: {threads: 4}}
    with everything on the GPU it does not matter:
      - {config.threads: 48, server.cpus: 8, server.cpu_bound: false, expect: quiet}
      - {server.cpu_bound: true, expect: firing, sets: {threads: 8}}
    as many threads as CPUs:
      - {config.threads: 8, server.cpus: 8, server.cpu_bound: true, expect: quiet}

  cpu-contention:
    waiting behind other programs, which it names:
      - {server.busy: true, server.cpu_wait: 50%, host.top_cpu: cc1plus (98% of a core), for: 30s}
      - {expect: firing, says: [50%, cc1plus]}
      - {server.cpu_wait: unknown, for: 5m, expect: firing}
      - {server.cpu_wait: 1%, for: 1m, expect: resolved}
    its own threads waiting for each other:
      - {server.busy: true, server.cpu_wait: 80%, host.cpus: 8, host.cpu_usage: 100%, server.cpu_usage: 7.9, for: 5m, expect: quiet}
    a busy machine on which it gets its turn:
      - {server.busy: true, server.cpu_wait: 3%, host.cpus: 8, host.cpu_usage: 100%, server.cpu_usage: 1, for: 5m, expect: quiet}

  gpu-contention:
    another program computes:
      - {server.busy: true, gpu.utilization_others: 60%, gpu.other_programs: blender (60% busy), for: 30s}
      - {expect: firing, says: blender}
    another program holds VRAM that the model needs:
      - {server.busy: true, gpu.vram_others: 6GiB, server.cpu_bound: false, for: 5m, expect: quiet}
      - {server.cpu_bound: true, for: 30s, expect: firing}
    a desktop's usual share:
      - {server.busy: true, gpu.vram_others: 1200MiB, gpu.utilization_others: 8%, server.cpu_bound: true, for: 5m, expect: quiet}

  server-overhead:
    a debug build:
      - {server.debug_build: true, expect: firing, severity: warning, never_says: --log-disable}
    debug logging is a hint:
      - {config.debug_logging: true, severity: info, says: -lv 4}
    trace level:
      - {config.debug_logging: false, expect: quiet}

  speculation-backfires:
    few drafts are accepted:
      - {<<: *drafting, request.accepted_tokens: 45, expect: quiet}
      - {<<: *drafting, request.accepted_tokens: 45, expect: firing, says: 15%}
    most are accepted:
      - {<<: *drafting, request.accepted_tokens: 200, requests: 5, expect: quiet}
    it is faster all the same:
      - {server.busy: true, request.generated_tokens: 200, request.decode_rate: 15}
      - {<<: *drafting, request.accepted_tokens: 45, requests: 5, expect: quiet}

  low-bit-quant:
    room for Q4_K_M:
      - {<<: *q2, fit.vram_free: 12GiB, expect: firing, severity: info, says: 4.6 GiB}
    no room for it:
      - {<<: *q2, fit.vram_free: 6GiB, expect: quiet}

  speed-regression:
    it names the change, and explains the slowness:
      - {server.busy: true, request.decode_rate: 25, request.decode_baseline: 40, request.changed: the build went from a to b, requests: 6, for: 1m}
      - {for: 30s, expect: firing, says: [from a to b, 40 tok/s], others: {decode-slow: explained}}
      - {request.decode_rate: 40, request.decode_baseline: 40, request.changed: none, requests: 6, for: 3m, expect: resolved}
      - {request.decode_rate: 30, request.decode_baseline: 40, request.changed: none, requests: 6, for: 3m, expect: quiet}
    a change that costs nothing:
      - {server.busy: true, request.decode_rate: 39, request.decode_baseline: 40, request.changed: the build went from a to b, requests: 9, for: 3m, expect: quiet}
    slowness with no change:
      - {server.busy: true, request.changed: none, request.decode_rate: 25, request.decode_baseline: 40, requests: 9, for: 3m, expect: quiet}

  decode-slow:
    well under the baseline, and a gap resolves nothing:
      - {server.busy: true, request.depth: 900, request.decode_rate: 20, request.decode_baseline: 40, requests: 4, for: 1m}
      - {for: 30s, expect: firing, says: [20 tok/s, 40 tok/s]}
      - {request.decode_rate: 40, requests: 6, for: 2m, expect: firing}
      - {request.decode_rate: 39, request.decode_baseline: 40, requests: 5, for: 2m, expect: resolved, messages: 2}
    a cause explains it:
      - {server.busy: true, gpu.throttled_by_heat: true, request.decode_rate: 20, request.decode_baseline: 40, requests: 6, for: 2m}
      - {expect: explained, messages: 0}
    a deep chat at its usual speed:
      - {server.busy: true, request.decode_rate: 40 to 12, request.decode_baseline: 42 to 13, requests: 20, for: 5m, expect: quiet}
    one slow reply:
      - {server.busy: true, request.decode_rate: 40, request.decode_baseline: 40, requests: 4, for: 1m}
      - {request.decode_rate: 4, request.decode_baseline: 40, for: 3m, expect: quiet}
    parallel and tiny replies have no baseline:
      - {server.busy: true, request.decode_rate: 4, requests: 9, for: 3m, expect: quiet}
    speculation varies:
      - {server.busy: true, config.speculative: true, request.decode_rate: 25, request.decode_baseline: 40, requests: 9, for: 3m, expect: quiet}
