given:
  - &card {server.busy: true, gpu.name: RTX 4070, gpu.vram_total: 12GiB}
  - &chat {request.depth: 900, request.alone: true, request.generated_tokens: 200}
  - &swapping {server.busy: true, server.swap: 900MiB, server.major_faults: 400/s, host.swap_in: 30MiB/s}
  - &windows {server.busy: true, host.platform: windows, gpu.vendor: nvidia, gpu.vram_free: 100MiB}
  - &thrash {server.busy: true, server.disk_read: 200MiB/s, model.size: 8GiB, server.disk_read_total: 40GiB}
  - &fit {model.layers: 41, fit.remedy_context: 8192, fit.model_size: 5GiB}
  - &fires {server.name: main, expect: firing, never_says: unknown}

tests:
  vram-spill:
    what Vulkan itself puts in host memory does not count as evicted:
      - {server.busy: true, server.vram_spill: 0MiB, server.shared_memory: 6000MiB, fit.pinned: 300MiB}
      - {gpu.vram_free: 100MiB, config.vulkan_host_memory: false, for: 2m, expect: quiet}
      - {config.vulkan_host_memory: true, for: 20s, expect: firing, says: Vulkan may use host memory}
    memory that AMD's driver has evicted:
      - {server.busy: true, gpu.vendor: amd, server.vram_spill: 3GiB, for: 20s, expect: firing, says: [3.0 GiB, nogttspill]}
      - {server.vram_spill: unknown, for: 5m, expect: firing}
      - {server.vram_spill: 0, for: 30s, expect: resolved}
    shared memory on a full card under Windows:
      - {<<: *windows, server.vram_spill: 4GiB, for: 20s, says: Prefer No Sysmem Fallback, never_says: RADV}
    quiet - pinned buffers are no spill, nor is shared memory on a card with room:
      - {<<: *windows, server.vram_spill: 416MiB, for: 5m, expect: quiet}
      - {server.vram_spill: 6GiB, server.cpu_bound: true, for: 5m, expect: quiet}
      - {server.cpu_bound: false, gpu.vram_free: 5GiB, for: 5m, expect: quiet}
    weights that Windows keeps in shared memory, though the card has room:
      - &displaced
        <<: *windows
        gpu.vendor: amd
        gpu.vram_free: 14GiB
        server.vram: 200MiB
        server.vram_spill: 5500MiB
        fit.least: 5200MiB
        model.layers: 37
        config.gpu_layers: 99
        for: 20s
      - {expect: firing, says: Resizable BAR, never_says: NVIDIA}
    quiet - layers that were left on the CPU may be pinned:
      - {<<: *displaced, config.gpu_layers: 10, for: 5m, expect: quiet}
    where there is no figure, it says that it only suspects:
      - {server.busy: true, server.spill_possible: true, config.unified_memory: true, gpu.vram_free: 20MiB, for: 20s}
      - {says: [only suspected, GGML_CUDA_ENABLE_UNIFIED_MEMORY], never_says: has moved}
    quiet - a full card with a quiet link is not suspected, nor one that cannot spill:
      - {server.busy: true, server.spill_possible: true, gpu.vram_free: 20MiB, gpu.link_received: 30MiB/s, for: 5m, expect: quiet}
      - {server.spill_possible: false, gpu.link_received: 9GiB/s, for: 5m, expect: quiet}
    shared memory that keeps growing:
      - {server.busy: true, gpu.unified_memory: false, server.shared_memory: 100MiB to 2GiB, for: 3m, expect: firing}
    quiet - an APU works in shared memory, and an idle card may empty its VRAM:
      - {server.busy: true, gpu.unified_memory: true, gpu.shared_used: 20GiB, gpu.vram_free: 20MiB, for: 5m, expect: quiet}
      - {server.busy: false, gpu.unified_memory: false, server.vram_spill: 8GiB, for: 5m, expect: quiet}
    essential - it needs no more than this:
      - &spilt {server.busy: true, server.vram_spill: 3GiB, gpu.name: card, for: 30s}
      - *fires
    gap - in server.vram_spill:
      - {<<: *spilt, server.vram_spill: unknown, expect: quiet}
      - {<<: *spilt, expect: firing}
      - {<<: *spilt, server.vram_spill: unknown, for: 15m, expect: firing}
    the fix for each remedy:
      - {<<: [*spilt, *fit], fit.remedy: none, says: Lower the context (-c), sets: {}}
      - {<<: [*spilt, *fit], fit.remedy: context, says: "Lower the context to 8,192", never_says: q8_0, sets: {context: 8192, gpu_layers: all}}
      - {<<: [*spilt, *fit], fit.remedy: cache, sets: {context: 8192, cache_type_k: q8_0, cache_type_v: q8_0, flash_attention: "on", gpu_layers: all}}
      - {<<: [*spilt, *fit], fit.remedy: experts, fit.cpu_expert_layers: 12, sets: {context: 8192, cpu_expert_layers: 12, gpu_layers: all}}
      - {<<: [*spilt, *fit], fit.remedy: layers, fit.layers: 30, says: up to 5.0 GiB, sets: {context: 8192, gpu_layers: 30}}
      - {<<: [*spilt, *fit], fit.remedy: model, fit.layers: 10, says: up to 5.0 GiB, sets: {context: 8192, gpu_layers: 10}}
      - {<<: [*spilt, *fit], fit.remedy: model, fit.layers: 0, fit.model_size: 0, never_says: [Put 0, 0 B], sets: {}}
    quiet - shared memory that the server has pinned:
      - {server.busy: true, gpu.shared_used: 6GiB, gpu.vram_free: 100MiB, fit.pinned: 5800MiB, for: 1m, expect: quiet}
    quiet - unified memory:
      - {<<: *spilt, gpu.unified_memory: true, expect: quiet}
    quiet - the CPU's part of the model may be pinned:
      - {server.busy: true, server.cpu_bound: true, gpu.shared_used: 6GiB, gpu.vram_free: 100MiB, for: 1m, expect: quiet}
      - {config.vulkan_host_memory: true, server.shared_memory: 6GiB, for: 1m, expect: quiet}
    threshold - spilt is 256 MiB:
      - {<<: *spilt, server.vram_spill: 245MiB, expect: quiet}
      - {<<: *spilt, server.vram_spill: 265MiB, expect: firing}
    threshold - unexplained is 1 GiB of shared memory, and full is 1 GiB free:
      - {<<: *windows, server.vram_spill: 980MiB, for: 20s, expect: quiet}
      - {server.vram_spill: 4GiB, gpu.vram_free: 1070MiB, for: 20s, expect: quiet}
      - {server.vram_spill: 1070MiB, gpu.vram_free: 980MiB, for: 20s, expect: firing}
    threshold - very_full is 300 MiB free, and traffic is 1 GiB/s:
      - {server.busy: true, server.spill_possible: true, gpu.vram_free: 20MiB, gpu.link_received: 980MiB/s, for: 30s, expect: quiet}
      - {gpu.vram_free: 310MiB, gpu.link_received: 1070MiB/s, for: 30s, expect: quiet}
      - {gpu.vram_free: 290MiB, for: 20s, expect: firing}
    threshold - growth is 512 MiB of shared memory:
      - {server.busy: true, gpu.unified_memory: false, server.shared_memory: 100MiB to 600MiB, for: 3m, expect: quiet}
      - {server.shared_memory: 600MiB to 640MiB, for: 1m, expect: firing}

  disk-thrash:
    weights that are read again and again, under a limit:
      - {<<: *thrash, server.memory_limit: 6GiB, host.memory_total: 32GiB, server.own_memory: 1GiB, host.memory_stall: 40%, for: 1m}
      - {expect: firing, says: above 9.0 GiB, others: {memory-pressure: explained}}
      - {server.disk_read: unknown, for: 5m, expect: firing}
      - {server.disk_read: 0, for: 2m, expect: resolved}
    quiet - the first reading of the file:
      - {<<: *thrash, server.disk_read_total: 0 to 8GiB, for: 1m, expect: quiet}
    essential - it needs no more than this:
      - &reading {server.busy: true, server.disk_read: 200MiB/s, for: 2m}
      - *fires
    gap - in server.disk_read:
      - {<<: *reading, server.disk_read: unknown, expect: quiet}
      - {<<: *reading, expect: firing}
      - {<<: *reading, server.disk_read: unknown, for: 15m, expect: firing}
    threshold - reading is 5 MiB/s, and again is 150% of a model of 8 GiB:
      - {<<: *thrash, server.disk_read_total: 11.7GiB, server.disk_read: 5.2MiB/s, for: 1m, expect: quiet}
      - {server.disk_read_total: 12.3GiB, server.disk_read: 4.8MiB/s, for: 1m, expect: quiet}
      - {server.disk_read: 5.2MiB/s, for: 1m, expect: firing}

  prompt-cache-ram:
    a cache that takes the last of the RAM:
      - {server.busy: true, server.prompt_cache: 8GiB, host.memory_total: 16GiB, host.memory_available: 400MiB, for: 20s}
      - {expect: firing, sets: {cache_ram: 2147483648}}
    growth towards a memory limit, without the log:
      - {server.busy: true, server.memory_limit: 6GiB, server.own_memory: 1GiB to 5800MiB, for: 20m, expect: firing}
    quiet - RAM to spare:
      - {server.busy: true, server.prompt_cache: 8GiB, host.memory_total: 64GiB, host.memory_available: 30GiB, for: 5m, expect: quiet}
    quiet - RAM that something else has taken:
      - {server.busy: true, server.prompt_cache: 200MiB, host.memory_total: 16GiB, host.memory_available: 400MiB, for: 5m, expect: quiet}
    essential - it needs no more than this:
      - &cached {server.busy: true, server.prompt_cache: 8GiB, host.memory_total: 16GiB, host.memory_available: 400MiB, for: 2m}
      - *fires
    gap - in server.prompt_cache:
      - {<<: *cached, server.prompt_cache: unknown, expect: quiet}
      - {<<: *cached, expect: firing}
      - {<<: *cached, server.prompt_cache: unknown, for: 15m, expect: firing}
    quiet - the cache is off:
      - {<<: *cached, config.cache_ram: 0, expect: quiet}
    threshold - large is 1 GiB, and short is 5% of 16 GiB:
      - {<<: *cached, server.prompt_cache: 980MiB, expect: quiet}
      - {<<: *cached, host.memory_available: 850MiB, expect: quiet}
      - {<<: *cached, server.prompt_cache: 1070MiB, host.memory_available: 790MiB, expect: firing}
    threshold - of_the_limit is 25% of 8 GiB, and near_the_limit is 85%:
      - {server.busy: true, server.memory_limit: 8GiB, server.prompt_cache: 1.9GiB, server.own_memory: 6.9GiB, for: 20s, expect: quiet}
      - {server.prompt_cache: 2.1GiB, server.own_memory: 6.7GiB, for: 20s, expect: quiet}
      - {server.own_memory: 6.9GiB, for: 20s, expect: firing}

  vram-pressure:
    use that keeps growing with almost nothing free:
      - {<<: *card, gpu.vram_used: 11800MiB to 12150MiB, gpu.vram_free: 400MiB to 50MiB, gpu.vram_others: 2GiB, for: 2m}
      - {expect: firing, says: [50 MiB of 12.0 GiB is free, frees up to 2.0 GiB], messages: 1}
      - {for: 10m, expect: firing}
      - {gpu.vram_used: 10GiB, gpu.vram_free: 2GiB, for: 1m, expect: resolved}
    quiet - full and steady:
      - {<<: *card, gpu.vram_used: 12150MiB, gpu.vram_free: 50MiB, for: 30m, expect: quiet}
    quiet - one step, as when the first long prompt sizes a buffer:
      - {<<: *card, gpu.vram_used: 11800MiB, gpu.vram_free: 400MiB, for: 1m}
      - {gpu.vram_used: 12100MiB, gpu.vram_free: 100MiB, for: 10m, expect: quiet}
    quiet - an APU's small carve-out is always full:
      - {<<: *card, gpu.unified_memory: true, gpu.vendor: amd, gpu.vram_used: 100MiB to 500MiB, gpu.vram_free: 12MiB, for: 2m, expect: quiet}
    quiet - growth with room to spare:
      - {<<: *card, gpu.vram_used: 6GiB to 11GiB, gpu.vram_free: 6GiB to 1GiB, for: 10m, expect: quiet}
    short chats that are much slower since it filled up:
      - {<<: [*card, *chat], gpu.vram_used: 10GiB, gpu.vram_free: 2GiB, request.decode_rate: 45, requests: 5, for: 1m}
      - {<<: *chat, gpu.vram_used: 12150MiB, gpu.vram_free: 50MiB, request.decode_rate: 12, requests: 6, for: 2m}
      - {expect: firing, says: 12 tok/s}
    quiet - a deep chat on a full card is slow for another reason:
      - {<<: [*card, *chat], gpu.vram_used: 10GiB, gpu.vram_free: 2GiB, request.decode_rate: 45, requests: 5, for: 1m}
      - {<<: *chat, gpu.vram_used: 12150MiB, gpu.vram_free: 50MiB, request.depth: 60000, request.decode_rate: 12, requests: 6, for: 2m}
      - expect: quiet
    essential - it needs no more than this:
      - &filling {server.busy: true, gpu.vram_used: 11800MiB to 12150MiB, gpu.vram_free: 400MiB to 50MiB, gpu.name: card, for: 2m}
      - *fires
    gap - in gpu.vram_free:
      - {<<: *filling, gpu.vram_free: unknown, expect: quiet}
      - {<<: *filling, expect: firing}
      - {<<: *filling, gpu.vram_free: unknown, for: 15m, expect: firing}
    the fix for each remedy:
      - {<<: [*filling, *fit], fit.remedy: none, sets: {cache_type_k: q8_0, cache_type_v: q8_0, flash_attention: "on"}}
      - {<<: [*filling, *fit], fit.remedy: context, says: "Lower the context to 8,192", never_says: q8_0, sets: {context: 8192}}
      - {<<: [*filling, *fit], fit.remedy: cache, sets: {context: 8192, cache_type_k: q8_0, cache_type_v: q8_0, flash_attention: "on"}}
      - {<<: [*filling, *fit], fit.remedy: experts, fit.cpu_expert_layers: 12, sets: {context: 8192, cpu_expert_layers: 12, gpu_layers: all}}
      - {<<: [*filling, *fit], fit.remedy: layers, fit.layers: 30, says: up to 5.0 GiB, sets: {context: 8192, gpu_layers: 30}}
      - {<<: [*filling, *fit], fit.remedy: model, fit.layers: 10, says: up to 5.0 GiB, sets: {context: 8192, gpu_layers: 10}}
      - {<<: [*filling, *fit], fit.remedy: model, fit.layers: 0, fit.model_size: 0, never_says: [Put 0, 0 B], sets: {}}
    it says what a smaller context frees:
      - {<<: [*filling, *fit], fit.remedy: context, fit.kv: 4GiB, config.context: 32768, says: frees 3.0 GiB}
    full and steady, but far under the baseline:
      - &suffering {server.busy: true, gpu.vram_free: 50MiB, request.decode_rate: 20, request.decode_baseline: 40, requests: 9, for: 3m}
      - {expect: firing, says: Usual at that depth is 40 tok/s, others: {decode-slow: explained}}
    quiet - under the baseline with some room, or with speculation:
      - {<<: *suffering, gpu.vram_free: 400MiB, expect: quiet}
      - {<<: *suffering, config.speculative: true, expect: quiet}
    quiet - full at the usual speed:
      - {<<: *suffering, request.decode_rate: 38, expect: quiet}
    threshold - low is 512 MiB free:
      - &with_room {<<: [*card, *chat], gpu.vram_free: 2GiB, request.decode_rate: 45, requests: 20}
      - &slowed {<<: *chat, request.decode_rate: 12, requests: 6, for: 90s, gpu.vram_free: 530MiB, expect: quiet}
      - {<<: *slowed, gpu.vram_free: 495MiB, expect: firing}
    threshold - shallow is 4,096 tokens:
      - *with_room
      - {<<: *slowed, gpu.vram_free: 50MiB, request.depth: 4200, expect: quiet}
      - {<<: *slowed, gpu.vram_free: 50MiB, request.depth: 4000, expect: firing}
    threshold - none is 200 MiB free, and slowed_to is 70% of the usual 40 tok/s:
      - {<<: *suffering, gpu.vram_free: 210MiB, expect: quiet}
      - {<<: *suffering, request.decode_rate: 29, expect: quiet}
      - {<<: *suffering, gpu.vram_free: 190MiB, request.decode_rate: 27, expect: firing}
    threshold - growth is 64 MiB:
      - {<<: *card, gpu.vram_used: 11900MiB, gpu.vram_free: 388MiB, for: 10s}
      - {gpu.vram_used: 11947MiB to 11962MiB, gpu.vram_free: 341MiB to 326MiB, for: 44s, expect: quiet}
      - {gpu.vram_used: 11966MiB to 11981MiB, gpu.vram_free: 322MiB to 307MiB, for: 44s, expect: firing}
    threshold - recent_growth is 8 MiB in half a minute:
      - {<<: *card, gpu.vram_used: 11800MiB, gpu.vram_free: 488MiB, for: 10s}
      - {gpu.vram_used: 11900MiB to 11931MiB, gpu.vram_free: 388MiB to 357MiB, for: 2m, expect: quiet}
      - {gpu.vram_used: 11931MiB to 11967MiB, gpu.vram_free: 357MiB to 321MiB, for: 2m, expect: firing}

  memory-pressure:
    lasting stalls name the programs:
      - {server.busy: true, host.memory_stall: 35%, host.top_memory: firefox (9.1 GiB), for: 40s}
      - {expect: firing, says: [35%, firefox]}
      - {host.memory_stall: 5%, for: 5m, expect: firing}
      - {host.memory_stall: 0%, for: 2m, expect: resolved, messages: 2}
    macOS gives a level:
      - {server.busy: true, host.memory_pressure: warning, for: 40s, expect: firing}
      - {host.memory_pressure: normal, for: 2m, expect: resolved}
    quiet - RAM full of page cache:
      - {server.busy: true, host.memory_available: 300MiB, host.memory_stall: 0.1%, for: 10m, expect: quiet}
    quiet - a brief stall:
      - {server.busy: true, host.memory_stall: 40%, for: 14s}
      - {host.memory_stall: 1%, for: 1m, expect: quiet}
    quiet - it is no concern of an idle or a remote server:
      - {server.busy: false, server.busy@far: true, server.local@far: false, host.memory_stall: 60%, for: 5m, expect: quiet}
    essential - it needs no more than this:
      - &stalling {server.busy: true, host.memory_stall: 35%, for: 2m}
      - *fires
    gap - in host.memory_stall:
      - {<<: *stalling, host.memory_stall: unknown, expect: quiet}
      - {<<: *stalling, expect: firing}
      - {<<: *stalling, host.memory_stall: unknown, for: 15m, expect: firing}
    threshold - stalled is 10% of the time, and recovered is 2%:
      - {<<: *stalling, host.memory_stall: 9.5%, expect: quiet}
      - {<<: *stalling, host.memory_stall: 10.5%, expect: firing}
      - {<<: *stalling, host.memory_stall: 2.1%, expect: firing}
      - {<<: *stalling, host.memory_stall: 1.9%, expect: resolved}

  swapping:
    pages that move through swap while it works:
      - {<<: *swapping, host.memory_available: 200MiB, for: 40s, expect: firing, says: [900 MiB, 30 MiB/s]}
      - {server.major_faults: 0/s, host.swap_in: 0, for: 2m, expect: resolved}
    it explains the stalls that it causes, in one message:
      - {<<: *swapping, host.memory_stall: 50%, for: 2m, expect: firing, others: {memory-pressure: explained}}
    quiet - old swap that lies idle:
      - {<<: *swapping, server.major_faults: 0/s, host.swap_in: 0, for: 10m, expect: quiet}
    quiet - reading it back once after a rest:
      - {<<: *swapping, for: 6s}
      - {server.major_faults: 0/s, host.swap_in: 0, for: 2m, expect: quiet}
    quiet - faults on the model file are not swap:
      - {<<: *swapping, host.swap_in: 0, for: 5m, expect: quiet}
    essential - it needs no more than this:
      - &faulting {server.busy: true, server.swap: 900MiB, server.major_faults: 400/s, for: 2m}
      - *fires
    gap - in server.major_faults:
      - {<<: *faulting, server.major_faults: unknown, expect: quiet}
      - {<<: *faulting, expect: firing}
      - {<<: *faulting, server.major_faults: unknown, for: 15m, expect: firing}
    threshold - swapped is 16 MiB, faults is 20 a second, and swap_in is 256 KiB/s:
      - {<<: *swapping, server.swap: 15MiB, for: 1m, expect: quiet}
      - {<<: *swapping, server.major_faults: 19/s, for: 1m, expect: quiet}
      - {<<: *swapping, host.swap_in: 245KiB/s, for: 1m, expect: quiet}
      - {server.swap: 17MiB, server.major_faults: 21/s, host.swap_in: 265KiB/s, for: 1m, expect: firing}
