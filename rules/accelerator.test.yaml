given:
  - &partial {server.gpu_layers: 33, model.layers: 41, config.context: 65536, fit.kv: 10GiB, model.size: 8GiB}
  - &offloaded {server.gpu_layers: 41, model.layers: 41, server.backend: cuda, server.flash_attention: true}
  - &mixed {config.cache_type_k: q8_0, config.cache_type_v: q4_0, config.cache_types_native: false}
  - &reading {server.busy: true, server.prefill_for: 30s, gpu.utilization: 35%}
  - &riser {server.busy: true, gpu.link_rate: 985MB/s, gpu.link_rate_max: 31GB/s, gpu.link_generation: 3, gpu.link_width: 1}
  - &small_bar {gpu.vendor: amd, server.backend: vulkan, gpu.vram_visible: 256MiB, gpu.vram_total: 8GiB}

tests:
  gpu-underused:
    a GPU that waits through long prompts:
      - {<<: *reading, for: 30s, expect: firing, says: 35%}
      - {gpu.utilization: unknown, for: 5m, expect: firing}
      - {gpu.utilization: 98%, for: 1m, expect: resolved}
    decode, short prompts, and GPUs that take turns:
      - {<<: *reading, server.prefill_for: 0s, for: 5m, expect: quiet}
      - {<<: *reading, server.prefill_for: 2s, for: 5m, expect: quiet}
      - {<<: *reading, server.gpu_count: 2, for: 5m, expect: quiet}

  pcie-link-degraded:
    one lane, with experts on the CPU:
      - {<<: *riser, server.cpu_bound: true, for: 40s, expect: firing, says: generation 3 with 1 lanes}
    full offload:
      - {<<: *riser, server.cpu_bound: false, for: 5m, expect: quiet}
    a link that is slow only between bursts:
      - <<: *riser
        server.cpu_bound: true
        repeat: 10
        steps: [{gpu.link_rate: 31GB/s, for: 6s}, {gpu.link_rate: 4GB/s, for: 10s}]
        expect: quiet

  resizable-bar-off:
    Vulkan on a card of which 256 MiB shows:
      - {<<: *small_bar, expect: firing, says: GGML_VK_DISABLE_HOST_VISIBLE_VIDMEM=1}
      - {config.vulkan_small_bar: true, expect: resolved}
    an APU, or another back end:
      - {<<: *small_bar, gpu.unified_memory: true, expect: quiet}
      - {gpu.unified_memory: false, server.backend: rocm, expect: quiet}

  gpu-not-used:
    a GPU that holds no layer:
      - {server.gpu_found: true, server.gpu_layers: 0, expect: firing, sets: {gpu_layers: all}}
      - {server.gpu_layers: unknown, for: 5m, expect: firing}
      - {server.gpu_layers: 17, expect: resolved}
    one that was asked for and is not there:
      - {server.gpu_problem: no usable GPU found, server.gpu_found: false, expect: firing, says: --list-devices}
      - others: {cpu-only: quiet}
    CUDA lost after a suspend:
      - {server.gpu_problem: "failed to initialize CUDA: unknown error", says: nvidia_uvm}
    a hidden offload shows by the VRAM that it holds:
      - {host.gpus: 1, server.gpu_share: 0%, server.vram: 0, model.size: 8GiB, expect: firing, says: 0 B of VRAM}
    an integrated GPU alone is no reason:
      - {host.gpus: 0, server.gpu_share: 0%, expect: quiet}
    a log that hides offload:
      - {server.gpu_found: true, for: 1m, expect: quiet}
    CUDA fails and Vulkan takes over:
      - {server.gpu_problem: failed to initialize CUDA, server.gpu_found: true, server.gpu_layers: 17, expect: quiet}

  partial-offload:
    a context that crowds layers out, in one message:
      - {<<: *partial, fit.context: 12288, server.deepest_context: 7900, expect: firing}
      - {says: "Lower the context to 12,288 tokens", sets: {context: 12288, gpu_layers: all}, others: {context-oversized: explained}}
      - {server.gpu_layers: 41, expect: resolved, messages: 2}
    layers left out although they fit:
      - {<<: *partial, fit.context: 90000, sets: {gpu_layers: all}}
    a context that would fit is not advised if chats need more:
      - {<<: *partial, fit.context: 12288, server.deepest_context: 40000, sets: {}, says: smaller quantisation}
    a hidden offload shows by the VRAM that it holds:
      - {server.gpu_share: 85%, expect: quiet}
      - {server.gpu_share: 50%, config.experts_on_cpu: true, expect: quiet}
      - {config.experts_on_cpu: false, server.vram: 4GiB, model.size: 8GiB, expect: firing, says: at most 4.0 GiB}
    the layer counts alone are enough:
      - {server.gpu_layers: 3, model.layers: 9, says: 3 of 9 layers}
    experts on the CPU:
      - {<<: *offloaded, config.experts_on_cpu: true, fit.weights_cpu: 13GiB, expect: quiet}

  kv-cache-on-cpu:
    the flag:
      - {server.vram: 8GiB, config.kv_offload: false, expect: firing, sets: {kv_offload: true}}
    the buffers:
      - {<<: *offloaded, fit.kv_cpu: 2GiB, fit.kv_gpu: 0, expect: firing}
    a machine without a GPU:
      - {server.gpu_layers: 0, config.kv_offload: false, fit.kv_cpu: 2GiB, fit.kv_gpu: 0, expect: quiet}
    the share of layers that are on the CPU:
      - {<<: *partial, fit.kv_cpu: 2GiB, fit.kv_gpu: 8GiB, expect: quiet}

  cpu-fallback:
    cache types without a kernel:
      - {<<: [*offloaded, *mixed], server.graph_splits: 82, expect: firing, others: {kv-cache-type: explained}}
    graph splits alone:
      - {<<: *offloaded, config.cache_type_k: f16, config.cache_type_v: f16, server.graph_splits: 110, expect: quiet}
    splits that experts on the CPU account for:
      - {<<: [*offloaded, *mixed], config.experts_on_cpu: true, server.graph_splits: 110, expect: quiet}

  driver-mismatch:
    no kernels for the card:
      - {event.driver_mismatch: no kernel image is available, event.crash: CUDA error, expect: firing, says: Rebuild}
      - others: {server-crashed: explained}
    an upgrade without a reboot:
      - {host.driver_needs_reboot: true, expect: firing, says: Reboot, never_says: older CUDA}
    an old driver:
      - {event.driver_mismatch: CUDA driver version is insufficient, says: Update, never_says: Rebuild}
    another crash:
      - {event.crash: CUDA error, expect: quiet}

  gpu-error:
    a lost device outlives the server that saw it:
      - {gpu.name: Radeon, event.gpu_error: ErrorDeviceLost, event.crash: terminate, others: {server-crashed: explained}}
      - {gone: server, for: 5m, expect: firing, messages: 1}
    a card that has fallen off the bus, with no server at all:
      - {gpu.fault: lost, gpu.xid: 79, for: 2h, expect: firing, says: Xid 79, messages: 1}
    one program's fault:
      - {gpu.fault: none, gpu.xid: 31, expect: quiet}
    another crash:
      - {gpu.name: Radeon, event.crash: Aborted, expect: quiet}

  cpu-only:
    no GPU is a hint that is not sent:
      - {server.gpu_found: false, expect: firing, severity: info, messages: 0}
    a log that does not say:
      - {server.busy: true, expect: quiet}
