# It slows after some minutes.
rules:
  - id: gpu-thermal-throttle
    description: >
      The driver holds the clock down because the core or the memory is too hot. A warm card at full speed is fine,
      and so is a heat flag that costs no speed.
    about: gpu
    params: {throttled: 50%, slowed_to: 85%, lower_limit_to: 80%}
    let:
      hot_clock: avg(gpu.clock where gpu.throttled_by_heat, 30s)
      slow_clock: params.slowed_to * gpu.clock_max
      has_no_clock: count(known(gpu.clock / gpu.clock_max), 30m) == 0
      peak: max(gpu.temperature, 30s)
      lower_limit: params.lower_limit_to * gpu.power_limit_default
      takes_a_limit: &takes_a_limit >
        gpu.vendor == "nvidia" unless "Laptop" in gpu.name or known(host.battery) or gpu.virtual or gpu.unified_memory
      is_windows: &is_windows host.platform == "windows" or host.wsl
      can_lower: takes_a_limit and gpu.power_limit > lower_limit unless lower_limit < gpu.power_limit_min
    while: server.busy
    when: share(gpu.throttled_by_heat, 30s) > params.throttled and (hot_clock < slow_clock or has_no_clock)
    for: 15s
    clear: not gpu.throttled_by_heat or default(gpu.clock >= slow_clock, false)
    clear_for: 30s
    explains: [context-growth, model-too-large]
    taints_baseline: true
    spoils_a_trial: machine
    slows: [prefill, decode]
    costs: clock
    title: "{gpu.label} is slowed down by heat"
    evidence:
      - "It reaches {peak} and runs at {hot_clock}, of {gpu.clock_max}."
      - if: peak < gpu.temperature_limit - 10C
        text: "The core is well under its limit of {gpu.temperature_limit}, so the memory or a hot spot is the cause."
      - "Its hot spot reaches {max(gpu.hotspot_temperature, 30s)}."
      - "Its memory reaches {max(gpu.memory_temperature, 30s)}."
      - "The fan is at {gpu.fan}."
      - "{server.label} generates at {server.latest_decode_rate}."
      - &last_reply
        if: request.decode_rate < 90% * request.decode_baseline
        text: "Its last reply ran at {request.decode_rate}; usual at that depth is {request.decode_baseline}."
    fix:
      - Clear the vents of dust, give the card more air, and raise the fan curve.
      - if: can_lower unless is_windows
        text: >
          A lower power limit costs less speed than throttling does:
          `sudo nvidia-smi -i {number(gpu.index)} -pl {number(lower_limit)}`
        lowers: power_limit
      - if: can_lower and is_windows
        text: >
          A lower power limit costs less speed than throttling does. In a Windows terminal that runs as administrator:
          `nvidia-smi -i {number(gpu.index)} -pl {number(lower_limit)}`
        lowers: power_limit
      - if: gpu.power_limit < gpu.power_limit_default unless can_lower
        text: Keep its power limit as low as it is.
        lowers: power_limit

  - id: gpu-power-cap
    description: >
      A power limit below the card's default, or the hardware power brake, holds the clock down under load.
      Running into the stock limit at full load is how a card is meant to work, and some cards show the flag when idle.
      Owners lower the limit on purpose, and a mild one costs little, so it is a hint unless replies are measured to be
      much slower, or the limit is severe and nothing shows that they are not.
    about: gpu
    params: {throttled: 50%, lowered_to: 90%, at_limit: 85%, pinned: 97%, slowed_to: 85%, mild: 60%, low_clock: 50%, costly: 80%}
    let:
      is_braked: share(gpu.power_brake, 30s) > params.throttled
      is_lowered: gpu.power_limit < params.lowered_to * gpu.power_limit_default
      at_limit: >
        gpu.power > params.pinned * gpu.power_limit
        or default(gpu.throttled_by_power, true) and gpu.power > params.at_limit * gpu.power_limit
      clock: avg(gpu.clock, 30s)
      is_slowed: clock < params.slowed_to * gpu.clock_max or count(known(gpu.clock / gpu.clock_max), 30m) == 0
      of_usual: median(request.decode_rate / request.decode_baseline, 3 requests)
      of_expected: median(request.decode_rate / request.assured_decode_rate where not request.shared, 3 requests)
      is_severe: gpu.power_limit < params.mild * gpu.power_limit_default or default(clock < params.low_clock * gpu.clock_max, false)
      is_costly: >
        default(of_usual < params.costly or of_expected < params.mild, false)
        or (is_severe unless of_expected >= params.slowed_to)
      must_rise: is_lowered and is_costly
      takes_a_limit: *takes_a_limit
      is_windows: *is_windows
      has_sysfs_limit: gpu.vendor == "amd" unless host.platform != "linux"
    while: server.busy
    when: default(is_braked, false) or is_lowered and share(at_limit, 30s) > params.throttled and is_slowed
    hint_if: not is_costly unless gpu.power_brake
    for: 15s
    clear: not is_lowered unless gpu.power_brake
    clear_for: 30s
    explains: [model-too-large]
    taints_baseline: true
    slows: [prefill, decode]
    costs: clock
    title: "{gpu.label} is held back by its power supply or limit"
    evidence:
      - if: is_braked
        text: A hardware brake is on, which at least halves the clock. The driver does not blame heat.
      - if: is_lowered
        text: "It draws {avg(gpu.power, 30s)} against a limit of {gpu.power_limit}; the default is {gpu.power_limit_default}."
      - "It runs at {clock}, of {gpu.clock_max}."
      - "{server.label} generates at {server.latest_decode_rate}."
      - *last_reply
    fix:
      - if: is_braked
        text: Check the card's power cables and that the power supply is large enough; on a laptop, use its own charger.
      - if: is_lowered and not is_costly
        text: Such a limit costs little speed. If you set it on purpose, keep it.
      - if: must_rise and takes_a_limit unless is_windows
        text: "Restore the limit: `sudo nvidia-smi -i {number(gpu.index)} -pl {number(gpu.power_limit_default)}`"
        raises: power_limit
      - if: must_rise and takes_a_limit and is_windows
        text: >
          Restore the limit, in a Windows terminal that runs as administrator:
          `nvidia-smi -i {number(gpu.index)} -pl {number(gpu.power_limit_default)}`
        raises: power_limit
      - if: must_rise and has_sysfs_limit
        text: >
          Restore the limit: `echo {number(gpu.power_limit_default * 1000000)} |
          sudo tee /sys/class/drm/card{number(gpu.index)}/device/hwmon/hwmon*/power1_cap`
        raises: power_limit
      - if: must_rise unless takes_a_limit or has_sysfs_limit
        text: >
          Raise the power limit to {gpu.power_limit_default} with the tool that lowered it. On a laptop, that is its
          maker's performance mode, with its own charger.
        raises: power_limit

  - id: gpu-clock-stuck
    description: >
      A busy card stays far under its core or its memory clock, and neither heat nor its power limit is why. A healthy
      one works at some 70% of its top core clock, and at its top memory clock. A vGPU shows no clocks, and its driver
      slows it down when it lacks a licence.
    about: gpu
    params: {busy: 50%, core: 40%, memory: 70%, at_limit: 80%, as_expected: 80%, crawl: 1 tok/s}
    let:
      clock: max(gpu.clock, 30s)
      memory_clock: max(gpu.memory_clock, 30s)
      core_is_low: clock < params.core * gpu.clock_max
      memory_is_low: default(memory_clock < params.memory * gpu.memory_clock_max, false) unless gpu.unified_memory
      has_a_reason: >
        share(gpu.throttled_by_heat, 30s) > 0 or gpu.power_brake or max(gpu.power, 30s) > params.at_limit * gpu.power_limit
      is_at_speed: request.decode_rate >= params.as_expected * request.expected_decode_rate
      is_stuck: >
        (memory_is_low or core_is_low) and median(gpu.utilization, 30s) > params.busy
        unless has_a_reason or gpu.integrated or server.cpu_bound or is_at_speed
      crawls: gpu.virtual and max(request.decode_rate, 3 requests) < params.crawl and not server.cpu_bound
      is_unlicensed: default(not gpu.licensed, default(crawls, false))
      is_nvidia: gpu.vendor == "nvidia" and not is_unlicensed
    while: server.busy
    when: is_unlicensed or is_stuck
    for: 20s
    clear_for: 20s
    explains: [model-too-large, first-token-slow, needless-split]
    taints_baseline: true
    slows: [prefill, decode]
    costs: clock
    title: "{gpu.label} is held at a low clock"
    evidence:
      - if: is_unlicensed and known(gpu.licensed)
        text: It is a vGPU without a licence, which its driver slows to a crawl.
      - if: is_unlicensed and not known(gpu.licensed)
        text: It is a vGPU, and crawls with all of the model on it, as one without a licence does.
      - if: core_is_low
        text: "Under load it reaches {clock}, of {gpu.clock_max}."
      - if: memory_is_low
        text: "Under load its memory reaches {memory_clock}, of {gpu.memory_clock_max}."
      - "It is at {gpu.temperature} and draws {gpu.power}, so neither heat nor a limit is why."
      - "{server.label} generates at {server.latest_decode_rate}."
    fix:
      - if: is_unlicensed
        text: Check the vGPU licence, which `nvidia-smi -q` shows, and that the licence server can be reached.
      - if: is_nvidia unless host.platform == "windows"
        text: "Undo any lock on its clocks: `sudo nvidia-smi -i {number(gpu.index)} -rgc; sudo nvidia-smi -i {number(gpu.index)} -rmc`"
      - if: is_nvidia and host.platform == "windows"
        text: In the NVIDIA Control Panel, set Power management mode to Prefer maximum performance, and undo any tuning tool's lock.
      - if: gpu.vendor == "amd" unless host.platform != "linux"
        text: "Undo any forced power state: `echo auto | sudo tee /sys/class/drm/card{number(gpu.index)}/device/power_dpm_force_performance_level`"
      - if: not is_unlicensed
        text: If it stays, shut the machine down and unplug it for a minute, since a reboot does not reset its power controller.

  - id: cpu-throttle
    description: >
      A cgroup quota keeps running out, or heat holds the CPU back while it computes the model. Brief episodes of heat
      are normal on a laptop.
    params: {quota: 25%, heat: 25%}
    let:
      by_quota: avg(server.cpu_throttled, 20s)
      by_heat: avg(host.cpu_throttled, 30s)
      out_of_quota: by_quota > params.quota
      too_hot: by_heat > params.heat
      gpu_does_all: not server.cpu_bound
    while: server.busy
    when: out_of_quota or default(too_hot unless gpu_does_all, false)
    for: 15s
    clear_for: 30s
    explains: [cpu-contention, gpu-underused, context-growth, model-too-large]
    taints_baseline: true
    spoils_a_trial: machine
    slows: [prefill, decode]
    costs: [cpu_share, residual]
    title: "The CPU is held back under {server.label}"
    evidence:
      - if: out_of_quota
        text: "Its quota of {server.cpu_quota} cores runs out in {by_quota} of the periods."
      - if: too_hot
        text: "Heat throttles the CPU {by_heat} of the time."
      - "It generates at {server.latest_decode_rate}."
      - *last_reply
    fix:
      - if: out_of_quota
        text: Raise the quota (CPUQuota= in a unit, --cpus in Docker).
      - if: out_of_quota unless config.threads == 1 or config.threads <= server.cpu_quota
        text: Or use no more threads (-t) than the quota has cores.
        lowers: threads
      - if: too_hot
        text: Clear the vents of dust and raise the fan curve.
      - if: too_hot unless config.threads == 1
        text: Or use fewer threads (-t).
        lowers: threads

  - id: on-battery
    description: >
      It works on battery, and its replies or its clocks show that it is held back. Many machines, and most MacBooks,
      are as fast on battery.
    about: host
    params: {slowed_to: 55%, slower: 75%}
    let:
      <<: &clocks
        gpu_clock: max(gpu.clock, 20s)
        cpu_clock: avg(host.cpu_clock, 20s)
        is_slowed: default(gpu_clock < params.slowed_to * gpu.clock_max, cpu_clock < params.slowed_to * host.cpu_clock_max)
      is_slower: >
        median(request.decode_rate / request.decode_baseline, 3 requests) < params.slower
        or median(request.decode_rate / request.assured_decode_rate where not request.shared, 3 requests) < 50%
    while: server.busy
    when: host.on_battery and (default(is_slower, false) or is_slowed)
    for: 15s
    clear: not host.on_battery
    explains: [gpu-power-cap, gpu-clock-stuck, power-profile, model-too-large]
    taints_baseline: true
    slows: [prefill, decode]
    costs: [clock, residual]
    title: The machine is running on battery
    evidence:
      - "{gpu.label} runs at {gpu_clock} at most, of {gpu.clock_max}."
      - "The CPU runs at {cpu_clock}, of {host.cpu_clock_max}."
      - "{server.label} generates at {server.latest_decode_rate}."
      - *last_reply
    fix: Plug it in, with its own charger.

  - id: power-profile
    description: >
      A quiet or power-saving profile is on, such as a Mac's Low Power Mode, and neither the clocks nor the replies are
      seen to be at speed all the same.
    about: host
    params: {saving: [low-power, quiet, cool], slowed_to: 70%, at_speed: 85%}
    let:
      <<: *clocks
      is_at_speed: median(request.decode_rate / request.assured_decode_rate, 3 requests) > params.at_speed
      is_a_mac: host.platform == "macos"
    while: server.busy
    when: host.power_profile in params.saving and default(is_slowed, not default(is_at_speed, false))
    for: 15s
    clear: host.power_profile not in params.saving
    explains: [gpu-power-cap, gpu-clock-stuck, model-too-large]
    taints_baseline: true
    slows: [prefill, decode]
    costs: [clock, residual]
    title: "The power profile is {host.power_profile}"
    evidence:
      - "{gpu.label} runs at {gpu_clock} at most, of {gpu.clock_max}."
      - "The CPU runs at {cpu_clock}, of {host.cpu_clock_max}."
    fix:
      - if: is_a_mac
        text: "Turn off Low Power Mode under Battery in System Settings, or with `sudo pmset -a lowpowermode 0`"
      - unless: is_a_mac
        text: "Change it: `powerprofilesctl set performance`"
      - unless: is_a_mac
        text: "Without that tool: `echo performance | sudo tee /sys/firmware/acpi/platform_profile`"

  - id: sustained-slowdown
    description: >
      Replies have become slower over the last half hour of work, while their depth and the memory in use stayed level.
      It takes some minutes of generating. Speculative decoding varies too much to tell.
    params: {slowed_to: 65%, enough: 12, at_work: 2m, level: 150%, level_memory: 256MiB}
    let:
      is_fair: request.alone and request.generated_tokens >= 32
      rate: median(request.decode_rate where is_fair, 7 requests)
      best_rate: max(rate where count(request.decode_rate where is_fair, 7 requests) >= 5, 30m)
      has_lasted: >
        count(request.decode_rate where is_fair, 30m) >= params.enough
        and sum(request.generated_tokens / request.decode_rate where is_fair, 30m) >= params.at_work
      depth_is_level: median(request.depth, 7 requests) < params.level * min(request.depth where request.generated_tokens >= 32, 30m)
      memory_grew: change(gpu.vram_used, 30m) >= params.level_memory
    while: server.busy unless config.speculative
    when: >
      rate < params.slowed_to * best_rate and (has_lasted or not known(rate)) and depth_is_level
      unless memory_grew
    for: 1m
    clear_for: 1m
    slows: decode
    costs: residual
    catch_all: true
    title: "{server.label} slows down under steady load"
    evidence:
      - "It now generates at {rate}, and reached {max(request.decode_rate where is_fair, 30m)} at the same depth."
      - "The GPU is at {gpu.temperature} and {gpu.clock}, of {gpu.clock_max}."
    fix:
      - Check temperatures and power while it works, with `watchdogctl probe --sustained`.
      - Restart llama-server and compare; if that alone mends it, try another build.
      - unless: config.slots == 1
        text: Or try fewer slots (-np).
        lowers: slots
