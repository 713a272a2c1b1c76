# It slows after some minutes.
rules:
  - id: gpu-thermal-throttle
    description: >
      The driver holds the clock down because the core or the memory is too hot. A warm card at full speed is fine,
      and so is a heat flag that costs no speed.
    about: gpu
    params: {throttled: 50%, slowed_to: 85%, lower_limit_to: 80%}
    while: server.busy
    when: >
      share(gpu.throttled_by_heat, 30s) > params.throttled
      and (avg(gpu.clock where gpu.throttled_by_heat, 30s) < params.slowed_to * gpu.clock_max
           or count(known(gpu.clock / gpu.clock_max), 30m) == 0)
    for: 15s
    clear: not gpu.throttled_by_heat or gpu.clock >= params.slowed_to * gpu.clock_max
    clear_for: 2m
    taints_baseline: true
    title: "{gpu.name} is slowed down by heat"
    evidence:
      - >
        It reaches {max(gpu.temperature, 30s)} and runs at {avg(gpu.clock where gpu.throttled_by_heat, 30s)},
        of {gpu.clock_max}.
      - if: max(gpu.temperature, 30s) < gpu.temperature_limit - 10C
        text: "The core is well under its limit of {gpu.temperature_limit}, so the memory or a hot spot is the cause."
      - "The fan is at {gpu.fan}."
      - "{server.name} generates at {default(server.decode_rate, request.decode_rate)}."
    fix:
      - Clear the vents of dust, give the card more air, and raise the fan curve.
      - if: gpu.vendor == "nvidia" and gpu.power_limit > params.lower_limit_to * gpu.power_limit_default
        text: >
          A lower power limit costs less speed than throttling does:
          sudo nvidia-smi -i {number(gpu.index)} -pl {number(params.lower_limit_to * gpu.power_limit_default)}

  - id: gpu-power-cap
    description: >
      A power limit below the card's default, or the hardware power brake, holds the clock down under load.
      Running into the stock limit at full load is how a card is meant to work, and some cards show the flag when idle.
      A mild limit, such as the fix for heat advises, is only a hint.
    about: gpu
    params: {throttled: 50%, lowered_to: 90%, at_limit: 85%, slowed_to: 85%, mild: 70%}
    while: server.busy
    when: >
      default(share(gpu.power_brake, 30s) > params.throttled, false)
      or (gpu.power_limit < params.lowered_to * gpu.power_limit_default
          and share(default(gpu.throttled_by_power, true) and gpu.power > params.at_limit * gpu.power_limit, 30s)
              > params.throttled
          and (avg(gpu.clock, 30s) < params.slowed_to * gpu.clock_max
               or count(known(gpu.clock / gpu.clock_max), 30m) == 0))
    hint_if: >
      gpu.power_limit >= params.mild * gpu.power_limit_default and avg(gpu.clock, 30s) >= params.mild * gpu.clock_max
      and not default(gpu.power_brake, false)
    for: 15s
    clear: not default(gpu.power_brake, false) and gpu.power_limit >= params.lowered_to * gpu.power_limit_default
    clear_for: 30s
    taints_baseline: true
    title: "{gpu.name} is held back by its power supply or limit"
    evidence:
      - if: share(gpu.power_brake, 30s) > params.throttled
        text: The hardware power brake is on, which at least halves the clock.
      - if: gpu.power_limit < params.lowered_to * gpu.power_limit_default
        text: "It draws {avg(gpu.power, 30s)} against a limit of {gpu.power_limit}; the default is {gpu.power_limit_default}."
      - "It runs at {avg(gpu.clock, 30s)}, of {gpu.clock_max}."
      - "{server.name} generates at {default(server.decode_rate, request.decode_rate)}."
    fix:
      - if: share(gpu.power_brake, 30s) > params.throttled
        text: Check the card's power cables and that the power supply is large enough; on a laptop, use its own charger.
      - if: gpu.vendor == "nvidia" and gpu.power_limit < params.lowered_to * gpu.power_limit_default
        text: "Restore the limit: sudo nvidia-smi -i {number(gpu.index)} -pl {number(gpu.power_limit_default)}"
      - if: default(gpu.vendor != "nvidia", true) and gpu.power_limit < params.lowered_to * gpu.power_limit_default
        text: "Raise the power limit to {gpu.power_limit_default} with the tool that lowered it."
