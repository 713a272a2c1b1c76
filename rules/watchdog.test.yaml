given:
  - &fires {server.name: main, expect: firing, never_says: unknown}

tests:
  source-blind:
    essential - it needs no more than this:
      - &blind {host.lost_sources: 1, for: 6m}
      - *fires
    gap - in host.lost_sources:
      - {<<: *blind, host.lost_sources: unknown, expect: quiet}
      - {<<: *blind, expect: firing}
      - {<<: *blind, host.lost_sources: unknown, for: 15m, expect: firing}
    it gives the cause and its fix, and tells of the return:
      - {<<: *blind, host.source_problem: The log cannot be read., host.source_fix: Join its group., says: [cannot be read, Join its group]}
      - {host.lost_sources: 0, for: 2m, expect: resolved, messages: 2}
    quiet - a short outage:
      - {<<: *blind, for: 4m}
      - {host.lost_sources: 0, for: 10m, expect: quiet}
    quiet - a source that was never there, and a GPU that sleeps, are not counted as lost:
      - {<<: *blind, host.lost_sources: 0, gpu.asleep: true, expect: quiet}

  delivery-failing:
    essential - it needs no more than this:
      - &failing {host.failing_targets: 1, for: 11m}
      - *fires
    gap - in host.failing_targets:
      - {<<: *failing, host.failing_targets: unknown, expect: quiet}
      - {<<: *failing, expect: firing}
      - {<<: *failing, host.failing_targets: unknown, for: 15m, expect: firing}
    the fix follows the cause:
      - {<<: *failing, host.delivery_problem: ntfy gave status 401, says: Make a new one, never_says: min_severity}
      - {host.delivery_problem: ntfy gave status 429, says: min_severity, never_says: Make a new one}
      - {host.delivery_problem: desktop has no session, says: who is logged in}
      - {host.failing_targets: 0, expect: resolved}
    quiet - a short outage:
      - {<<: *failing, for: 9m}
      - {host.failing_targets: 0, for: 10m, expect: quiet}

  storage-failing:
    essential - a disk that stays full:
      - {host.storage_failing: true, for: 1m, expect: firing, never_says: unknown}
    quiet - one write that fails:
      - {host.storage_failing: true, for: 20s}
      - {host.storage_failing: false, for: 5m, expect: quiet}
    gap - resolves nothing:
      - {host.storage_failing: true, for: 10s}
      - {host.storage_failing: unknown, for: 5m, expect: quiet}
      - {host.storage_failing: true, host.storage_problem: database or disk is full, for: 1m, says: disk is full}
      - {host.storage_failing: unknown, for: 5m, expect: firing}
      - {host.storage_failing: false, for: 2m, expect: resolved}
