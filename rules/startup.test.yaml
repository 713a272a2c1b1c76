given:
  - &down {server.name: main, server.configured: true, server.up: false, server.state: down}
  - &up {server.name: main, server.configured: true, server.up: true, server.state: idle}
  - &working
    server.stopped: false
    server.busy: true
    server.cpu_usage: 1
    server.no_progress_for: 0s
    server.unresponsive_for: 0s
  - &fit {model.layers: 41, fit.remedy_context: 8192, fit.model_size: 5GiB}
  - &fires {server.name: main, expect: firing, never_says: unknown}

tests:
  slow-load:
    a load that is slow for its size:
      - {model.size: 8GiB, event.load: 73s, expect: firing, says: [1 min 13 s, 112 MiB/s], messages: 1}
      - {for: 11m, expect: expired, messages: 1}
    past a minute when the size is unknown:
      - {event.load: 50s, expect: quiet}
      - {event.load: 130s, expect: firing}
    quiet - a huge model may take its time:
      - {model.size: 350GiB, event.load: 250s, expect: quiet}
    quiet - a short load is never slow:
      - {model.size: 1GiB, event.load: 20s, expect: quiet}
    essential - it needs no more than this:
      - &slow {event.load: 130s}
      - *fires
    gap - the server vanishes:
      - {server.state: idle}
      - {gone: server, for: 1m, expect: quiet}
      - {<<: *slow, expect: firing}
      - {gone: server, for: 5m, expect: firing, messages: 1}
    threshold - least is 45 s:
      - {model.size: 4GiB, event.load: 44s, expect: quiet}
      - {event.load: 46s, expect: firing}
    threshold - slower_than is 400 MiB/s:
      - {model.size: 40GiB, event.load: 100s, expect: quiet}
      - {event.load: 105s, expect: firing}
    threshold - without_size is a minute:
      - {event.load: 58s, expect: quiet}
      - {event.load: 62s, expect: firing}

  model-reloading:
    the third reload in half an hour:
      - {server.launcher: ollama, event.reload: true, for: 5m}
      - {event.reload: true, for: 5m, expect: quiet}
      - {event.reload: true, expect: firing, says: num_ctx}
    quiet - reloads that are far apart, and loads that are no reload:
      - {repeat: 4, steps: [{event.reload: true, for: 16m}], expect: quiet}
      - {repeat: 5, steps: [{event.load: 3s, for: 1m}], expect: quiet}
    loads that are far apart, and take much of the time:
      - {server.loads: 3, server.load_share: 70%, server.loading_for: 30s}
      - {repeat: 2, steps: [{event.reload: true, for: 25m}], expect: firing, says: 70%}
    quiet - many reloads that cost little beside the work:
      - {server.loads: 5, server.load_share: 3%, server.loading_for: 30s}
      - {repeat: 4, steps: [{event.reload: true, for: 5m}], expect: quiet}
      - {gone: server, for: 1m, expect: quiet}
    essential - it needs no more than this:
      - &reloads {repeat: 3, steps: [{event.reload: true, for: 1m}]}
      - *fires
    gap - the server vanishes:
      - {server.state: idle}
      - {gone: server, for: 1m, expect: quiet}
      - {<<: *reloads, expect: firing}
      - {gone: server, for: 5m, expect: firing, messages: 1}
    threshold - times is 3 loads, share is 25% of the time, and lost is 10 s:
      - {server.loads: 2, server.load_share: 70%, server.loading_for: 30s, event.reload: true, for: 1m, expect: quiet}
      - {server.loads: 3, server.load_share: 24%, event.reload: true, expect: quiet}
      - {server.load_share: 26%, server.loading_for: 9.5s, expect: quiet}
      - {server.loading_for: 10.5s, expect: firing}

  model-swapping:
    essential - it needs no more than this:
      - &swaps {event.swap: true, server.loads: 4, server.load_share: 60%}
      - *fires
    gap - in server.load_share:
      - {<<: *swaps, server.load_share: unknown, expect: quiet}
      - {<<: *swaps, expect: firing, messages: 1}
      - {gone: server, for: 5m, expect: firing, messages: 1}
    in the launcher's terms:
      - {<<: *swaps, server.launcher: router, expect: firing, says: --models-max, never_says: OLLAMA}
    quiet - a swap now and then, and swaps between long spells of work:
      - {<<: *swaps, server.loads: 3, expect: quiet}
      - {<<: *swaps, server.load_share: 5%, expect: quiet}
    threshold - loads is 4, and share is 25% of the time:
      - {<<: *swaps, server.loads: 3, expect: quiet}
      - {<<: *swaps, server.load_share: 24%, expect: quiet}
      - {<<: *swaps, server.load_share: 26%, expect: firing}
    threshold - lost is 10 s of loading:
      - {<<: *swaps, server.loading_for: 9s, expect: quiet}
      - {<<: *swaps, server.loading_for: 11s, expect: firing}
    it is resolved when the models stay loaded:
      - {<<: *swaps, expect: firing}
      - {server.loads: 0, server.stays_loaded: true, expect: resolved, messages: 2}

  model-file-damaged:
    it explains the crash that follows:
      - {event.damaged_model: invalid magic, event.crash: Aborted, expect: firing, others: {server-crashed: explained}}
    quiet - a load that fails for memory is another matter:
      - {event.out_of_memory: cudaMalloc failed, expect: quiet}
    essential - it needs no more than this:
      - &damaged {event.damaged_model: invalid magic}
      - *fires
    gap - the server vanishes:
      - {server.state: idle}
      - {gone: server, for: 1m, expect: quiet}
      - {<<: *damaged, expect: firing}
      - {gone: server, for: 5m, expect: firing, messages: 1}
    # Other failed loads are no damage: tests/analysis/test_formats.py::test_errors_count_only_when_they_prove_fatal

  out-of-memory:
    a host that has no RAM left is not given more layers:
      - {event.out_of_memory: failed to allocate buffer for kv cache, server.out_of_ram: true, says: host's RAM, never_says: [layers, experts]}
      - {fit.remedy: layers, fit.layers: 9, model.layers: 41, fit.remedy_context: 4096, event.out_of_memory: again, never_says: Put 9}
    it names the context that fits, and outlives the server:
      - {event.out_of_memory: cudaMalloc failed, config.context: 65536, model.layers: 41, fit.remedy: context, fit.remedy_context: 12288, sets: {context: 12288, gpu_layers: all}}
      - {gone: server, for: 5m, expect: firing, messages: 1}
    it has advice with nothing else known:
      - {event.out_of_memory: cudaMalloc failed, event.crash: Aborted, says: fewer layers, others: {server-crashed: explained}}
    quiet - a crash for another reason:
      - {event.crash: Segmentation fault, expect: quiet}
    essential - it needs no more than this:
      - &no_vram {event.out_of_memory: cudaMalloc failed}
      - *fires
    gap - the server vanishes:
      - {server.state: idle}
      - {gone: server, for: 1m, expect: quiet}
      - {<<: *no_vram, expect: firing}
      - {gone: server, for: 5m, expect: firing, messages: 1}
    the fix for each remedy:
      - {<<: [*no_vram, *fit], fit.remedy: none, says: fewer layers, sets: {}}
      - {<<: [*no_vram, *fit], fit.remedy: context, says: "Lower the context to 8,192", never_says: q8_0, sets: {context: 8192, gpu_layers: all}}
      - {<<: [*no_vram, *fit], fit.remedy: cache, sets: {context: 8192, cache_type_k: q8_0, cache_type_v: q8_0, flash_attention: "on", gpu_layers: all}}
      - {<<: [*no_vram, *fit], fit.remedy: experts, fit.cpu_expert_layers: 12, sets: {context: 8192, cpu_expert_layers: 12, gpu_layers: all}}
      - {<<: [*no_vram, *fit], fit.remedy: layers, fit.layers: 30, says: up to 5.0 GiB, sets: {context: 8192, gpu_layers: 30}}
      - {<<: [*no_vram, *fit], fit.remedy: model, fit.layers: 10, says: up to 5.0 GiB, sets: {context: 8192, gpu_layers: 10}}
      - {<<: [*no_vram, *fit], fit.remedy: model, fit.layers: 0, fit.model_size: 0, never_says: [Put 0, 0 B], sets: {}}
    a kill by the kernel is not answered by moving more into RAM:
      - {<<: *fit, event.out_of_memory: "Out of memory: Killed process 77", fit.remedy: layers, fit.layers: 30}
      - {says: --cache-ram, never_says: Put 30, sets: {}}
    a load that fails is one message, though the server stays down:
      - {<<: [*no_vram, *down], for: 1m, expect: firing, others: {server-down: explained}}
    # Pinned memory, and failures that it survives, are no event: tests/analysis/test_formats.py::test_errors_count_only_when_they_prove_fatal

  server-crashed:
    a crash is one message, though the server stays down:
      - {<<: *up, event.crash: Segmentation fault, expect: firing, says: Segmentation fault}
      - {<<: *down, for: 2m, messages: 1, others: {server-down: explained}}
    only one that is still down is to be started:
      - {<<: *down, event.crash: Segmentation fault, says: Start it again}
      - {<<: *up, for: 10s, expect: firing, never_says: Start it again}
    quiet - a server that only vanishes:
      - {<<: *up}
      - {gone: server, for: 5m, expect: quiet}
    essential - it needs no more than this:
      - &crash {event.crash: Segmentation fault}
      - *fires
    gap - the server vanishes:
      - {server.state: idle}
      - {gone: server, for: 1m, expect: quiet}
      - {<<: *crash, expect: firing}
      - {gone: server, for: 5m, expect: firing, messages: 1}
    # A clean exit and a swap are no event: tests/analysis/test_formats.py::test_errors_count_only_when_they_prove_fatal
    quiet - a sleep:
      - {<<: *up, server.state: sleeping, for: 5m, expect: quiet}

  server-down:
    a configured server that stays unreachable is reported, and so is its return:
      - {<<: *down, server.url: "http://127.0.0.1:8080", server.connect_error: connection refused, for: 20s, expect: pending}
      - {for: 20s, expect: firing, severity: critical, says: [main is down, connection refused], messages: 1}
      - {<<: *up, expect: resolved, messages: 2}
    quiet - a restart:
      - {<<: *down, for: 20s}
      - {<<: *up, server.state: loading, for: 5m, expect: quiet}
    quiet - a discovered server may be stopped:
      - {<<: *down, server.configured: false, for: 5m, expect: quiet}
    another program on the port neither fires nor resolves it:
      - {server.configured: true, for: 5m, expect: quiet}
      - {<<: *down, for: 1m, expect: firing}
      - {server.up: unknown, server.state: unknown, for: 5m, expect: firing, messages: 1}
    essential - it needs no more than this:
      - &refusing {server.configured: true, server.up: false, for: 1m}
      - *fires
    gap - in server.up:
      - {<<: *refusing, server.up: unknown, expect: quiet}
      - {<<: *refusing, expect: firing}
      - {<<: *refusing, server.up: unknown, for: 15m, expect: firing}

  server-stalled:
    a suspended process is reported with the command that resumes it:
      - {server.stopped: true, server.pid: 41234, for: 20s, expect: firing, says: kill -CONT 41234, never_says: Restart}
      - {server.stopped: false, for: 10s, expect: resolved}
    work without progress and without any CPU time is a stall:
      - {<<: *working, for: 1m}
      - {server.cpu_usage: 0, server.no_progress_for: 0s to 100s, for: 100s, expect: firing, says: Restart}
    quiet - a long prefill batch on the CPU:
      - {<<: *working, server.no_progress_for: 0s to 15m, for: 15m, expect: quiet}
    quiet - a batch on the GPU that leaves the CPU idle:
      - {<<: *working, server.cpu_usage: 0, gpu.utilization: 99%, server.no_progress_for: 0s to 5m, for: 5m, expect: quiet}
    quiet - a batch that waits for the disk:
      - {<<: *working, server.cpu_usage: 0.01, server.disk_read: 80MiB/s, server.no_progress_for: 0s to 5m, for: 5m}
      - expect: quiet
    spinning for longer than any batch is:
      - {<<: *working, server.no_progress_for: 0s to 32m, for: 32m, expect: firing}
    a remote server that stops answering is reported, and its return:
      - {server.unresponsive_for: 0s to 4m, for: 4m, expect: firing, says: has not answered}
      - {server.unresponsive_for: 0s to 1m, for: 1m, expect: firing, messages: 1}
      - {server.unresponsive_for: 0s, for: 10s, expect: resolved}
    losing sight of a stalled process is no cure:
      - {server.stopped: true, server.unresponsive_for: 0s, for: 20s, expect: firing}
      - {server.stopped: unknown, for: 5m, expect: firing, messages: 1}
    essential - it needs no more than this:
      - &silent {server.unresponsive_for: 4m, for: 1m}
      - *fires
    gap - in server.unresponsive_for:
      - {<<: *silent, server.unresponsive_for: unknown, expect: quiet}
      - {<<: *silent, expect: firing}
      - {<<: *silent, server.unresponsive_for: unknown, for: 15m, expect: firing}
    quiet - work that makes progress:
      - {<<: *working, server.cpu_usage: 0, for: 5m, expect: quiet}
    threshold - idle_wait is a minute, idle_cores is 0.02, idle_gpu is 10% and idle_disk is 1 MiB/s:
      - &still {<<: *working, server.cpu_usage: 0.019, gpu.utilization: 9.5%, server.disk_read: 980KiB/s, server.no_progress_for: 58s, for: 50s, expect: quiet}
      - {<<: *still, server.no_progress_for: 62s, server.cpu_usage: 0.021, expect: quiet}
      - {<<: *still, server.no_progress_for: 62s, gpu.utilization: 10.5%, expect: quiet}
      - {<<: *still, server.no_progress_for: 62s, server.disk_read: 1070KiB/s, expect: quiet}
      - {<<: *still, server.no_progress_for: 62s, expect: firing}
    threshold - longest_batch is half an hour:
      - {<<: *working, server.no_progress_for: 29m to 30m, for: 1m, expect: quiet}
      - {server.no_progress_for: 30m to 31m, for: 1m, expect: firing}
    threshold - no_answer is 3 minutes:
      - {server.unresponsive_for: 160s to 180s, for: 20s, expect: quiet}
      - {server.unresponsive_for: 180s to 196s, for: 16s, expect: firing}

  start-failed:
    essential - it needs no more than this:
      - &no_start {event.start_failed: exiting due to model loading error}
      - *fires
    gap - the server vanishes:
      - {server.state: loading}
      - {gone: server, for: 1m, expect: quiet}
      - {<<: *no_start, expect: firing}
      - {gone: server, for: 5m, expect: firing, messages: 1}
    each cause has its own fix:
      - {event.start_failed: "failed to read magic (/models is a folder, or no GGUF file)", says: whole path, never_says: [Download, pdate]}
      - {event.start_failed: "error: invalid argument: --n-prompt", says: does not take that flag, never_says: pdate}
      - {event.start_failed: "unknown model architecture: 'heron'", says: Update llama-server, never_says: flag}
      - {event.start_failed: "failed to load draft model, 'd.gguf': wrong number of tensors", says: start without one}
      - {event.start_failed: "failed to load multimodal model, 'p.gguf'", says: projector}
      - {event.start_failed: "couldn't bind HTTP server socket", says: Another program has that port}
      - {event.start_failed: "error while loading shared libraries: libcudart.so.12", says: LD_LIBRARY_PATH}
      - {event.start_failed: quantized V cache requires flash_attn, sets: {flash_attention: "on"}}
    quiet - a damaged file, or want of memory:
      - {event.damaged_model: not within the file bounds, event.out_of_memory: out of memory, expect: quiet}

  crash-loop:
    essential - it needs no more than this:
      - &crashing {repeat: 3, steps: [{event.crash: it ended on SIGKILL, for: 20s}]}
      - *fires
    gap - the server vanishes:
      - {server.state: idle}
      - {gone: server, for: 1m, expect: quiet}
      - {<<: *crashing, expect: firing}
      - {gone: server, for: 5m, expect: firing}
    an hour of it is one message, with the count:
      - {repeat: 60, steps: [{event.crash: it ended on SIGSEGV, for: 1m}], messages: 1, says: 10 times}
    quiet - a crash now and then:
      - {repeat: 4, steps: [{event.crash: it ended on SIGSEGV, for: 6m}], expect: quiet}
    threshold - times is 3:
      - {<<: *crashing, repeat: 2, expect: quiet}
      - {event.crash: it ended on SIGKILL, expect: firing}
