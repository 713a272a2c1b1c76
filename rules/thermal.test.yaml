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
    no limit is advised that the card would refuse:
      - {<<: [*card, *hot], gpu.power_limit_min: 300W, for: 30s, never_says: -pl}
      - {<<: [*card, *hot], gpu.power_limit_min: 100W, gpu.name: RTX 4080 Laptop GPU, never_says: -pl}
      - {<<: [*card, *hot], host.battery: 100%, never_says: -pl}
    a limit that is low already is to stay so:
      - {<<: [*hot, *card], gpu.power_limit: 150W, for: 30s, says: Keep its power limit, never_says: -pl}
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
    threshold - throttled is 50% of the time:
      - {<<: [*card, *hot], gpu.throttled_by_heat: false, for: 30s}
      - {repeat: 3, steps: [{gpu.throttled_by_heat: false, for: 16s}, {gpu.throttled_by_heat: true, for: 14s}], expect: quiet}
      - {repeat: 3, steps: [{gpu.throttled_by_heat: false, for: 14s}, {gpu.throttled_by_heat: true, for: 16s}], expect: firing}
    threshold - slowed_to is 85% of 3,105 MHz, and lower_limit_to is 80% of 320 W:
      - {<<: [*card, *hot], gpu.clock: 2700MHz, for: 30s, expect: quiet}
      - {gpu.clock: 2580MHz, for: 1m, expect: firing, says: -pl 256}
      - {gpu.clock: 2700MHz, for: 1m, expect: resolved}

  gpu-power-cap:
    a 3090 that is held at 290 of 370 W loses little, and is left alone:
      - {<<: [*capped, *card], gpu.power_limit: 290W, gpu.power_limit_default: 370W, gpu.power: 289W, gpu.clock: 1380MHz, gpu.clock_max: 2100MHz}
      - {for: 5m, severity: info, never_says: Restore, messages: 0}
      - {request.decode_rate: 28, request.decode_baseline: 40, severity: warning, says: Restore}
    a severe limit under which replies are as quick as they should be is a hint:
      - {<<: [*capped, *card], request.decode_rate: 90, request.assured_decode_rate: 100, for: 30s, severity: info}
    each kind of card has its own way:
      - {<<: [*capped, *card], gpu.vendor: amd, for: 30s, says: power1_cap}
      - {gpu.vendor: nvidia, host.battery: 100%, says: performance mode, never_says: -pl}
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
    threshold - throttled is 50% of the time:
      - {<<: *card, server.busy: true, for: 30s}
      - {repeat: 3, steps: [{gpu.power_brake: false, for: 16s}, {gpu.power_brake: true, for: 14s}], expect: quiet}
      - {repeat: 3, steps: [{gpu.power_brake: false, for: 14s}, {gpu.power_brake: true, for: 16s}], expect: firing}
    threshold - lowered_to is 90% of 320 W, and slowed_to is 85% of 3,105 MHz:
      - {<<: [*capped, *card], gpu.power_limit: 295W, gpu.power: 294W, gpu.clock: 2580MHz, for: 30s, expect: quiet}
      - {gpu.clock: 2700MHz, for: 30s}
      - {gpu.power_limit: 280W, gpu.power: 279W, for: 30s, expect: quiet}
      - {gpu.clock: 2580MHz, for: 1m, expect: firing}
    threshold - at_limit is 85% of 150 W, with the flag:
      - {<<: [*capped, *card], gpu.power: 124W, for: 30s, expect: quiet}
      - {gpu.power: 131W, for: 1m, expect: firing}
    threshold - pinned is 97% of 150 W, without the flag:
      - {<<: [*capped, *card], gpu.throttled_by_power: false, gpu.power: 144W, for: 30s, expect: quiet}
      - {gpu.power: 147W, for: 1m, expect: firing}
    threshold - mild is 60% of 320 W, low_clock is 50% of 3,105 MHz, and costly is 80% of the usual speed:
      - &mild {<<: [*capped, *card], gpu.power_limit: 200W, gpu.power: 199W, gpu.clock: 1600MHz, for: 40s, severity: info}
      - {<<: *mild, gpu.power_limit: 185W, gpu.power: 184W, severity: warning}
      - {<<: *mild, gpu.clock: 1500MHz, severity: warning}
      - {<<: *mild, request.decode_rate: 33, request.decode_baseline: 40, requests: 3, severity: info}
      - {<<: *mild, request.decode_rate: 31, request.decode_baseline: 40, requests: 3, severity: warning}

  cpu-throttle:
    a single thread is not told to be fewer:
      - {server.busy: true, server.cpu_throttled: 95%, host.cpu_throttled: 60%, config.threads: 1, for: 40s, never_says: threads}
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
    threshold - quota is 25% of the periods:
      - {<<: *quota, server.cpu_throttled: 24%, expect: quiet}
      - {<<: *quota, server.cpu_throttled: 26%, expect: firing}
    threshold - heat is 25% of the time:
      - {server.busy: true, server.cpu_throttled: 0%, host.cpu_throttled: 24%, for: 1m, expect: quiet}
      - {host.cpu_throttled: 26%, for: 1m, expect: firing}

  on-battery:
    it explains the lowered power limit, in one message:
      - {<<: [*capped, *card], host.on_battery: true, for: 30s, expect: firing, others: {gpu-power-cap: explained}}
      - {host.on_battery: false, expect: resolved}
    a MacBook, which shows no clocks, is told by its replies:
      - {server.busy: true, host.on_battery: true, request.decode_rate: 39, request.decode_baseline: 40, for: 5m, expect: quiet}
      - {request.decode_rate: 20, request.decode_baseline: 40, requests: 6, for: 2m, expect: firing}
    quiet - at full speed all the same, or idle:
      - {<<: [*card, *well], host.on_battery: true, for: 5m, expect: quiet}
      - {<<: *resting, for: 5m, expect: quiet}
    essential - it needs no more than this:
      - &unplugged {server.busy: true, host.on_battery: true, host.cpu_clock: 1GHz, host.cpu_clock_max: 4GHz, for: 1m}
      - *fires
    gap - in host.on_battery:
      - {<<: *unplugged, host.on_battery: unknown, expect: quiet}
      - {<<: *unplugged, expect: firing}
      - {<<: *unplugged, host.on_battery: unknown, for: 15m, expect: firing}
    threshold - slowed_to is 55% of 4 GHz:
      - {<<: *unplugged, host.cpu_clock: 2.3GHz, expect: quiet}
      - {<<: *unplugged, host.cpu_clock: 2.1GHz, expect: firing}
    threshold - slower is 75% of the usual speed:
      - {server.busy: true, host.on_battery: true, request.decode_rate: 31, request.decode_baseline: 40, requests: 3, for: 1m, expect: quiet}
      - {request.decode_rate: 29, request.decode_baseline: 40, requests: 6, for: 1m, expect: firing}

  power-profile:
    a quiet profile, with the command that changes it:
      - {server.busy: true, host.power_profile: quiet, for: 20s, expect: firing, says: powerprofilesctl set performance}
      - {host.power_profile: unknown, for: 5m, expect: firing}
      - {host.power_profile: balanced, expect: resolved}
    a Mac's Low Power Mode:
      - {server.busy: true, host.platform: macos, host.power_profile: low-power, for: 20s, says: lowpowermode 0, never_says: /sys}
    quiet - replies are as quick as the chip should give:
      - {server.busy: true, host.power_profile: low-power, request.decode_rate: 20, request.assured_decode_rate: 21, requests: 30, for: 1m, expect: quiet}
    quiet - one that holds nothing back:
      - {server.busy: true, host.power_profile: quiet, host.cpu_clock: 4GHz, host.cpu_clock_max: 4.4GHz, for: 5m, expect: quiet}
    essential - it needs no more than this:
      - &saving {server.busy: true, host.power_profile: quiet, for: 1m}
      - *fires
    gap - in host.power_profile:
      - {<<: *saving, host.power_profile: unknown, expect: quiet}
      - {<<: *saving, expect: firing}
      - {<<: *saving, host.power_profile: unknown, for: 15m, expect: firing}
    threshold - slowed_to is 70% of the top clock:
      - {<<: *saving, host.cpu_clock_max: 4GHz, host.cpu_clock: 2.9GHz, expect: quiet}
      - {<<: *saving, host.cpu_clock: 2.7GHz, expect: firing}
    threshold - at_speed is 85% of what the chip should give:
      - {<<: *saving, request.assured_decode_rate: 40, request.decode_rate: 35, requests: 10, expect: quiet}
      - {<<: *saving, request.assured_decode_rate: 40, request.decode_rate: 33, requests: 10, expect: firing}

  sustained-slowdown:
    speed that decays at one depth:
      - {<<: *reply, request.decode_rate: 40, requests: 10, for: 5m}
      - {<<: *reply, request.decode_rate: 36 to 18, requests: 20, for: 10m, expect: firing, says: 40 tok/s}
    heat explains it:
      - {<<: [*reply, *well], request.decode_rate: 40, requests: 10, for: 5m}
      - {<<: [*reply, *hot], request.decode_rate: 18, requests: 20, for: 10m, expect: explained, messages: 0}
    quiet - a chat that grows:
      - {<<: *reply, request.depth: 1000 to 60000, request.decode_rate: 40 to 12, requests: 30, for: 15m, expect: quiet}
    quiet - a few seconds of work:
      - {<<: *reply, request.generated_tokens: 40, request.decode_rate: 300, requests: 10, for: 5m}
      - {<<: *reply, request.generated_tokens: 40, request.decode_rate: 120, requests: 10, for: 5m, expect: quiet}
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
    threshold - slowed_to is 65% of 40 tok/s:
      - *quick
      - {<<: *quick, request.generated_tokens: 600, request.decode_rate: 27, expect: quiet}
      - {<<: *quick, request.generated_tokens: 600, request.decode_rate: 25, expect: firing}
    threshold - enough is 12 replies:
      - {<<: *quick, request.generated_tokens: 600, requests: 5, for: 2m}
      - {<<: *decayed, request.generated_tokens: 600, requests: 6, for: 4m}
      - {for: 70s, expect: quiet}
      - {<<: *reply, request.decode_rate: 18}
      - {for: 70s, expect: firing}
    threshold - at_work is 2 minutes of generating:
      - {<<: *quick, for: 1m}
      - {<<: *decayed, requests: 6, for: 80s}
      - {for: 70s, expect: quiet}
      - {<<: *reply, request.decode_rate: 18}
      - {for: 70s, expect: firing}
    threshold - level is 150% of a depth of 900 tokens:
      - *quick
      - {<<: *decayed, request.depth: 1390, expect: quiet}
      - {<<: *decayed, request.depth: 1310, expect: firing}
    threshold - level_memory is 256 MiB of growth:
      - {<<: *quick, gpu.vram_used: 8000MiB}
      - {<<: *decayed, gpu.vram_used: 8265MiB, expect: quiet}
      - {gpu.vram_used: 8245MiB, for: 70s, expect: firing}

  gpu-clock-stuck:
    essential - it needs no more than this:
      - &stuck {server.busy: true, gpu.clock: 210MHz, gpu.clock_max: 3105MHz, gpu.utilization: 96%, gpu.name: card, for: 1m}
      - *fires
    gap - in gpu.clock:
      - {<<: *stuck, gpu.clock: unknown, expect: quiet}
      - {<<: *stuck, expect: firing}
      - {<<: *stuck, gpu.clock: unknown, for: 15m, expect: firing}
    the power flag at a low draw is no reason:
      - {<<: [*stuck, *card], gpu.throttled_by_power: true, gpu.power: 45W, expect: firing, says: [210 MHz, -i 0 -rgc]}
      - {gpu.clock: 2700MHz, for: 1m, expect: resolved}
    memory that stays in a low power state:
      - {<<: [*stuck, *card], gpu.vendor: amd, gpu.clock: 2500MHz, gpu.memory_clock: 96MHz, gpu.memory_clock_max: 1249MHz}
      - {expect: firing, says: [its memory reaches 96 MHz, power_dpm_force_performance_level]}
    a vGPU without a licence, by the driver's word or by its crawl:
      - {server.busy: true, gpu.licensed: false, for: 1m, says: without a licence, never_says: unplug}
      - {gpu.licensed: true, gpu.virtual: true, server.cpu_bound: false, request.decode_rate: 0.1, gpu.utilization: 7%, for: 1m, expect: resolved}
      - {gpu.licensed: unknown, for: 1m, expect: firing, says: Check the vGPU licence}
    quiet - the usual clock under load:
      - {<<: *stuck, gpu.clock: 1560MHz, gpu.clock_max: 2100MHz, gpu.memory_clock: 9501MHz, gpu.memory_clock_max: 9751MHz, expect: quiet}
    quiet - a small card that runs into its stock limit:
      - {<<: *stuck, gpu.clock: 1050MHz, gpu.power: 69W, gpu.power_limit: 70W, expect: quiet}
    quiet - idle, heat, or a card that waits for the CPU:
      - {<<: *stuck, gpu.utilization: 3%, expect: quiet}
      - {<<: *stuck, gpu.throttled_by_heat: true, expect: quiet}
      - {<<: *stuck, gpu.throttled_by_heat: false, server.cpu_bound: true, expect: quiet}
    threshold - busy is 50%, and core is 40% of 3,105 MHz:
      - {<<: *stuck, gpu.utilization: 48%, expect: quiet}
      - {<<: *stuck, gpu.clock: 1280MHz, expect: quiet}
      - {<<: *stuck, gpu.utilization: 52%, gpu.clock: 1200MHz, expect: firing}
    threshold - memory is 70% of its top clock:
      - {<<: *stuck, gpu.clock: 2700MHz, gpu.memory_clock_max: 9751MHz, gpu.memory_clock: 7000MHz, expect: quiet}
      - {gpu.memory_clock: 6650MHz, for: 1m, expect: firing}
    threshold - at_limit is 80% of the power limit:
      - {<<: *stuck, gpu.clock: 1050MHz, gpu.power_limit: 70W, gpu.power: 58W, expect: quiet}
      - {gpu.power: 54W, for: 1m, expect: firing}
    threshold - as_expected is 80% of the expected speed:
      - {<<: *stuck, request.expected_decode_rate: 50, request.decode_rate: 41, requests: 10, expect: quiet}
      - {<<: *stuck, request.expected_decode_rate: 50, request.decode_rate: 39, requests: 10, expect: firing}
    threshold - crawl is 1 tok/s, on a vGPU:
      - {server.busy: true, gpu.virtual: true, server.cpu_bound: false, request.decode_rate: 1.05, requests: 3, for: 1m, expect: quiet}
      - {request.decode_rate: 0.95, requests: 6, for: 1m, expect: firing}
