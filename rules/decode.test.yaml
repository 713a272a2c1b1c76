given:
  - &drafting {server.busy: true, request.drafted_tokens: 300, request.generated_tokens: 200, request.decode_rate: 20}
  - &q2 {model.quantization: Q2_K - Medium, model.bits_per_weight: 3.2, model.size: 3GiB, fit.kv: 1GiB}
  - &crawling
    {server.cpu_bound: false, gpu.throttled_by_heat: false, server.cpu_wait: 0%, server.major_faults: 0/s,
     request.decode_rate: 1, request.expected_decode_rate: 1.5, request.depth: 900, request.alone: true, request.generated_tokens: 200, requests: 5}
  - &fires {server.name: main, expect: firing, never_says: unknown}

tests:
  too-many-threads:
    more threads than CPUs, on the CPU:
      - {config.threads: 48, server.cpus: 8, host.cpu_cores: 4, server.cpu_bound: true, expect: firing, sets: {threads: 4}}
    with everything on the GPU it does not matter:
      - {config.threads: 48, server.cpus: 8, server.cpu_bound: false, expect: quiet}
      - {server.cpu_bound: true, expect: firing, sets: {threads: 8}}
    every hyperthread is a warning, and a few of them a hint:
      - {config.threads: 16, server.cpus: 16, server.cores: 8, server.cpu_bound: true, severity: warning, sets: {threads: 8}}
      - {config.threads: 10, severity: info}
    a CPU with two kinds of core is given its fast ones, unless they are few:
      - {config.threads: 32, server.cpus: 32, server.cores: 24, server.fast_cores: 8, server.cpu_bound: true, sets: {threads: 8}}
      - {config.threads: 12, server.cpus: 12, server.cores: 10, server.fast_cores: 2, sets: {threads: 10}}
    quiet - as many threads as cores:
      - {config.threads: 8, server.cpus: 16, server.cores: 8, server.cpu_bound: true, expect: quiet}
    essential - it needs no more than this:
      - &threads {config.threads: 48, server.cpus: 8, server.cpu_bound: true}
      - *fires
    gap - in server.cpu_bound:
      - {<<: *threads, server.cpu_bound: unknown, expect: quiet}
      - {<<: *threads, expect: firing}
      - {<<: *threads, server.cpu_bound: unknown, for: 15m, expect: firing}
    quiet - full offload:
      - {<<: *threads, server.cpu_bound: false, expect: quiet}
    threshold - few_more is 130% of the cores:
      - {config.threads: 20, server.cpus: 32, server.cores: 16, server.cpu_bound: true, severity: info}
      - {config.threads: 21, severity: warning}
    threshold - enough is 4 fast cores:
      - {config.threads: 16, server.cpus: 16, server.cores: 12, server.fast_cores: 3, server.cpu_bound: true, sets: {threads: 12}}
      - {server.fast_cores: 4, sets: {threads: 4}}

  cpu-contention:
    waiting behind other programs, which it names:
      - {server.busy: true, server.cpu_wait: 50%, host.top_cpu: cc1plus (98% of a core), for: 30s}
      - {expect: firing, says: [50%, cc1plus]}
      - {server.cpu_wait: unknown, for: 5m, expect: firing}
      - {server.cpu_wait: 1%, for: 1m, expect: resolved}
    a single thread is not told to be fewer:
      - {server.busy: true, server.cpu_wait: 50%, config.threads: 1, for: 30s, never_says: fewer threads}
    quiet - its own threads waiting for each other:
      - {server.busy: true, server.cpu_wait: 80%, host.cpus: 8, host.cpu_usage: 100%, server.cpu_usage: 7.9, for: 5m, expect: quiet}
    quiet - a busy machine on which it gets its turn:
      - {server.busy: true, server.cpu_wait: 3%, host.cpus: 8, host.cpu_usage: 100%, server.cpu_usage: 1, for: 5m, expect: quiet}
    essential - it needs no more than this:
      - &waiting {server.busy: true, server.cpu_wait: 50%, for: 1m}
      - *fires
    gap - in server.cpu_wait:
      - {<<: *waiting, server.cpu_wait: unknown, expect: quiet}
      - {<<: *waiting, expect: firing}
      - {<<: *waiting, server.cpu_wait: unknown, for: 15m, expect: firing}
    threshold - waiting is 20% of its threads' time:
      - {<<: *waiting, server.cpu_wait: 19%, expect: quiet}
      - {<<: *waiting, server.cpu_wait: 21%, expect: firing}
      - {<<: *waiting, server.cpu_wait: 19%, expect: resolved}
    threshold - others is half a core:
      - {<<: *waiting, host.cpus: 8, host.cpu_usage: 100%, server.cpu_usage: 7.52, expect: quiet}
      - {<<: *waiting, server.cpu_usage: 7.48, expect: firing}

  gpu-contention:
    another program computes:
      - {server.busy: true, gpu.utilization_others: 60%, gpu.other_programs: blender (60% busy), for: 30s}
      - {expect: firing, says: blender}
    another program holds VRAM that the model needs:
      - {server.busy: true, gpu.vram_others: 6GiB, server.cpu_bound: false, for: 5m, expect: quiet}
      - {server.cpu_bound: true, for: 30s, expect: firing}
    quiet - a desktop's usual share:
      - {server.busy: true, gpu.vram_others: 1200MiB, gpu.utilization_others: 8%, server.cpu_bound: true, for: 5m, expect: quiet}
    essential - it needs no more than this:
      - &shared {server.busy: true, gpu.utilization_others: 60%, gpu.name: card, for: 1m}
      - *fires
    gap - in gpu.utilization_others:
      - {<<: *shared, gpu.utilization_others: unknown, expect: quiet}
      - {<<: *shared, expect: firing}
      - {<<: *shared, gpu.utilization_others: unknown, for: 15m, expect: firing}
    quiet - experts on the CPU on purpose:
      - {server.busy: true, gpu.vram_others: 6GiB, server.cpu_bound: true, config.experts_on_cpu: true, for: 1m, expect: quiet}
    threshold - vram is 2 GiB:
      - {server.busy: true, server.cpu_bound: true, gpu.vram_others: 1.9GiB, for: 30s, expect: quiet}
      - {gpu.vram_others: 2.1GiB, for: 30s, expect: firing}
    threshold - busy is 30% of the GPU's time:
      - {server.busy: true, gpu.utilization_others: 29%, for: 30s, expect: quiet}
      - {gpu.utilization_others: 31%, for: 40s, expect: firing}

  server-overhead:
    a debug build:
      - {server.debug_build: true, expect: firing, severity: warning, never_says: --log-disable}
    debug logging is a hint:
      - {config.debug_logging: true, config.log_level: 5, severity: info, says: -lv 4}
    a build for which level 4 is debug is not told to use it:
      - {config.debug_logging: true, says: prompts, never_says: -lv 4}
    quiet - trace level:
      - {config.debug_logging: false, expect: quiet}
    essential - it needs no more than this:
      - &debug {server.debug_build: true}
      - *fires
    gap - in server.debug_build:
      - {<<: *debug, server.debug_build: unknown, expect: quiet}
      - {<<: *debug, expect: firing}
      - {<<: *debug, server.debug_build: unknown, for: 15m, expect: firing}

  speculation-backfires:
    few drafts are accepted:
      - {<<: *drafting, request.accepted_tokens: 45, expect: quiet}
      - {<<: *drafting, request.accepted_tokens: 45, expect: firing, says: 15%}
    drafts that are accepted, and slower than none:
      - {<<: *drafting, request.accepted_tokens: 130, request.tokens_per_step: 2.9, request.undrafted_decode_rate: 28, requests: 3, for: 6s}
      - {expect: firing, says: [28 tok/s, 2.9 tokens], sets: {draft_model: unset, draft_type: unset}}
    a server without a log needs only the two speeds:
      - {server.busy: true, request.decode_rate: 18, request.undrafted_decode_rate: 25, requests: 3, for: 6s, expect: firing}
    quiet - long drafts, of which a low share still makes long steps:
      - {<<: *drafting, request.drafted_tokens: 460, request.accepted_tokens: 127, request.tokens_per_step: 2.7, requests: 5, expect: quiet}
    quiet - few are accepted, yet it is faster than the same model was without:
      - {<<: *drafting, request.accepted_tokens: 45, request.undrafted_decode_rate: 17, requests: 5, expect: quiet}
    quiet - most are accepted:
      - {<<: *drafting, request.accepted_tokens: 200, requests: 5, expect: quiet}
    quiet - it is faster all the same:
      - {server.busy: true, request.generated_tokens: 200, request.decode_rate: 15}
      - {<<: *drafting, request.accepted_tokens: 45, requests: 5, expect: quiet}
    essential - it needs no more than this:
      - &rejected {server.busy: true, request.drafted_tokens: 300, request.accepted_tokens: 45, requests: 5}
      - *fires
    gap - in request.accepted_tokens:
      - {<<: *rejected, request.accepted_tokens: unknown, expect: quiet}
      - {<<: *rejected, expect: firing}
      - {<<: *rejected, request.accepted_tokens: unknown, requests: 20, expect: firing}
    quiet - few drafts so far:
      - {<<: *rejected, requests: 1, expect: quiet}
    threshold - accepted is 30% of 300 drafted tokens:
      - {<<: *rejected, request.accepted_tokens: 93, expect: quiet}
      - {<<: *rejected, request.accepted_tokens: 87, requests: 10, expect: firing}
    threshold - per_step is 1.8 tokens:
      - {<<: *rejected, request.tokens_per_step: 1.85, expect: quiet}
      - {<<: *rejected, request.tokens_per_step: 1.75, requests: 10, expect: firing}
    threshold - enough is 500 drafted tokens:
      - {server.busy: true, request.drafted_tokens: 490, request.accepted_tokens: 70, expect: quiet}
      - {request.drafted_tokens: 20, request.accepted_tokens: 3, expect: firing}
    threshold - slowed_to is 90% of the speed without drafts:
      - {server.busy: true, request.decode_rate: 23, request.undrafted_decode_rate: 25, requests: 5, expect: quiet}
      - {request.decode_rate: 22, request.undrafted_decode_rate: 25, requests: 5, expect: firing}

  low-bit-quant:
    room for Q4_K_M:
      - {<<: *q2, fit.vram_free: 12GiB, expect: firing, severity: info, says: 4.6 GiB}
    quiet - no room for it:
      - {<<: *q2, fit.vram_free: 6GiB, expect: quiet}
    essential - it needs no more than this:
      - &roomy {<<: *q2, fit.vram_free: 12GiB}
      - *fires
    gap - in fit.vram_free:
      - {<<: *roomy, fit.vram_free: unknown, expect: quiet}
      - {<<: *roomy, expect: firing}
      - {<<: *roomy, fit.vram_free: unknown, for: 15m, expect: firing}
    threshold - low is 4.2 bits a weight:
      - {<<: *roomy, model.quantization: Q3_K - Large, model.bits_per_weight: 4.3, expect: quiet}
      - {model.bits_per_weight: 4.1, expect: firing}
    threshold - q4_k_m is 4.9 bits a weight and margin is 1 GiB, which with the cache make 6.6 GiB:
      - {<<: *q2, fit.vram_free: 6.55GiB, expect: quiet}
      - {fit.vram_free: 6.65GiB, expect: firing}

  speed-regression:
    it names the change and its pair of speeds, and explains the slowness:
      - &changed
        {server.busy: true, server.launcher: direct, request.decode_rate: 25, request.decode_baseline: 40, request.of_before: 62%,
         request.slowed_phase: decode, request.rate_before: 40, request.rate_since: 25,
         request.changed: the build went from a to b, request.build_before: a, requests: 6, for: 1m}
      - {for: 30s, expect: firing, says: [38% slower, from a to b, 40 tok/s, go back to build a], others: {decode-slow: explained}}
      - {request.decode_rate: 37, request.decode_baseline: 40, request.of_before: 93%, requests: 6, for: 3m, expect: firing}
      - {request.decode_rate: 40, request.decode_baseline: 40, request.of_before: 100%, requests: 6, for: 3m, expect: resolved}
    quiet - a change that costs little:
      - {<<: *changed, request.of_before: 92%, for: 3m, expect: quiet}
    quiet - slowness with no change:
      - {server.busy: true, request.changed: none, request.of_before: 100%, request.decode_rate: 25, request.decode_baseline: 40, requests: 9, for: 3m, expect: quiet}
    essential - it needs no more than this:
      - &slower {server.busy: true, request.of_before: 62%, requests: 6, for: 2m}
      - *fires
    gap - in request.of_before:
      - {<<: *slower, request.of_before: unknown, expect: quiet}
      - {<<: *slower, expect: firing}
      - {<<: *slower, request.of_before: unknown, for: 15m, expect: firing}
    a change of flags is undone by a command:
      - {<<: *slower, server.setup: new, request.undo: '{"threads": "8"}', expect: firing, says: Undo it, sets: {threads: 8}}
      - {<<: *slower, server.setup: old, request.of_before: 100%, expect: resolved, messages: 2}
    an update of Ollama slows reading:
      - {<<: *changed, server.launcher: ollama, request.slowed_phase: prefill, says: [reads prompts at 25 tok/s, OLLAMA_VERSION=a]}
    threshold - slowed_to is 90% of the former speed, and recovered is 95%:
      - {server.busy: true, request.of_before: 91%, requests: 3, for: 30s, expect: quiet}
      - {request.of_before: 89%, requests: 3, for: 30s, expect: firing}
      - {request.of_before: 94%, expect: firing}
      - {request.of_before: 96%, expect: resolved}

  decode-slow:
    quiet - slow replies with usual ones between them:
      - repeat: 6
        steps:
          - {server.busy: true, request.decode_rate: 26, request.decode_baseline: 40, requests: 2, for: 30s}
          - {request.decode_rate: 38, request.decode_baseline: 40, for: 10s}
        expect: quiet
    well under the baseline, and a gap resolves nothing:
      - {server.busy: true, request.depth: 900, request.decode_rate: 20, request.decode_baseline: 40, requests: 4, for: 1m}
      - {for: 30s, expect: firing, says: [20 tok/s, 40 tok/s]}
      - {request.decode_rate: 40, requests: 6, for: 2m, expect: firing}
      - {request.decode_rate: 39, request.decode_baseline: 40, requests: 5, for: 2m, expect: resolved, messages: 2}
    a cause explains it:
      - {server.busy: true, gpu.throttled_by_heat: true, request.decode_rate: 20, request.decode_baseline: 40, requests: 6, for: 2m}
      - {expect: explained, messages: 0}
    quiet - a deep chat at its usual speed:
      - {server.busy: true, request.decode_rate: 40 to 12, request.decode_baseline: 42 to 13, requests: 20, for: 5m, expect: quiet}
    quiet - one slow reply:
      - {server.busy: true, request.decode_rate: 40, request.decode_baseline: 40, requests: 4, for: 1m}
      - {request.decode_rate: 4, request.decode_baseline: 40, for: 3m, expect: quiet}
    quiet - parallel and tiny replies have no baseline:
      - {server.busy: true, request.decode_rate: 4, requests: 9, for: 3m, expect: quiet}
    quiet - speculation varies:
      - {server.busy: true, config.speculative: true, request.decode_rate: 25, request.decode_baseline: 40, requests: 9, for: 3m, expect: quiet}
    essential - it needs no more than this:
      - &slow {server.busy: true, request.decode_rate: 20, request.decode_baseline: 40, requests: 6, for: 2m}
      - *fires
    gap - in request.decode_baseline:
      - {<<: *slow, request.decode_baseline: unknown, expect: quiet}
      - {<<: *slow, expect: firing}
      - {<<: *slow, request.decode_baseline: unknown, for: 15m, expect: firing}
    # Parallel and tiny replies get no baseline: tests/analysis/test_baselines.py::test_what_teaches_this_baseline_nothing
    threshold - slowed_to is 70% of the usual 40 tok/s, and recovered is 85%:
      - {<<: *slow, request.decode_rate: 29, expect: quiet}
      - {<<: *slow, request.decode_rate: 27, expect: firing}
      - {<<: *slow, request.decode_rate: 33, expect: firing}
      - {<<: *slow, request.decode_rate: 35, expect: resolved}
    threshold - halved is 50% of the usual 40 tok/s, with speculation:
      - {<<: *slow, config.speculative: true, request.decode_rate: 21, expect: quiet}
      - {<<: *slow, request.decode_rate: 19, expect: firing}

  below-expected:
    essential - it needs no more than this, and no history:
      - &crawls {server.busy: true, request.decode_rate: 0.1, request.generated_tokens: 20, request.assured_decode_rate: 46, requests: 2, for: 1m}
      - *fires
    gap - in request.assured_decode_rate:
      - {<<: *crawls, request.assured_decode_rate: unknown, expect: quiet}
      - {<<: *crawls, expect: firing}
      - {<<: *crawls, request.assured_decode_rate: unknown, for: 15m, expect: firing}
    it says what has been ruled out, and resolves:
      - server.runs_on: RTX 4070
        server.expected_decode_rate: 46
        server.token_reads: 8.9GB
        server.bandwidth: 504GB/s
        server.gpu_layers: 41
        model.layers: 41
        gpu.throttled_by_heat: false
        gpu.temperature: 61C
      - {<<: *crawls, expect: firing, says: [8.9 GB a token over 504 GB/s, "Ruled out: heat", "Ruled out: layers"], never_says: lowered power}
      - {<<: *crawls, request.decode_rate: 44, expect: resolved, messages: 2}
    a reply that has not ended:
      - {server.busy: true, server.phase: decode, server.slots_busy: 1, server.assured_decode_rate: 46}
      - {server.decode_rate: 8 to 9, for: 40s, expect: firing}
      - {server.decode_rate: 45, for: 10s, expect: resolved}
    a cause explains it:
      - {<<: *crawls, gpu.throttled_by_heat: true, for: 2m}
      - {expect: explained, messages: 0}
    a crawl on the GPU is no sign of too large a model:
      - {server.cpu_bound: false, gpu.throttled_by_heat: false, server.cpu_wait: 0, server.major_faults: 0}
      - <<: *crawls
        request.expected_decode_rate: 46
        request.depth: 100
        request.alone: true
        requests: 6
        for: 2m
      - {expect: firing, others: {model-too-large: quiet}}
    quiet - just over half:
      - {<<: *crawls, request.decode_rate: 24, request.generated_tokens: 500, requests: 5, for: 2m, expect: quiet}
    quiet - a short warm-up:
      - {<<: *crawls, request.decode_rate: 5, requests: 1}
      - {for: 1m, expect: quiet}
      - {<<: *crawls, request.decode_rate: 44, requests: 3, expect: quiet}
    quiet - replies that share the server, and tiny ones:
      - {<<: *crawls, request.alone: false, requests: 5, expect: quiet}
      - {<<: *crawls, request.generated_tokens: 3, requests: 5, expect: quiet}
      - {server.phase: decode, server.slots_busy: 4, server.assured_decode_rate: 46, server.decode_rate: 9, for: 1m, expect: quiet}
    quiet - a tiny model that is quick all the same:
      - {<<: *crawls, request.decode_rate: 300, request.assured_decode_rate: 900, requests: 5, expect: quiet}
    threshold - slowed_to is 50% of 46 tok/s, and recovered is 60%:
      - &replies {<<: *crawls, request.generated_tokens: 200, requests: 5, request.decode_rate: 24, expect: quiet}
      - {<<: *replies, request.decode_rate: 22, expect: firing}
      - {<<: *replies, request.decode_rate: 27, expect: firing}
      - {<<: *replies, request.decode_rate: 28, expect: resolved}
    threshold - ample is 100 tok/s:
      - {<<: *replies, request.assured_decode_rate: 300, request.decode_rate: 103, expect: quiet}
      - {<<: *replies, request.assured_decode_rate: 300, request.decode_rate: 97, expect: firing}
    threshold - long is 10 s of generating, where there are fewer than three replies:
      - {<<: *crawls, request.decode_rate: 20, request.generated_tokens: 185, requests: 1}
      - {for: 30s, expect: quiet}
      - {<<: *crawls, request.decode_rate: 20, request.generated_tokens: 20, requests: 1}
      - {for: 30s, expect: firing}
    threshold - waiting is 20% and others is 10%, under which each is ruled out:
      - {<<: *crawls, server.cpu_wait: 19%, gpu.utilization_others: 9.5%, says: ["Ruled out: waiting", "Ruled out: other programs"]}
      - {server.cpu_wait: 21%, gpu.utilization_others: 10.5%, never_says: ["Ruled out: waiting", "Ruled out: other programs"]}

  slots-share-speed:
    essential - shared replies beside one that ran alone:
      - &by_itself {server.busy: true, request.generated_tokens: 200, request.decode_rate: 40, request.alone: true}
      - &shared {<<: *by_itself, request.decode_rate: 15, request.alone: false, requests: 3, for: 10s}
      - {severity: info, says: [15 tok/s, 40 tok/s], messages: 0}
      - *fires
    gap - in the speed of one alone:
      - {<<: *shared, server.assured_decode_rate: unknown, expect: quiet}
      - {server.assured_decode_rate: 40, expect: firing}
      - {server.assured_decode_rate: unknown, for: 15m, expect: firing}
    quiet - company that costs little:
      - *by_itself
      - {<<: *shared, request.decode_rate: 35, expect: quiet}
    threshold - slowed_to is 70% of the 40 tok/s of one alone:
      - *by_itself
      - {<<: *shared, request.decode_rate: 29, expect: quiet}
      - {<<: *shared, request.decode_rate: 27, expect: firing}

  long-replies:
    essential - it needs no more than this:
      - &long {server.busy: true, request.generated_tokens: 3000, request.decode_rate: 40, requests: 3, for: 4m}
      - {severity: info, says: 1 min 15 s, messages: 0}
      - *fires
    gap - in request.decode_rate:
      - {<<: *long, request.decode_rate: unknown, expect: quiet}
      - {<<: *long, expect: firing}
      - {<<: *long, request.decode_rate: unknown, expect: firing}
    quiet - long replies that are slow too, or soon over:
      - {<<: *long, request.expected_decode_rate: 90, requests: 5, expect: quiet}
      - {<<: *long, request.decode_rate: 150, requests: 5, expect: quiet}
    threshold - long is 1,000 tokens:
      - {<<: *long, request.decode_rate: 20, request.generated_tokens: 970, expect: quiet}
      - {<<: *long, request.decode_rate: 20, request.generated_tokens: 1030, expect: firing}
    threshold - wait is 30 s:
      - {<<: *long, request.generated_tokens: 1500, request.decode_rate: 52, expect: quiet}
      - {<<: *long, request.generated_tokens: 1500, request.decode_rate: 48, expect: firing}
    threshold - usual is 70% of the expected speed:
      - {<<: *long, request.expected_decode_rate: 60, request.decode_rate: 41, expect: quiet}
      - {<<: *long, request.expected_decode_rate: 60, request.decode_rate: 43, expect: firing}
    threshold - readable is 15 tok/s:
      - {<<: *long, request.generated_tokens: 1200, request.decode_rate: 14.5, expect: quiet}
      - {<<: *long, request.generated_tokens: 1200, request.decode_rate: 15.5, expect: firing}

  sampler-cost:
    essential - plain and costly requests beside their baseline:
      - &plain {server.busy: true, server.sampler: plain, request.decode_rate: 40, request.decode_baseline: 40, requests: 5}
      - &costly {<<: *plain, server.sampler: top-k off, request.decode_rate: 24}
      - *fires
    gap - an unknown sampler:
      - *plain
      - {<<: *costly, server.sampler: unknown, expect: quiet}
      - {<<: *costly, expect: firing}
      - {<<: *plain, server.sampler: unknown, requests: 20, expect: firing}
    it names the setting and explains the slowness, until the client drops it:
      - *plain
      - {<<: *costly, for: 2m, says: [60%, The last had top-k off], others: {decode-slow: explained}}
      - {<<: *plain, requests: 10, expect: resolved, messages: 2}
    quiet - no measured loss:
      - *plain
      - {<<: *costly, request.decode_rate: 38, expect: quiet}
    quiet - the costly requests are only deeper:
      - *plain
      - {<<: *costly, request.decode_baseline: 25, expect: quiet}
    quiet - no plain request to compare with:
      - {<<: *costly, expect: quiet}
    threshold - slowed_to is 85% of the plain requests' 40 tok/s:
      - *plain
      - {<<: *costly, request.decode_rate: 35, expect: quiet}
      - {<<: *costly, request.decode_rate: 33, expect: firing}

  model-too-large:
    essential - it needs no more than this:
      - &too_large {fit.remedy: model, server.cpu_bound: true, gpu.vram_others: 300MiB}
      - *fires
    gap - in fit.remedy:
      - {<<: *too_large, fit.remedy: unknown, expect: quiet}
      - {<<: *too_large, expect: firing}
      - {<<: *too_large, fit.remedy: unknown, for: 15m, expect: firing}
    it names the size that fits, and explains the partial offload:
      - {<<: *too_large, fit.model_size: 5GiB, server.gpu_layers: 9, model.layers: 81, says: up to 5.0 GiB, others: {partial-offload: explained}}
    a model that is larger than the RAM explains the reading from disk:
      - {host.gpus: 0, model.experts: 0, model.size: 40GiB, host.memory_total: 10GiB, server.busy: true, server.disk_read: 1GiB/s, for: 1m}
      - {expect: firing, says: up to 7.0 GiB, never_says: MoE, others: {disk-thrash: explained}}
    short chats under the floor, with all else checked:
      - {<<: *crawling, model.size: 40GiB, expect: firing, says: [about 20.0 GiB, remote service]}
    quiet - other programs hold the VRAM:
      - {<<: *too_large, gpu.vram_others: 6GiB, expect: quiet}
    quiet - another cause stands:
      - {<<: *crawling, server.cpu_bound: true, expect: quiet}
      - {<<: *crawling, gpu.throttled_by_heat: true, expect: quiet}
      - {<<: *crawling, server.cpu_wait: 50%, expect: quiet}
      - {<<: *crawling, server.major_faults: 400/s, expect: quiet}
      - {<<: *crawling, request.depth: 60000, expect: quiet}
      - {<<: *crawling, request.decode_before: 20, expect: quiet}
    quiet - another cause could not be checked:
      - {<<: *crawling, server.cpu_bound: unknown, expect: quiet}
      - {<<: *crawling, gpu.throttled_by_heat: unknown, expect: quiet}
      - {<<: *crawling, server.cpu_wait: unknown, expect: quiet}
      - {<<: *crawling, server.major_faults: unknown, expect: quiet}
    threshold - others is 2 GiB of VRAM:
      - {<<: *too_large, gpu.vram_others: 2.1GiB, expect: quiet}
      - {gpu.vram_others: 1.9GiB, expect: firing}
    threshold - floor is 2 tok/s, shallow is 4,096 tokens, waiting is 20% and faults is 20 a second:
      - {<<: *crawling, request.decode_rate: 2.1, expect: quiet}
      - {<<: *crawling, request.depth: 4200, expect: quiet}
      - {<<: *crawling, server.cpu_wait: 21%, expect: quiet}
      - {<<: *crawling, server.major_faults: 21/s, expect: quiet}
      - {<<: *crawling, request.decode_rate: 1.9, request.depth: 4000, server.cpu_wait: 19%, server.major_faults: 19/s, expect: firing}

  too-few-threads:
    essential - it needs no more than this:
      - &few {config.threads: 2, server.fast_cores: 16, server.cpu_bound: true, for: 20s}
      - *fires
    gap - in server.cpu_bound:
      - {<<: *few, server.cpu_bound: unknown, expect: quiet}
      - {<<: *few, expect: firing}
      - {<<: *few, server.cpu_bound: unknown, for: 15m, expect: firing}
    the command has the count of fast cores:
      - {<<: *few, severity: warning, sets: {threads: 16}}
      - {config.threads: 16, expect: resolved}
    enough for a desktop's RAM is a hint, but not on a large machine:
      - {<<: *few, config.threads: 4, severity: info}
      - {server.fast_cores: 64, severity: warning}
    a log tells only the logical CPUs:
      - {config.threads: 1, server.cpus: 16, server.cpu_bound: true, for: 20s, sets: {threads: 8}}
    quiet - half of the cores:
      - {<<: *few, config.threads: 8, expect: quiet}
    quiet - full offload, a quota, another server, or a busy machine:
      - {<<: *few, server.cpu_bound: false, expect: quiet}
      - {<<: *few, server.cpu_quota: 12, expect: quiet}
      - {server.cpu_quota: unknown, host.models: 2, for: 20s, expect: quiet}
      - {host.models: 1, host.cpus: 16, host.cpu_usage: 90%, server.cpu_usage: 2, for: 20s, expect: quiet}
    threshold - part is 3 cores for each thread:
      - {<<: *few, config.threads: 8, server.fast_cores: 22, expect: quiet}
      - {<<: *few, config.threads: 8, server.fast_cores: 24, expect: firing}
    threshold - enough is 4 threads:
      - {<<: *few, config.threads: 3, severity: warning}
      - {config.threads: 4, severity: info}
    threshold - large is 6 cores for each thread:
      - {<<: *few, config.threads: 4, server.fast_cores: 22, severity: info}
      - {server.fast_cores: 24, severity: warning}
    threshold - idle is 50% of the cores, beside the 2 that it uses:
      - {<<: *few, host.cpus: 16, server.cpu_usage: 2, host.cpu_usage: 64%, expect: quiet}
      - {host.cpu_usage: 61%, for: 20s, expect: firing}

  cpu-placement:
    essential - it needs no more than this:
      - &far {server.busy: true, server.cpu_bound: true, server.far_memory: 50%, for: 1m}
      - *fires
    gap - in server.far_memory:
      - {<<: *far, server.far_memory: unknown, expect: quiet}
      - {<<: *far, expect: firing}
      - {<<: *far, server.far_memory: unknown, for: 15m, expect: firing}
    a model on one node of two:
      - {<<: *far, says: drop_caches, sets: {numa: distribute}}
    efficiency cores:
      - {<<: *far, server.far_memory: unknown, server.on_slow_cores: 75%, host.fast_cpus: "0,1,2,3", says: "taskset -c 0,1,2,3", never_says: NUMA}
    quiet - more threads than fast cores, on purpose:
      - {<<: *far, server.far_memory: 0%, server.on_slow_cores: 80%, config.threads: 10, server.fast_cores: 2, expect: quiet}
    quiet - full offload:
      - {<<: *far, server.cpu_bound: false, expect: quiet}
    threshold - slow is 50% of the threads:
      - {<<: *far, server.far_memory: 0%, server.on_slow_cores: 48%, expect: quiet}
      - {server.on_slow_cores: 52%, for: 1m, expect: firing}
    threshold - far is 35% of the threads:
      - {<<: *far, server.far_memory: 33%, expect: quiet}
      - {<<: *far, server.far_memory: 37%, expect: firing}

  efficiency-mode:
    essential - it needs no more than this:
      - &eco {server.busy: true, server.efficiency_mode: true, for: 1m}
      - *fires
    gap - in server.efficiency_mode:
      - {<<: *eco, server.efficiency_mode: unknown, expect: quiet}
      - {<<: *eco, expect: firing}
      - {<<: *eco, server.efficiency_mode: unknown, for: 15m, expect: firing}
    on the CPU it is sent, and it ends when the mode does:
      - {<<: *eco, server.cpu_bound: true, says: Task Manager, messages: 1}
      - {server.efficiency_mode: false, for: 1m, expect: resolved}
    on a GPU at its usual speed it is not sent:
      - {<<: *eco, server.cpu_bound: false, expect: firing, messages: 0}
    quiet - a server that is idle:
      - {<<: *eco, server.busy: false, expect: quiet}
    threshold - slower is 85% of the usual speed:
      - {<<: *eco, request.decode_rate: 35, request.decode_baseline: 40, requests: 3, severity: info}
      - {request.decode_rate: 33, request.decode_baseline: 40, requests: 3, severity: warning}

  cpu-build-slow:
    essential - it needs no more than this:
      - &plain_build {server.vector_instructions: none, host.vector_instructions: avx2, server.cpu_bound: true}
      - *fires
    gap - in server.vector_instructions:
      - {<<: *plain_build, server.vector_instructions: unknown, expect: quiet}
      - {<<: *plain_build, expect: firing}
      - {<<: *plain_build, server.vector_instructions: unknown, for: 15m, expect: firing}
    it is a hint until a loss shows:
      - {<<: *plain_build, severity: info}
      - {request.decode_rate: 2, request.expected_decode_rate: 14, severity: warning, says: about 14 tok/s}
    a loss that is another program's doing leaves it a hint:
      - {<<: *plain_build, server.cpu_wait: 60%, request.decode_rate: 2, request.expected_decode_rate: 14, severity: info}
    a log speaks once it shows work:
      - {<<: *plain_build, host.vector_instructions: unknown, expect: quiet}
      - {request.decode_rate: 2, severity: info, says: since 2013}
    quiet - full offload:
      - {<<: *plain_build, server.cpu_bound: false, expect: quiet}
    quiet - the CPU lacks them too, or has only wider ones:
      - {<<: *plain_build, server.vector_instructions: avx, host.vector_instructions: avx, expect: quiet}
      - {server.vector_instructions: avx2, host.vector_instructions: avx512, expect: quiet}
    threshold - slowed_to is 40% of what the RAM should give:
      - {<<: *plain_build, request.decode_rate: 5.4, request.expected_decode_rate: 14, severity: warning}
      - {request.decode_rate: 5.8, request.expected_decode_rate: 14, severity: info}
    threshold - ample is 30 tok/s:
      - {<<: *plain_build, request.decode_rate: 29, request.expected_decode_rate: 90, severity: warning}
      - {request.decode_rate: 31, request.expected_decode_rate: 90, severity: info}
    threshold - waiting is 20% of its threads' time:
      - {<<: *plain_build, request.decode_rate: 2, request.expected_decode_rate: 14, server.cpu_wait: 21%, severity: info}
      - {server.cpu_wait: 19%, severity: warning}
