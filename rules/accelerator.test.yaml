given:
  - &partial {server.gpu_layers: 33, model.layers: 41, config.context: 65536, fit.kv: 10GiB, model.size: 8GiB}
  - &offloaded {server.gpu_layers: 41, model.layers: 41, server.backend: cuda, server.flash_attention: true}
  - &mixed {config.cache_type_k: q8_0, config.cache_type_v: q4_0, config.cache_types_native: false}

tests:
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
    an old driver:
      - {event.driver_mismatch: CUDA driver version is insufficient, says: Update, never_says: Rebuild}
    another crash:
      - {event.crash: CUDA error, expect: quiet}

  gpu-error:
    a lost device outlives the server that saw it:
      - {gpu.name: Radeon, event.gpu_error: ErrorDeviceLost, event.crash: terminate, others: {server-crashed: explained}}
      - {gone: server, for: 5m, expect: firing, messages: 1}
    another crash:
      - {gpu.name: Radeon, event.crash: Aborted, expect: quiet}

  cpu-only:
    no GPU is a hint that is not sent:
      - {server.gpu_found: false, expect: firing, severity: info, messages: 0}
    a log that does not say:
      - {server.busy: true, expect: quiet}
