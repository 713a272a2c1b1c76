# Memory has run out.
rules:
  - id: vram-pressure
    description: >
      llama-server takes its VRAM at the start, so a full card is normal. It is a fault when use keeps growing
      with almost nothing left, which ends in a crash or a spill, or when replies are much slower than usual, or than
      they were with room to spare.
    about: gpu
    params: {low: 512MiB, none: 200MiB, growth: 64MiB, recent_growth: 8MiB, slowed_to: 70%, shallow: 4096 tokens}
    let:
      is_low: gpu.vram_free < params.low
      growth: change(gpu.vram_used, 10m)
      keeps_growing: change(gpu.vram_used where is_low, 10m) > params.growth and change(gpu.vram_used, 30s) > params.recent_growth
      slower_than_usual: >
        count(request.decode_rate < params.slowed_to * request.decode_baseline, 3 requests) >= 3
        and gpu.vram_free < params.none unless config.speculative
      when_low: is_low and request.depth <= params.shallow and request.alone and request.generated_tokens >= 16
      with_room: >
        gpu.vram_free >= params.low and request.depth <= params.shallow and request.alone
        and request.generated_tokens >= 16
      slower_than_with_room: >
        count(request.decode_rate where when_low, 3 requests) >= 3
        and median(request.decode_rate where when_low, 3 requests)
          < params.slowed_to * median(request.decode_rate where with_room, 20 requests)
      cannot_fit: fit.remedy in ["layers", "model"]
      has_remedy: fit.remedy != "none"
    while: server.busy
    when: >
      is_low and ((keeps_growing unless gpu.unified_memory) or default(slower_than_usual or slower_than_with_room, false))
      unless gpu.unified_memory and gpu.vendor != "apple"
    for: 40s
    clear: gpu.vram_free >= params.low
    clear_for: 30s
    taints_baseline: true
    spoils_a_trial: settings
    slows: [prefill, decode]
    title: "{gpu.label} is running out of VRAM"
    evidence:
      - "{gpu.vram_free} of {gpu.vram_total} is free."
      - if: growth > params.growth
        text: "Use grew by {growth} during the last minutes of work."
      - "{server.label} holds {server.vram}, and other programs hold {gpu.vram_others}."
      - "The largest of those are {gpu.other_programs}."
      - "The last reply was generated at {request.decode_rate}."
      - "Usual at that depth is {request.decode_baseline}."
    fix:
      - if: fit.remedy == "context" and known(fit.kv / config.context)
        text: "Lower the context to {fit.remedy_context}, which frees {fit.kv * (1 - fit.remedy_context / config.context)} or so."
        set: {context: "{fit.remedy_context}", tensor_split: &split '{default(fit.tensor_split, "")}'}
        lowers: context
      - if: fit.remedy == "context" and not known(fit.kv / config.context)
        text: "Lower the context to {fit.remedy_context}."
        set: {context: "{fit.remedy_context}", tensor_split: *split}
        lowers: context
      - if: fit.remedy == "cache"
        text: "Use a q8_0 cache and a context of {fit.remedy_context}, which lets all layers fit."
        set: {context: "{fit.remedy_context}", cache_type_k: q8_0, cache_type_v: q8_0, flash_attention: "on", tensor_split: *split}
        lowers: context
      - &move_experts
        if: fit.remedy == "experts"
        text: >
          Keep the experts of {fit.cpu_expert_layers} layers on the CPU and all else on the GPU, with a context of
          {fit.remedy_context}.
        set: {context: "{fit.remedy_context}", cpu_expert_layers: "{fit.cpu_expert_layers}", gpu_layers: all, tensor_split: *split}
        lowers: context
      - &fewer_layers
        if: cannot_fit and fit.layers > 0
        text: "Put {fit.layers} of its {model.layers} layers on the GPU, with a context of {fit.remedy_context}."
        set: {context: "{fit.remedy_context}", gpu_layers: "{fit.layers}", tensor_split: *split}
        lowers: context
      - &deal
        if: known(fit.tensor_split)
        text: "Deal the layers out as {fit.tensor_split} (-ts), since the usual shares would overfill one GPU."
      - &smaller_model
        if: cannot_fit and fit.model_size > 500MiB
        text: "A model or quantisation of up to {fit.model_size} would fit whole."
      - if: fit.layers == 0 and fit.model_size <= 500MiB unless gpu.vram_others > params.low
        text: The GPU has no room for it. Close the programs that hold its memory.
      - if: host.platform == "macos" and known(fit.wired_limit)
        text: >
          It fits as it is if macOS lets the GPU have more of the RAM. Until the next boot, and before you start the
          server again: `sudo sysctl iogpu.wired_limit_mb={fit.wired_limit}`
      - if: gpu.vram_others > params.low
        text: "Close other programs that use the GPU, which frees up to {gpu.vram_others}."
      - unless: has_remedy or config.cache_type_k not in ["f16", "f32", "bf16"]
        text: Use a q8_0 KV cache (-ctk q8_0 -ctv q8_0, with flash attention), which halves what the context takes.
        set: {cache_type_k: q8_0, cache_type_v: q8_0, flash_attention: "on"}
      - unless: has_remedy
        text: Lower the context (-c); the KV cache shrinks in proportion.
        lowers: context

  - id: vram-spill
    description: >
      Memory that belongs in VRAM lies in system RAM, where the GPU reaches it over PCIe at a fraction of the speed.
      AMD on Linux gives the exact figure. Windows gives shared memory, which counts beyond what the server pins
      on purpose: on a full card, or where the card holds less than the weights that belong there. Under WSL2, and with CUDA's unified memory, it can only be suspected.
      A saved log shows it by buffers that are larger than the card had room for.
      GPUs that share the host's RAM cannot spill.
    params: {spilt: 256MiB, unexplained: 1GiB, full: 1GiB, very_full: 300MiB, growth: 512MiB, traffic: 1GiB/s}
    let:
      is_full: gpu.vram_free < params.full
      pinned: default(fit.pinned, 0)
      may_be_pinned: server.cpu_bound and not known(fit.pinned)
      beyond_pinned: known(fit.pinned) or server.vram_spill > params.unexplained unless may_be_pinned
      measured: server.vram_spill > params.spilt and (default(host.platform != "windows", true) or is_full and beyond_pinned)
      displaced: >
        host.platform == "windows" and server.vram_spill > params.unexplained and server.vram < fit.least
        and server.all_on_gpu unless server.cpu_bound
      card_shares: gpu.shared_used - pinned > params.unexplained and is_full unless may_be_pinned
      suspected: >
        server.spill_possible and gpu.vram_free < params.very_full
        unless median(gpu.link_received, 20s) <= params.traffic
      vulkan_shares: config.vulkan_host_memory and is_full and server.shared_memory - pinned > params.unexplained unless may_be_pinned
      growth: change(server.shared_memory, 5m)
      keeps_growing: growth > params.growth and change(server.shared_memory, 1m) > 0 and gpu.unified_memory == false
      cannot_fit: fit.remedy in ["layers", "model"]
      overflows: fit.overflow > params.unexplained
    while: server.busy or overflows unless gpu.unified_memory
    when: >
      default(measured, default(card_shares, false) or suspected)
      or default(overflows or displaced or vulkan_shares or keeps_growing, false)
    for: 10s
    clear_for: 20s
    explains: [vram-pressure, first-token-slow, context-growth, pcie-link-degraded, model-too-large]
    taints_baseline: true
    spoils_a_trial: settings
    slows: [prefill, decode]
    needs_gpu: true
    title: "{server.label} does not fit in the VRAM of {gpu.label}"
    evidence:
      - if: server.vram_spill > params.spilt
        text: "{server.vram_spill} of its memory has moved to system RAM."
      - if: not known(server.vram_spill) and gpu.shared_used > params.unexplained
        text: "The card uses {gpu.shared_used} of system RAM."
      - if: overflows
        text: "Its buffers take {fit.overflow} more than the {fit.vram_free} that was free."
      - if: config.vulkan_host_memory
        text: "Vulkan may use host memory, and holds {server.shared_memory} there."
      - if: growth > params.growth
        text: "Its shared GPU memory has grown by {growth}, and keeps growing."
      - if: not known(server.vram_spill) and not known(gpu.shared_used) and server.spill_possible
        text: A spill into system RAM is only suspected, since this driver gives no figure for it.
      - "{gpu.vram_free} of {gpu.vram_total} is free."
      - "It generates at {server.latest_decode_rate}."
      - &last_reply
        if: request.decode_rate < 90% * request.decode_baseline
        text: "Its last reply ran at {request.decode_rate}; usual at that depth is {request.decode_baseline}."
    fix:
      - if: fit.remedy == "context"
        text: "Lower the context to {fit.remedy_context}, which lets all layers fit."
        set: {context: "{fit.remedy_context}", gpu_layers: all, tensor_split: *split}
        lowers: context
      - if: fit.remedy == "cache"
        text: "Use a q8_0 cache and a context of {fit.remedy_context}, which lets all layers fit."
        set: {context: "{fit.remedy_context}", cache_type_k: q8_0, cache_type_v: q8_0, flash_attention: "on", gpu_layers: all, tensor_split: *split}
        lowers: context
      - *move_experts
      - *fewer_layers
      - *deal
      - *smaller_model
      - if: fit.layers == 0 and fit.model_size <= 500MiB
        text: The GPU has no room for it. Close the programs that hold its memory.
      - unless: fit.remedy != "none"
        text: Lower the context (-c), use a q8_0 cache, or leave some layers on the CPU (-ngl), which is faster than a spill.
        lowers: [context, gpu_layers]
      - if: host.platform == "windows" and gpu.vendor == "nvidia"
        text: >
          In the NVIDIA Control Panel, set CUDA - Sysmem Fallback Policy to Prefer No Sysmem Fallback for
          llama-server.exe, so that a load fails rather than crawls.
      - if: displaced and not is_full and gpu.vendor != "nvidia" unless server.backend != "vulkan"
        text: >
          The driver leaves VRAM unused. Update it, and turn on Resizable BAR in the firmware, or else start the server
          with GGML_VK_DISABLE_HOST_VISIBLE_VIDMEM=1.
      - if: gpu.vendor == "amd" unless host.platform != "linux" or server.backend != "vulkan" or config.radv_no_spill
        text: With Vulkan on RADV, start llama-server with RADV_PERFTEST=nogttspill.
      - if: config.unified_memory
        text: Unset GGML_CUDA_ENABLE_UNIFIED_MEMORY, so that a load fails rather than crawls.
      - if: config.vulkan_host_memory
        text: Unset GGML_VK_ALLOW_SYSMEM_FALLBACK and GGML_VK_PREFER_HOST_MEMORY; they count even at 0.

  - id: memory-pressure
    description: >
      Programs wait for memory while the server works, because the kernel has to reclaim it first.
      RAM that is full of page cache is healthy, and raises nothing.
    about: host
    params: {stalled: 10%, recovered: 2%}
    while: server.busy
    when: default(host.memory_stall > params.stalled, host.memory_pressure != "normal")
    for: 30s
    clear: default(host.memory_stall < params.recovered, true)
    clear_for: 1m
    taints_baseline: true
    slows: [prefill, decode]
    title: The machine is stalling for lack of memory
    evidence:
      - "Programs wait for memory {host.memory_stall} of the time."
      - "macOS gives the memory pressure as {host.memory_pressure}."
      - "{host.memory_available} of {host.memory_total} is available."
      - "{server.label} is limited to {server.memory_limit}."
      - "The largest programs are {host.top_memory}."
    fix:
      - Close the programs that hold the most memory.
      - text: Use a smaller model or quantisation, or a smaller context (-c).
        lowers: context

  - id: swapping
    description: >
      The server's own memory is read back from swap while it works, which can cost nine tenths of its speed.
      Pages that lie in swap and are never touched do no harm.
    params: {swapped: 16MiB, faults: 20/s, swap_in: 256KiB/s}
    let:
      faults: median(server.major_faults, 20s)
      swap_in: median(host.swap_in, 20s)
    while: server.busy
    when: server.swap > params.swapped and faults > params.faults unless swap_in <= params.swap_in
    for: 20s
    clear: server.major_faults < params.faults / 2 or server.swap < params.swapped / 2
    clear_for: 1m
    explains: [memory-pressure, disk-thrash]
    taints_baseline: true
    spoils_a_trial: machine
    slows: [prefill, decode]
    title: "{server.label} is running from swap"
    evidence:
      - "{server.swap} of its memory is in swap, and its major page faults run at {faults}."
      - "The machine reads {swap_in} from swap, and has {host.memory_available} available."
      - "The largest programs are {host.top_memory}."
      - "It generates at {server.decode_rate}."
      - *last_reply
    fix:
      - Close the programs that hold the most memory, or raise the server's memory limit if it has one.
      - text: Use a smaller model or quantisation, or a smaller context (-c).
        lowers: context

  - id: disk-thrash
    description: >
      The weights are mapped from their file, and do not all stay in RAM, so they are read from disk again for every
      token. Reading them once, at the load or in the first requests, is normal.
    params: {reading: 5MiB/s, again: 150%}
    let:
      reading: median(server.disk_read, 20s)
    while: server.busy
    when: reading > params.reading unless server.disk_read_total <= params.again * model.size
    for: 20s
    clear: server.disk_read < params.reading
    clear_for: 1m
    explains: [memory-pressure, gpu-underused]
    taints_baseline: true
    spoils_a_trial: settings
    slows: [prefill, decode]
    title: "{server.label} keeps reading its model from disk"
    evidence:
      - "It reads {reading} while it works; the model is {model.size}."
      - "Its memory is limited to {server.memory_limit}."
      - "The largest programs are {host.top_memory}."
      - "It generates at {server.latest_decode_rate}."
      - *last_reply
    fix:
      - if: known(server.memory_limit) and server.memory_limit < host.memory_total
        text: "Raise its memory limit above {model.size + server.own_memory} (MemoryMax= in a unit, --memory in Docker)."
      - Use a model or quantisation that fits in RAM, or close the programs that hold the most.

  - id: prompt-cache-ram
    description: >
      llama-server keeps old prompts in RAM, up to 8 GiB by default. That is no leak, and does no harm until it is
      what uses up the machine's memory or the server's limit.
    params: {large: 1GiB, short: 5%, of_the_limit: 25%, near_the_limit: 85%}
    let:
      growth: change(server.own_memory, 2h)
      cache: default(server.prompt_cache, growth)
      fills_machine: cache > params.large and host.memory_available < params.short * host.memory_total
      fills_limit: >
        cache > params.of_the_limit * server.memory_limit
        and server.own_memory > params.near_the_limit * server.memory_limit
    while: server.busy
    when: fills_machine or default(fills_limit, false) unless config.cache_ram == 0
    for: 10s
    clear_for: 1m
    explains: [memory-pressure, swapping, disk-thrash]
    title: "The prompt cache of {server.label} is using up RAM"
    evidence:
      - "It holds {server.prompt_cache}."
      - if: not known(server.prompt_cache)
        text: "The server has grown by {growth} while it worked."
      - "{host.memory_available} of {host.memory_total} is available."
      - "The server holds {server.own_memory} of its limit of {server.memory_limit}."
    fix:
      - text: "Bound the cache to {cache / 4} (--cache-ram)."
        set: {cache_ram: "{cache / 4}"}
      - If that is not enough, keep fewer context checkpoints (--ctx-checkpoints), which lie in RAM too.
      - if: server.launcher == "ollama"
        text: "From Ollama 0.30, bound it for all models with LLAMA_ARG_CACHE_RAM={number(cache / 4MiB)}, in MiB."
      - Loading the model again frees it for a while.
