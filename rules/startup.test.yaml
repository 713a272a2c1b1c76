given:
  - &down {server.name: main, server.configured: true, server.up: false, server.state: down}
  - &up {server.name: main, server.configured: true, server.up: true, server.state: idle}
  - &working
    server.stopped: false
    server.busy: true
    server.cpu_usage: 1
    server.no_progress_for: 0s
    server.unresponsive_for: 0s

tests:
  slow-load:
    a load that is slow for its size:
      - {model.size: 8GiB, event.load: 73s, expect: firing, says: [1 min 13 s, 112 MiB/s], messages: 1}
      - {for: 11m, expect: expired, messages: 1}
    past a minute when the size is unknown:
      - {event.load: 50s, expect: quiet}
      - {event.load: 130s, expect: firing}
    a huge model may take its time:
      - {model.size: 350GiB, event.load: 250s, expect: quiet}
    a short load is never slow:
      - {model.size: 1GiB, event.load: 20s, expect: quiet}

  model-reloading:
    the third reload in half an hour:
      - {server.launcher: ollama, event.reload: true, for: 5m}
      - {event.reload: true, for: 5m, expect: quiet}
      - {event.reload: true, expect: firing, says: num_ctx}
    reloads that are far apart, and loads that are no reload:
      - {repeat: 4, steps: [{event.reload: true, for: 16m}], expect: quiet}
      - {repeat: 5, steps: [{event.load: 3s, for: 1m}], expect: quiet}

  model-file-damaged:
    it explains the crash that follows:
      - {event.damaged_model: invalid magic, event.crash: Aborted, expect: firing, others: {server-crashed: explained}}
    a load that fails for memory is another matter:
      - {event.out_of_memory: cudaMalloc failed, expect: quiet}

  out-of-memory:
    it names the context that fits, and outlives the server:
      - {event.out_of_memory: cudaMalloc failed, config.context: 65536, fit.context: 12288, sets: {context: 12288}}
      - {gone: server, for: 5m, expect: firing, messages: 1}
    it has advice with nothing else known:
      - {event.out_of_memory: cudaMalloc failed, event.crash: Aborted, says: fewer layers, others: {server-crashed: explained}}
    a crash for another reason:
      - {event.crash: Segmentation fault, expect: quiet}

  server-crashed:
    a crash is one message, though the server stays down:
      - {<<: *up, event.crash: Segmentation fault, expect: firing, says: Segmentation fault}
      - {<<: *down, for: 2m, messages: 1, others: {server-down: explained}}
    a server that only vanishes:
      - {<<: *up}
      - {gone: server, for: 5m, expect: quiet}

  server-down:
    a configured server that stays unreachable is reported, and so is its return:
      - {<<: *down, server.url: "http://127.0.0.1:8080", server.connect_error: connection refused, for: 20s, expect: pending}
      - {for: 20s, expect: firing, severity: critical, says: [main is down, connection refused], messages: 1}
      - {<<: *up, expect: resolved, messages: 2}
    a restart is quiet:
      - {<<: *down, for: 20s}
      - {<<: *up, server.state: loading, for: 5m, expect: quiet}
    a discovered server may be stopped:
      - {<<: *down, server.configured: false, for: 5m, expect: quiet}
    another program on the port neither fires nor resolves it:
      - {server.configured: true, for: 5m, expect: quiet}
      - {<<: *down, for: 1m, expect: firing}
      - {server.up: unknown, server.state: unknown, for: 5m, expect: firing, messages: 1}

  server-stalled:
    a suspended process is reported with the command that resumes it:
      - {server.stopped: true, server.pid: 41234, for: 20s, expect: firing, says: kill -CONT 41234, never_says: Restart}
      - {server.stopped: false, for: 10s, expect: resolved}
    work without progress and without any CPU time is a stall:
      - {<<: *working, for: 1m}
      - {server.cpu_usage: 0, server.no_progress_for: 0s to 100s, for: 100s, expect: firing, says: Restart}
    a long prefill batch on the CPU is not:
      - {<<: *working, server.no_progress_for: 0s to 15m, for: 15m, expect: quiet}
    nor is one on the GPU that leaves the CPU idle:
      - {<<: *working, server.cpu_usage: 0, gpu.utilization: 99%, server.no_progress_for: 0s to 5m, for: 5m, expect: quiet}
    nor is one that waits for the disk:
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
