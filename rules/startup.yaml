# The model starts slowly, or is not there.
rules:
  - id: server-down
    description: >
      A server that is listed under `servers` refuses connections for longer than a restart takes.
      A server that was only discovered may be stopped at will.
    severity: critical
    while: server.configured
    when: not server.up
    for: 30s
    expire_after: 1d
    title: "{server.name} is down"
    evidence:
      - "Nothing accepts connections at {server.url} ({server.connect_error})."
    fix:
      - Start llama-server again; the end of its log says why it stopped.
      - If it has moved, correct its `url` in the configuration and reload llama-watchdog.

  - id: server-stalled
    description: >
      The process is suspended, or it has work and neither finishes a batch nor uses the CPU, the GPU or the disk.
      A long prompt blocks /slots for minutes on a slow machine, so waiting alone is not a stall until it lasts
      longer than any batch could.
    severity: critical
    params: {idle_wait: 1m, longest_batch: 30m, no_answer: 3m, idle_cores: 0.02, idle_gpu: 10%, idle_disk: 1MiB/s}
    while: known(server.stopped) or known(server.unresponsive_for)
    when: >
      default(server.stopped, false)
      or default(server.unresponsive_for > params.no_answer, false)
      or default(server.no_progress_for > params.longest_batch, false)
      or (default(server.no_progress_for > params.idle_wait, false)
          and default(max(server.cpu_usage, 30s) < params.idle_cores, false)
          and default(max(server.disk_read, 30s) < params.idle_disk, true)
          and default(max(gpu.utilization, 30s) < params.idle_gpu, true))
    for: 10s
    title: "{server.name} has stalled"
    evidence:
      - if: server.stopped
        text: Its process is suspended, as by Ctrl-Z, SIGSTOP or a debugger.
      - if: server.no_progress_for > params.idle_wait
        text: "It has had work for {server.no_progress_for} without finishing a batch or a token."
      - if: server.unresponsive_for > params.no_answer
        text: "It accepts connections, but has not answered for {server.unresponsive_for}."
    fix:
      - if: server.stopped
        text: "Resume it: type fg in its terminal, or run kill -CONT {number(server.pid)}"
      - if: not default(server.stopped, false)
        text: Restart llama-server. If it stalls again, look for a GPU error in the kernel log.
