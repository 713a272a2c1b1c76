given:
  - &drafting {server.busy: true, request.drafted_tokens: 300, request.generated_tokens: 200, request.decode_rate: 20}
  - &q2 {model.quantization: Q2_K - Medium, model.bits_per_weight: 3.2, model.size: 3GiB, fit.kv: 1GiB}

tests:
  too-many-threads:
    more threads than CPUs, on the CPU:
      - {config.threads: 48, server.cpus: 8, host.cpu_cores: 4, server.gpu_found: false, expect: firing, sets: {threads: 4}}
    with everything on the GPU it does not matter:
      - {config.threads: 48, server.cpus: 8, server.gpu_layers: 41, model.layers: 41, expect: quiet}
      - {config.experts_on_cpu: true, expect: firing, sets: {threads: 8}}
    as many threads as CPUs:
      - {config.threads: 8, server.cpus: 8, server.gpu_found: false, expect: quiet}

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
