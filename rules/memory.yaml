# Memory has run out.
rules:
  - id: vram-pressure
    description: >
      llama-server takes its VRAM at the start, so a full card is normal. It is a fault when use keeps growing
      with almost nothing left, which ends in a crash or a spill, or when short chats are much slower than they were
      with room to spare.
    about: gpu
    params: {low: 512MiB, growth: 64MiB, recent_growth: 8MiB, slowed_to: 70%, shallow: 4096 tokens}
    while: server.busy
    when: >
      gpu.vram_free < params.low and (
        (change(gpu.vram_used where gpu.vram_free < params.low, 10m) > params.growth
         and change(gpu.vram_used, 30s) > params.recent_growth)
        or default(
          count(request.decode_rate where gpu.vram_free < params.low and request.depth <= params.shallow
                and request.alone and request.generated_tokens >= 16, 3 requests) >= 3
          and median(request.decode_rate where gpu.vram_free < params.low and request.depth <= params.shallow
                     and request.alone and request.generated_tokens >= 16, 3 requests)
            < params.slowed_to
              * median(request.decode_rate where gpu.vram_free >= params.low and request.depth <= params.shallow
                       and request.alone and request.generated_tokens >= 16, 20 requests),
          false))
    for: 40s
    clear: gpu.vram_free >= params.low
    clear_for: 30s
    taints_baseline: true
    title: "{gpu.name} is running out of VRAM"
    evidence:
      - "{gpu.vram_free} of {gpu.vram_total} is free."
      - if: change(gpu.vram_used, 10m) > params.growth
        text: "Use grew by {change(gpu.vram_used, 10m)} during the last minutes of work."
      - "{server.name} holds {server.vram}, and other programs hold {gpu.vram_others}."
      - "The last reply was generated at {request.decode_rate}."
    fix:
      - if: gpu.vram_others > params.low
        text: "Close other programs that use the GPU, which frees up to {gpu.vram_others}."
      - if: default(config.cache_type_k, "f16") in ["f16", "f32", "bf16"]
        text: Use a q8_0 KV cache (-ctk q8_0 -ctv q8_0, with flash attention), which halves what the context takes.
        set: {cache_type_k: q8_0, cache_type_v: q8_0, flash_attention: "on"}
      - Lower the context (-c); the KV cache shrinks in proportion.

  - id: memory-pressure
    description: >
      Programs wait for memory while the server works, because the kernel has to reclaim it first.
      RAM that is full of page cache is healthy, and raises nothing.
    about: host
    params: {stalled: 10%, recovered: 2%}
    while: server.busy
    when: host.memory_stall > params.stalled
    for: 30s
    clear: host.memory_stall < params.recovered
    clear_for: 1m
    taints_baseline: true
    title: The machine is stalling for lack of memory
    evidence:
      - "Programs wait for memory {host.memory_stall} of the time."
      - "{host.memory_available} of {host.memory_total} is available."
      - "The largest programs are {host.top_memory}."
    fix:
      - Close the programs that hold the most memory.
      - Use a smaller model or quantisation, or a smaller context (-c).

  - id: swapping
    description: >
      The server's own memory is read back from swap while it works, which can cost nine tenths of its speed.
      Pages that lie in swap and are never touched do no harm.
    params: {swapped: 16MiB, faults: 20/s, swap_in: 256KiB/s}
    while: server.busy
    when: >
      server.swap > params.swapped
      and median(server.major_faults, 20s) > params.faults
      and default(median(host.swap_in, 20s) > params.swap_in, true)
    for: 20s
    clear: server.major_faults < params.faults / 2 or server.swap < params.swapped / 2
    clear_for: 1m
    explains: [memory-pressure]
    taints_baseline: true
    title: "{server.name} is running from swap"
    evidence:
      - "{server.swap} of its memory is in swap, and its major page faults run at {median(server.major_faults, 20s)}."
      - "The machine reads {median(host.swap_in, 20s)} from swap, and has {host.memory_available} available."
      - "The largest programs are {host.top_memory}."
      - "It generates at {server.decode_rate}."
    fix:
      - Close the programs that hold the most memory, or raise the server's memory limit if it has one.
      - Use a smaller model or quantisation, or a smaller context (-c).
