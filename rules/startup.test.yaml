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
      - {server.stopped: false, expect: resolved}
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
      - {server.unresponsive_for: 0s, expect: resolved}
    losing sight of a stalled process is no cure:
      - {server.stopped: true, server.unresponsive_for: 0s, for: 20s, expect: firing}
      - {server.stopped: unknown, for: 5m, expect: firing, messages: 1}
