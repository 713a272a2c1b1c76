given:
  - &card
    gpu.name: RTX 4080
    gpu.vendor: nvidia
    gpu.index: 0
    gpu.clock_max: 3105MHz
    gpu.temperature_limit: 90C
    gpu.power_limit: 320W
    gpu.power_limit_default: 320W
    gpu.power_brake: false
  - &hot {server.busy: true, gpu.throttled_by_heat: true, gpu.temperature: 90C, gpu.clock: 1500MHz}
  - &well {server.busy: true, gpu.throttled_by_heat: false, gpu.temperature: 70C, gpu.clock: 2700MHz}
  - &resting {server.busy: false, gpu.throttled_by_heat: false, gpu.temperature: 50C, gpu.clock: 210MHz}
  - &capped {server.busy: true, gpu.throttled_by_power: true, gpu.power_limit: 150W, gpu.power: 149W, gpu.clock: 1400MHz}
  - &reply {server.busy: true, request.alone: true, request.generated_tokens: 200, request.depth: 900}
  - &fires {server.name: main, expect: firing, never_says: unknown}

tests:
  gpu-thermal-throttle:
    one hot card is one message, however many replies it slows:
      - <<: *card
        repeat: 6
        steps:
          - {<<: *hot, for: 10s}
          - {<<: *resting, for: 3m}
      - {expect: firing, says: [90 °C, "1,500 MHz", nvidia-smi -i 0 -pl 256], messages: 1}
      - {<<: *well, for: 3m, expect: resolved, messages: 2}
    a cool core points at the memory:
      - {<<: [*card, *hot], gpu.temperature: 68C, for: 30s, says: the memory or a hot spot}
    quiet - warm at full speed:
      - {<<: [*card, *well], gpu.temperature: 86C, for: 10m, expect: quiet}
    quiet - a heat flag that costs no speed:
      - {<<: [*card, *well], gpu.throttled_by_heat: true, for: 10m, expect: quiet}
    quiet - losing the clock's sensor then does not fire it:
      - {<<: [*card, *well], gpu.throttled_by_heat: true, for: 1m}
      - {gpu.clock: unknown, for: 10m, expect: quiet}
    quiet - heat while the server is idle is somebody else's:
      - {<<: [*card, *hot], server.busy: false, for: 10m, expect: quiet}
    quiet - a hot card that the server does not use:
      - {<<: *hot, server.gpus: other, gpu.temperature@other: 40C, for: 10m, expect: quiet}
    a lost sensor resolves nothing, and the alert expires without a word:
      - {<<: [*card, *hot], for: 30s, expect: firing}
      - {<<: *well, gpu.clock: unknown, for: 30m, expect: firing}
      - {for: 40m, expect: expired, messages: 1}
    essential - it needs no more than this:
      - &flagged {server.busy: true, gpu.throttled_by_heat: true, gpu.name: card, for: 3m}
      - *fires
    gap - in gpu.throttled_by_heat:
      - {<<: *flagged, gpu.throttled_by_heat: unknown, expect: quiet}
      - {<<: *flagged, expect: firing}
      - {<<: *flagged, gpu.throttled_by_heat: unknown, for: 15m, expect: firing}
    # RDNA3's ever-set bit is not believed: tests/sources/test_drm.py::test_a_real_card_gives_its_values_and_no_warning

  gpu-power-cap:
    a lowered limit gives the command that restores it:
      - {<<: [*capped, *card], for: 30s, expect: firing, says: [150 W, sudo nvidia-smi -i 0 -pl 320]}
      - {gpu.power_limit: 320W, gpu.power: 315W, gpu.clock: 2700MHz, for: 1m, expect: resolved}
    the limit that the fix for heat advises is only a hint:
      - {<<: [*capped, *card], gpu.power_limit: 256W, gpu.power: 255W, gpu.clock: 2500MHz, for: 5m, severity: info, messages: 0}
    a draw pinned at the lowered limit needs no flag, and one below it does:
      - {<<: [*capped, *card], gpu.throttled_by_power: false, gpu.power: 135W, for: 5m, expect: quiet}
      - {gpu.power: 149W, for: 1m, expect: firing}
    the power brake points at the supply:
      - {<<: *card, server.busy: true, gpu.power_brake: true, for: 30s, says: power cables, never_says: nvidia-smi}
    quiet - the stock limit at full load:
      - {<<: [*card, *capped], gpu.power: 319W, gpu.clock: 2400MHz, for: 10m, expect: quiet}
    quiet - the flag at a low draw:
      - {<<: [*capped, *card], gpu.power: 39W, for: 10m, expect: quiet}
    quiet - a lowered limit that costs no clock speed:
      - {<<: [*capped, *card], gpu.clock: 2700MHz, for: 10m, expect: quiet}
    essential - it needs no more than this:
      - &limited {server.busy: true, gpu.power_limit: 150W, gpu.power_limit_default: 320W, gpu.power: 149W, gpu.name: card, for: 1m}
      - *fires
    gap - in gpu.power_limit:
      - {<<: *limited, gpu.power_limit: unknown, expect: quiet}
      - {<<: *limited, expect: firing}
      - {<<: *limited, gpu.power_limit: unknown, for: 15m, expect: firing}

  cpu-throttle:
    a quota, which also explains the waiting:
      - {server.busy: true, server.cpu_quota: 0.3, server.cpu_throttled: 95%, server.cpu_wait: 70%, for: 40s}
      - {expect: firing, says: [0.3 cores, CPUQuota], never_says: vents, others: {cpu-contention: explained}}
      - {server.cpu_throttled: 0%, server.cpu_wait: 0%, for: 1m, expect: resolved}
    heat, while the CPU computes the model:
      - {server.busy: true, host.cpu_throttled: 60%, server.cpu_bound: false, for: 5m, expect: quiet}
      - {server.cpu_bound: true, for: 20s, expect: firing, says: vents}
    quiet - brief episodes:
      - {server.busy: true, host.cpu_throttled: 3%, server.cpu_throttled: 5%, for: 5m, expect: quiet}
    essential - it needs no more than this:
      - &quota {server.busy: true, server.cpu_throttled: 95%, for: 1m}
      - *fires
    gap - in server.cpu_throttled:
      - {<<: *quota, server.cpu_throttled: unknown, expect: quiet}
      - {<<: *quota, expect: firing}
      - {<<: *quota, server.cpu_throttled: unknown, for: 15m, expect: firing}

  on-battery:
    it explains the lowered power limit, in one message:
      - {<<: [*capped, *card], host.on_battery: true, for: 30s, expect: firing, others: {gpu-power-cap: explained}}
      - {host.on_battery: false, expect: resolved}
    quiet - at full speed all the same, or idle:
      - {<<: [*card, *well], host.on_battery: true, for: 5m, expect: quiet}
      - {<<: *resting, for: 5m, expect: quiet}
    essential - it needs no more than this:
      - &unplugged {server.busy: true, host.on_battery: true, for: 1m}
      - *fires
    gap - in host.on_battery:
      - {<<: *unplugged, host.on_battery: unknown, expect: quiet}
      - {<<: *unplugged, expect: firing}
      - {<<: *unplugged, host.on_battery: unknown, for: 15m, expect: firing}

  power-profile:
    a quiet profile, with the command that changes it:
      - {server.busy: true, host.power_profile: quiet, for: 20s, expect: firing, says: powerprofilesctl set performance}
      - {host.power_profile: unknown, for: 5m, expect: firing}
      - {host.power_profile: balanced, expect: resolved}
    quiet - one that holds nothing back:
      - {server.busy: true, host.power_profile: quiet, host.cpu_clock: 4GHz, host.cpu_clock_max: 4.4GHz, for: 5m, expect: quiet}
    essential - it needs no more than this:
      - &saving {server.busy: true, host.power_profile: quiet, for: 1m}
      - *fires
    gap - in host.power_profile:
      - {<<: *saving, host.power_profile: unknown, expect: quiet}
      - {<<: *saving, expect: firing}
      - {<<: *saving, host.power_profile: unknown, for: 15m, expect: firing}

  sustained-slowdown:
    speed that decays at one depth:
      - {<<: *reply, request.decode_rate: 40, requests: 10, for: 5m}
      - {<<: *reply, request.decode_rate: 36 to 18, requests: 20, for: 10m, expect: firing, says: 40 tok/s}
    heat explains it:
      - {<<: [*reply, *well], request.decode_rate: 40, requests: 10, for: 5m}
      - {<<: [*reply, *hot], request.decode_rate: 18, requests: 20, for: 10m, expect: explained, messages: 0}
    quiet - a chat that grows:
      - {<<: *reply, request.depth: 1000 to 60000, request.decode_rate: 40 to 12, requests: 30, for: 15m, expect: quiet}
    quiet - one slow reply:
      - {<<: *reply, request.decode_rate: 40, requests: 15, for: 5m}
      - {<<: *reply, request.decode_rate: 5, for: 3m, expect: quiet}
    essential - replies of one depth that slow down:
      - &quick {<<: *reply, request.decode_rate: 40, requests: 10, for: 5m}
      - &decayed {<<: *quick, request.decode_rate: 18}
      - *fires
    gap - replies without a speed:
      - *quick
      - {<<: *decayed, request.decode_rate: unknown, expect: quiet}
      - {<<: *decayed, expect: firing}
      - {<<: *quick, request.decode_rate: unknown, expect: firing}
    quiet - memory that grows meanwhile:
      - {<<: *quick, gpu.vram_used: 8GiB}
      - {<<: *decayed, gpu.vram_used: 10GiB, expect: quiet}
    quiet - speculation varies:
      - {<<: *quick, config.speculative: true}
      - {<<: *decayed, expect: quiet}
