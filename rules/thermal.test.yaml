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
    warm at full speed is healthy:
      - {<<: [*card, *well], gpu.temperature: 86C, for: 10m, expect: quiet}
    a heat flag that costs no speed is too:
      - {<<: [*card, *well], gpu.throttled_by_heat: true, for: 10m, expect: quiet}
    losing the clock's sensor then does not fire it:
      - {<<: [*card, *well], gpu.throttled_by_heat: true, for: 1m}
      - {gpu.clock: unknown, for: 10m, expect: quiet}
    heat while the server is idle is somebody else's:
      - {<<: [*card, *hot], server.busy: false, for: 10m, expect: quiet}
    a hot card that the server does not use is too:
      - {<<: *hot, server.gpus: other, gpu.temperature@other: 40C, for: 10m, expect: quiet}
    it speaks with the flag alone known:
      - {server.busy: true, gpu.throttled_by_heat: true, for: 30s, expect: firing}
    a lost sensor resolves nothing, and the alert expires without a word:
      - {<<: [*card, *hot], for: 30s, expect: firing}
      - {<<: *well, gpu.clock: unknown, for: 30m, expect: firing}
      - {for: 40m, expect: expired, messages: 1}

  gpu-power-cap:
    a lowered limit gives the command that restores it:
      - {<<: [*capped, *card], for: 30s, expect: firing, says: [150 W, sudo nvidia-smi -i 0 -pl 320]}
      - {gpu.power_limit: 320W, gpu.power: 315W, gpu.clock: 2700MHz, for: 1m, expect: resolved}
    the limit that the fix for heat advises is only a hint:
      - {<<: [*capped, *card], gpu.power_limit: 256W, gpu.power: 255W, gpu.clock: 2500MHz, for: 5m, severity: info, messages: 0}
    the power brake points at the supply:
      - {<<: *card, server.busy: true, gpu.power_brake: true, for: 30s, says: power cables, never_says: nvidia-smi}
    the stock limit at full load is healthy:
      - {<<: [*card, *capped], gpu.power: 319W, gpu.clock: 2400MHz, for: 10m, expect: quiet}
    the flag at a low draw is too:
      - {<<: [*capped, *card], gpu.power: 39W, for: 10m, expect: quiet}
    a lowered limit that costs no clock speed is too:
      - {<<: [*capped, *card], gpu.clock: 2700MHz, for: 10m, expect: quiet}
    it speaks with the power figures alone known, and a gap resolves nothing:
      - {server.busy: true, gpu.power_limit: 150W, gpu.power_limit_default: 320W, gpu.power: 149W, for: 30s}
      - {expect: firing, says: Raise the power limit to 320 W}
      - {gpu.power_limit: unknown, for: 10m, expect: firing, messages: 1}
