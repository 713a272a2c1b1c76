given:
  - &partial {server.gpu_layers: 33, model.layers: 41, config.context: 65536, fit.kv: 10GiB, model.size: 8GiB}
  - &offloaded {server.gpu_layers: 41, model.layers: 41, server.backend: cuda, server.flash_attention: true}
  - &mixed {config.cache_type_k: q8_0, config.cache_type_v: q4_0, config.cache_types_native: false}
  - &reading {server.busy: true, server.prefill_for: 30s, gpu.utilization: 35%}
  - &riser {server.busy: true, gpu.link_rate: 985MB/s, gpu.link_rate_max: 31GB/s, gpu.link_generation: 3, gpu.link_width: 1}
  - &small_bar {gpu.vendor: amd, server.backend: vulkan, gpu.vram_visible: 256MiB, gpu.vram_total: 8GiB}
  - &fit {model.layers: 41, fit.remedy_context: 8192, fit.model_size: 5GiB}
  - &fires {server.name: main, expect: firing, never_says: unknown}

tests:
  gpu-underused:
    a GPU that waits through long prompts:
      - {<<: *reading, for: 30s, expect: firing, says: 35%}
      - {gpu.utilization: unknown, for: 5m, expect: firing}
      - {gpu.utilization: 98%, for: 1m, expect: resolved}
    quiet - decode, short prompts, and GPUs that take turns:
      - {<<: *reading, server.prefill_for: 0s, for: 5m, expect: quiet}
      - {<<: *reading, server.prefill_for: 2s, for: 5m, expect: quiet}
      - {<<: *reading, server.gpu_count: 2, for: 5m, expect: quiet}
    essential - it needs no more than this:
      - &waiting {server.prefill_for: 30s, gpu.utilization: 35%, gpu.name: card, for: 1m}
      - *fires
    gap - in gpu.utilization:
      - {<<: *waiting, gpu.utilization: unknown, expect: quiet}
      - {<<: *waiting, expect: firing}
      - {<<: *waiting, gpu.utilization: unknown, for: 15m, expect: firing}
    quiet - experts on the CPU:
      - {<<: *waiting, config.experts_on_cpu: true, expect: quiet}
    threshold - busy is 75%:
      - {<<: *waiting, gpu.utilization: 77%, expect: quiet}
      - {<<: *waiting, gpu.utilization: 73%, expect: firing}
    threshold - long is 4 s of reading:
      - {<<: *waiting, server.prefill_for: 3.8s, expect: quiet}
      - {<<: *waiting, server.prefill_for: 4.2s, expect: firing}

  pcie-link-degraded:
    a tensor split waits for its slowest link, also where the card knows only its slot:
      - {<<: *riser, gpu.link_rate: 2GB/s, gpu.link_rate_max: 2GB/s, gpu.sibling_link_rate: 16GB/s, server.cpu_bound: false, config.split_mode: tensor}
      - {for: 40s, expect: firing, says: other cards carries, sets: {split_mode: layer}}
    quiet - eight lanes of generation 3 under a tensor split:
      - {<<: *riser, gpu.link_rate: 7.9GB/s, server.cpu_bound: false, config.split_mode: tensor, for: 5m, expect: quiet}
    quiet - the second card, to which no experts go:
      - {<<: *riser, server.cpu_bound: true, server.gpu_count: 2, gpu.link_received: 5MB/s, for: 5m, expect: quiet}
    one lane, with experts on the CPU:
      - {<<: *riser, server.cpu_bound: true, for: 40s, expect: firing, says: generation 3 with 1 lanes}
    quiet - full offload:
      - {<<: *riser, server.cpu_bound: false, for: 5m, expect: quiet}
    quiet - a link that is slow only between bursts:
      - <<: *riser
        server.cpu_bound: true
        repeat: 10
        steps: [{gpu.link_rate: 31GB/s, for: 6s}, {gpu.link_rate: 4GB/s, for: 10s}]
        expect: quiet
    essential - it needs no more than this:
      - &narrow {server.busy: true, server.cpu_bound: true, gpu.link_rate: 985MB/s, gpu.link_rate_max: 31GB/s, gpu.name: card, for: 1m}
      - *fires
    gap - in gpu.link_rate:
      - {<<: *narrow, gpu.link_rate: unknown, expect: quiet}
      - {<<: *narrow, expect: firing}
      - {<<: *narrow, gpu.link_rate: unknown, for: 15m, expect: firing}
    # Arc's false x1 is never read: tests/sources/test_drm.py::test_a_real_card_gives_its_values_and_no_warning
    quiet - an idle card lowers its link:
      - {<<: *narrow, server.busy: false, expect: quiet}
      - {<<: *narrow, gpu.utilization: 0%, expect: quiet}
    it explains the GPU's waiting:
      - {<<: [*narrow, *reading], expect: firing, others: {gpu-underused: explained}}
    quiet - nothing of the model is on the card:
      - {<<: *narrow, server.gpu_share: 0%, expect: quiet}
    threshold - narrow is 26% of what the card can do:
      - {<<: *narrow, gpu.link_rate_max: 15.8GB/s, gpu.link_rate: 4.3GB/s, expect: quiet}
      - {gpu.link_rate: 3.9GB/s, for: 70s, expect: firing}
    threshold - slow is 8 GB/s:
      - {<<: *narrow, gpu.link_rate_max: 31.5GB/s, gpu.link_rate: 8GB/s, expect: quiet}
      - {gpu.link_rate: 7.9GB/s, for: 70s, expect: firing}
    threshold - slow_for_a_split is 5 GB/s:
      - {<<: *narrow, server.cpu_bound: false, config.split_mode: row, gpu.link_rate: 5.2GB/s, expect: quiet}
      - {gpu.link_rate: 4.8GB/s, for: 70s, expect: firing}
    threshold - in_use is 25% of a link of 985 MB/s:
      - {<<: *narrow, server.gpu_count: 2, gpu.link_received: 235MB/s, expect: quiet}
      - {gpu.link_received: 255MB/s, for: 40s, expect: firing}

  resizable-bar-off:
    Vulkan on a card of which 256 MiB shows:
      - {<<: *small_bar, expect: firing, says: GGML_VK_DISABLE_HOST_VISIBLE_VIDMEM=1}
      - {config.vulkan_small_bar: true, expect: resolved}
    quiet - an APU, or another back end:
      - {<<: *small_bar, gpu.unified_memory: true, expect: quiet}
      - {gpu.unified_memory: false, server.backend: rocm, expect: quiet}
    essential - it needs no more than this:
      - &bar {<<: *small_bar, gpu.name: card}
      - *fires
    gap - in gpu.vram_visible:
      - {<<: *bar, gpu.vram_visible: unknown, expect: quiet}
      - {<<: *bar, expect: firing}
      - {<<: *bar, gpu.vram_visible: unknown, for: 15m, expect: firing}
    quiet - the workaround is set:
      - {<<: *bar, config.vulkan_small_bar: true, expect: quiet}
    threshold - visible is 25% of 8 GiB:
      - {<<: *bar, gpu.vram_visible: 2GiB, expect: quiet}
      - {gpu.vram_visible: 1.9GiB, expect: firing}

  gpu-not-used:
    a variable that hides the GPU is named, and comes first:
      - {server.gpu_found: false, config.gpu_variables: OLLAMA_LLM_LIBRARY=cuda, expect: firing, others: {cpu-only: quiet}}
      - {says: Take OLLAMA_LLM_LIBRARY=cuda out, never_says: Put all layers}
    quiet - such a variable on a machine without a GPU, or while nothing shows where the model is:
      - {server.gpu_found: false, config.gpu_variables: CUDA_VISIBLE_DEVICES=, host.gpus: 0, expect: quiet}
      - {server.gpu_found: unknown, host.gpus: 1, expect: quiet}
    a card that was dropped gets the cure for that:
      - {server.gpu_found: false, server.gpu_problem: NVIDIA driver too old, says: Update the GPU's driver, never_says: Use a build}
      - {server.gpu_problem: dropping integrated GPU, says: OLLAMA_IGPU_ENABLE=1, never_says: Use a build}
    flags that keep a Mac off its GPU:
      - {host.gpus: 1, config.gpu_layers: 0, expect: firing, sets: {gpu_layers: all}}
      - {config.gpu_layers: unknown, server.gpu_layers: 0, config.devices: none, sets: {devices: unset}}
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
    quiet - an integrated GPU alone is no reason:
      - {host.gpus: 0, server.gpu_share: 0%, expect: quiet}
    quiet - a log that hides offload:
      - {server.gpu_found: true, for: 1m, expect: quiet}
    quiet - CUDA fails and Vulkan takes over:
      - {server.gpu_problem: failed to initialize CUDA, server.gpu_found: true, server.gpu_layers: 17, expect: quiet}
    essential - it needs no more than this:
      - &no_layer {server.gpu_found: true, server.gpu_layers: 0}
      - *fires
    gap - in server.gpu_layers:
      - {<<: *no_layer, server.gpu_layers: unknown, expect: quiet}
      - {<<: *no_layer, expect: firing}
      - {<<: *no_layer, server.gpu_layers: unknown, for: 15m, expect: firing}
    the fix for each remedy:
      - {<<: [*no_layer, *fit], fit.remedy: none, sets: {gpu_layers: all}}
      - {<<: [*no_layer, *fit], fit.remedy: context, says: "Lower the context to 8,192", never_says: q8_0, sets: {context: 8192, gpu_layers: all}}
      - {<<: [*no_layer, *fit], fit.remedy: cache, sets: {context: 8192, cache_type_k: q8_0, cache_type_v: q8_0, flash_attention: "on", gpu_layers: all}}
      - {<<: [*no_layer, *fit], fit.remedy: experts, fit.cpu_expert_layers: 12, sets: {context: 8192, cpu_expert_layers: 12, gpu_layers: all}}
      - {<<: [*no_layer, *fit], fit.remedy: layers, fit.layers: 30, says: up to 5.0 GiB, sets: {context: 8192, gpu_layers: 30}}
      - {<<: [*no_layer, *fit], fit.remedy: model, fit.layers: 10, says: up to 5.0 GiB, sets: {context: 8192, gpu_layers: 10}}
      - {<<: [*no_layer, *fit], fit.remedy: model, fit.layers: 0, fit.model_size: 0, never_says: [Put 0, 0 B], sets: {}}
    a build that sees no GPU is not told to move layers:
      - {<<: [*no_layer, *fit], server.gpu_found: false, host.gpus: 1, fit.remedy: context, says: Use a build, sets: {}}
    a complaint beside a GPU that it sees leaves a fix:
      - {<<: [*no_layer, *fit], server.gpu_problem: failed to load, fit.remedy: context, says: [Lower the context, Use a build]}
    quiet - a complaint, where it has found another GPU or none was asked for:
      - {server.gpu_problem: failed to initialize CUDA, server.gpu_found: true, expect: quiet}
      - {server.gpu_found: false, config.gpu_layers: 0, expect: quiet}
    threshold - nothing is 5% of the model in VRAM:
      - {host.gpus: 1, server.gpu_share: 5.2%, expect: quiet}
      - {server.gpu_share: 4.8%, expect: firing}

  partial-offload:
    a context that crowds layers out, in one message:
      - {<<: *partial, fit.remedy: context, fit.remedy_context: 12288, server.deepest_context: 7900, expect: explained}
      - {says: "Lower the context to 12,288 tokens", sets: {context: 12288, gpu_layers: all}, others: {context-oversized: firing}}
      - {server.gpu_layers: 41, expect: resolved, messages: 0}
    a Mac whose GPU may have more of the RAM:
      - {<<: *partial, host.platform: macos, fit.wired_limit: "27648", says: "`sudo sysctl iogpu.wired_limit_mb=27648`"}
    a context that would fit is not advised if chats need more:
      - {<<: *partial, fit.context: 12288, server.deepest_context: 40000, sets: {}, says: smaller quantisation}
    a hidden offload shows by the VRAM that it holds:
      - {server.gpu_share: 100%, expect: quiet}
      - {server.gpu_share: 60%, server.cpu_bound: false, expect: quiet}
      - {server.cpu_bound: true, config.weights_on_cpu: true, expect: quiet}
      - {config.weights_on_cpu: false, config.experts_on_cpu: true, expect: quiet}
      - {server.gpu_share: 50%, config.experts_on_cpu: true, expect: quiet}
      - {config.experts_on_cpu: false, server.vram: 4GiB, model.size: 8GiB, expect: firing, says: at most 4.0 GiB}
    the launcher's share counts before the VRAM:
      - {server.launcher: ollama, server.offloaded: 100%, server.gpu_share: 50%, expect: quiet}
      - {server.offloaded: 85%, server.gpu_share: 85%, expect: firing, says: 85% of it is on the GPU}
    the layer counts alone are enough:
      - {server.gpu_layers: 3, model.layers: 9, says: 3 of 9 layers}
    quiet - experts on the CPU:
      - {<<: *offloaded, config.experts_on_cpu: true, fit.weights_cpu: 13GiB, expect: quiet}
    essential - it needs no more than this:
      - &some_layers {server.gpu_layers: 3, model.layers: 9}
      - *fires
    gap - in server.gpu_layers:
      - {<<: *some_layers, server.gpu_layers: unknown, expect: quiet}
      - {<<: *some_layers, expect: firing}
      - {<<: *some_layers, server.gpu_layers: unknown, for: 15m, expect: firing}
    the fix for each remedy:
      - {<<: [*partial, *fit], fit.remedy: none, sets: {gpu_layers: all}}
      - {<<: [*partial, *fit], fit.remedy: context, says: "Lower the context to 8,192", never_says: q8_0, sets: {context: 8192, gpu_layers: all}}
      - {<<: [*partial, *fit], fit.remedy: cache, sets: {context: 8192, cache_type_k: q8_0, cache_type_v: q8_0, flash_attention: "on", gpu_layers: all}}
      - {<<: [*partial, *fit], fit.remedy: experts, fit.cpu_expert_layers: 12, sets: {context: 8192, cpu_expert_layers: 12, gpu_layers: all}}
      - {<<: [*partial, *fit], fit.remedy: layers, fit.layers: 36, says: up to 5.0 GiB, sets: {context: 8192, gpu_layers: 36}}
      - {<<: [*partial, *fit], fit.remedy: model, fit.layers: 10, says: up to 5.0 GiB, never_says: Put 10, sets: {}}
      - {<<: [*partial, *fit], fit.remedy: model, fit.layers: 0, fit.model_size: 0, never_says: [Put 0, 0 B], sets: {}}
    quiet - experts on the CPU, where the log hides offload:
      - {server.gpu_share: 50%, config.experts_on_cpu: true, expect: quiet}
    threshold - nothing is 5% of the model in VRAM, and most is 97%:
      - {server.gpu_share: 4.8%, expect: quiet}
      - {server.gpu_share: 98%, expect: quiet}
      - {server.gpu_share: 5.2%, expect: firing}
      - {server.gpu_share: 96%, expect: firing}
    threshold - others is the 2 GiB that other programs may keep:
      - {<<: [*some_layers, *fit], fit.remedy: context, fit.needed: 10GiB, fit.vram_free: 9.9GiB, gpu.vram_others: 2GiB, never_says: Close them}
      - {gpu.vram_others: 2.2GiB, says: Close them}
    threshold - least_context is 4,096 tokens, below which no smaller one is advised:
      - {<<: *some_layers, config.context: 4096, never_says: smaller context}
      - {config.context: 4352, says: smaller context}
    threshold - few is 3% of the layers, which are not worth a restart:
      - {<<: *fit, model.layers: 81, server.gpu_layers: 50, fit.remedy: layers, fit.layers: 52, sets: {}}
      - {fit.layers: 53, sets: {context: 8192, gpu_layers: 53}}

  kv-cache-on-cpu:
    the flag:
      - {server.vram: 8GiB, config.kv_offload: false, expect: firing, sets: {kv_offload: true}}
    the buffers:
      - {<<: *offloaded, fit.kv_cpu: 2GiB, fit.kv_gpu: 0, expect: firing}
    quiet - a machine without a GPU:
      - {server.gpu_layers: 0, config.kv_offload: false, fit.kv_cpu: 2GiB, fit.kv_gpu: 0, expect: quiet}
    quiet - the share of layers that are on the CPU:
      - {<<: *partial, fit.kv_cpu: 2GiB, fit.kv_gpu: 8GiB, expect: quiet}
    essential - it needs no more than this:
      - &nkvo {server.gpu_found: true, config.kv_offload: false}
      - *fires
    gap - in config.kv_offload:
      - {<<: *nkvo, config.kv_offload: unknown, expect: quiet}
      - {<<: *nkvo, expect: firing}
      - {<<: *nkvo, config.kv_offload: unknown, for: 15m, expect: firing}

  cpu-fallback:
    cache types without a kernel:
      - {<<: [*offloaded, *mixed], server.graph_splits: 82, expect: firing, others: {kv-cache-type: explained}}
    quiet - graph splits alone:
      - {<<: *offloaded, config.cache_type_k: f16, config.cache_type_v: f16, server.graph_splits: 110, expect: quiet}
    quiet - splits that experts on the CPU account for:
      - {<<: [*offloaded, *mixed], config.experts_on_cpu: true, server.graph_splits: 110, expect: quiet}
    essential - it needs no more than this:
      - &no_kernel {server.gpu_layers: 41, model.layers: 41, server.flash_attention: true, server.graph_splits: 82, config.cache_types_native: false}
      - *fires
    gap - in server.graph_splits:
      - {<<: *no_kernel, server.graph_splits: unknown, expect: quiet}
      - {<<: *no_kernel, expect: firing}
      - {<<: *no_kernel, server.graph_splits: unknown, for: 15m, expect: firing}
    a quantised cache that this model has no kernel for:
      - {<<: *no_kernel, config.cache_types_native: true, config.cache_type_k: q8_0, model.experts: 0, model.size: 8GiB, fit.weights_cpu: 1GiB}
      - {expect: firing, sets: {cache_type_k: f16, cache_type_v: f16}}
      - {server.graph_splits: 2, expect: resolved}
    quiet - the cache is on the host, which is another fault:
      - {<<: *no_kernel, fit.kv_gpu: 0, expect: quiet}
    threshold - splits is 10:
      - {<<: *no_kernel, server.graph_splits: 9, expect: quiet}
      - {server.graph_splits: 10, expect: firing}

  driver-mismatch:
    no kernels for the card:
      - {event.driver_mismatch: no kernel image is available, event.crash: CUDA error, expect: firing, says: build for this card}
      - others: {server-crashed: explained}
    an upgrade without a reboot:
      - {host.driver_needs_reboot: true, expect: firing, says: Reboot, never_says: older CUDA}
    a ROCm that lacks the card:
      - {event.driver_mismatch: Cannot read TensileLibrary, says: HSA_OVERRIDE_GFX_VERSION}
    an old driver:
      - {event.driver_mismatch: CUDA driver version is insufficient, says: Update, never_says: Rebuild}
    quiet - another crash:
      - {event.crash: CUDA error, expect: quiet}
    essential - it needs no more than this:
      - &old_driver {event.driver_mismatch: CUDA driver version is insufficient}
      - *fires
    gap - the server vanishes:
      - {server.state: idle}
      - {gone: server, for: 1m, expect: quiet}
      - {<<: *old_driver, expect: firing}
      - {gone: server, for: 5m, expect: firing, messages: 1}

  gpu-error:
    a lost device outlives the server that saw it:
      - {gpu.name: Radeon, event.gpu_error: ErrorDeviceLost, event.crash: terminate, others: {server-crashed: explained}}
      - {gone: server, for: 5m, expect: firing, messages: 1}
    a card that has fallen off the bus, with no server at all:
      - {gpu.fault: lost, gpu.xid: 79, for: 2h, expect: firing, says: Xid 79, messages: 1}
    each fault has its own step:
      - {gpu.fault: memory-error, says: overclock}
      - {gpu.fault: needs-reset, gpu.index: 1, says: nvidia-smi -i 1 --gpu-reset}
    quiet - one program's fault:
      - {gpu.fault: none, gpu.xid: 31, expect: quiet}
    quiet - another crash:
      - {gpu.name: Radeon, event.crash: Aborted, expect: quiet}
    essential - it needs no more than this:
      - &lost {event.gpu_error: ErrorDeviceLost, gpu.name: card}
      - *fires
    gap - the server vanishes:
      - {server.state: idle}
      - {gone: server, for: 1m, expect: quiet}
      - {<<: *lost, expect: firing}
      - {gone: server, for: 5m, expect: firing, messages: 1}

  cpu-only:
    no GPU is a hint that is not sent:
      - {server.gpu_found: false, expect: firing, severity: info, messages: 0}
    quiet - a log that does not say:
      - {server.busy: true, expect: quiet}
    essential - it needs no more than this:
      - &no_gpu {server.gpu_found: false}
      - *fires
    gap - in server.gpu_found:
      - {<<: *no_gpu, server.gpu_found: unknown, expect: quiet}
      - {<<: *no_gpu, expect: firing}
      - {<<: *no_gpu, server.gpu_found: unknown, for: 15m, expect: firing}
    only a PC is told of XMP:
      - {<<: *no_gpu, host.platform: linux, says: XMP}
      - {host.vector_instructions: dotprod, never_says: XMP}
    quiet - the machine has a GPU:
      - {<<: *no_gpu, host.gpus: 1, expect: quiet}

  wrong-gpu:
    essential - it needs no more than this:
      - &weak {server.better_gpu: RTX 4070}
      - *fires
    gap - in server.better_gpu:
      - {<<: *weak, server.better_gpu: unknown, expect: quiet}
      - {<<: *weak, expect: firing}
      - {<<: *weak, server.better_gpu: unknown, for: 15m, expect: firing}
    the log's name for the better card goes into the command:
      - {<<: *weak, server.devices: Intel UHD 770, server.better_device: Vulkan1, says: Intel UHD 770, severity: warning}
      - {sets: {devices: Vulkan1, main_gpu: unset, tensor_split: unset}}
      - {server.better_gpu: "", expect: resolved}
    a variable that picks the wrong card is named:
      - {<<: *weak, config.gpu_variables: CUDA_VISIBLE_DEVICES=1, says: Correct CUDA_VISIBLE_DEVICES=1}
    quick replies make it a hint:
      - {<<: *weak, request.decode_rate: 90, severity: info}
    a software renderer is not told to take more layers:
      - {server.software_gpu: true, server.devices: llvmpipe, server.gpu_layers: 3, model.layers: 9}
      - {expect: firing, says: software renderer, sets: {devices: none}, others: {partial-offload: explained}}
    quiet - a software renderer that is only listed:
      - {server.software_gpu: true, server.gpu_found: true, server.gpu_layers: 0, expect: quiet, others: {gpu-not-used: quiet}}
    quiet - the only GPU, or the better one is full:
      - {server.software_gpu: false, server.better_gpu: "", expect: quiet}
    threshold - ample is 40 tok/s:
      - {<<: *weak, request.decode_rate: 41, severity: info}
      - {request.decode_rate: 39, severity: warning}

  vram-left-unused:
    essential - it needs no more than this:
      - &roomy {config.experts_on_cpu: true, fit.unused: 9GiB, model.size: 18GiB, server.vram: 2GiB}
      - *fires
    gap - in fit.unused:
      - {<<: *roomy, fit.unused: unknown, expect: quiet}
      - {<<: *roomy, expect: firing}
      - {<<: *roomy, fit.unused: unknown, for: 15m, expect: firing}
    it says how many experts must stay:
      - {<<: *roomy, fit.fewest_cpu_experts: 20, severity: warning, sets: {cpu_expert_layers: 20, gpu_layers: all}}
      - {fit.unused: 0, expect: resolved}
    experts that are placed by name get no number, which would not move them:
      - {<<: *roomy, fit.fewest_cpu_experts: 20, config.tensor_overrides: exps=CPU, says: fewer layers, sets: {}}
    a small part of a large model is a hint:
      - {<<: *roomy, model.size: 200GiB, severity: info}
    layers on the CPU are one message:
      - {fit.unused: 9GiB, server.gpu_layers: 10, model.layers: 41, expect: explained, says: more layers}
    quiet - the margin that --fit keeps:
      - {<<: *roomy, fit.unused: 600MiB, expect: quiet}
    quiet - another model is loaded:
      - {<<: *roomy, host.models: 2, expect: quiet}
    quiet - all of it is on the GPU:
      - {<<: [*offloaded, *roomy], config.experts_on_cpu: false, expect: quiet}
    threshold - room is 2 GiB:
      - {<<: *roomy, fit.unused: 1.9GiB, expect: quiet}
      - {fit.unused: 2.1GiB, expect: firing}
    threshold - worthwhile is 25% of the 16 GiB on the CPU:
      - {<<: *roomy, fit.unused: 3.9GiB, severity: info}
      - {fit.unused: 4.1GiB, severity: warning}

  needless-split:
    essential - it needs no more than this:
      - &spread {server.busy: true, server.one_gpu: RX 6800, request.decode_rate: 25, request.one_gpu_decode_rate: 70, requests: 3, for: 30s}
      - *fires
    gap - in request.one_gpu_decode_rate:
      - {<<: *spread, request.one_gpu_decode_rate: unknown, expect: quiet}
      - {<<: *spread, expect: firing}
      - {<<: *spread, request.one_gpu_decode_rate: unknown, requests: 20, expect: firing}
    the command keeps the best card:
      - {<<: *spread, fit.main_gpu: 1, says: about 70 tok/s, sets: {split_mode: none, main_gpu: 1, tensor_split: unset}}
    a slow second card explains a smaller loss:
      - {<<: *spread, request.decode_rate: 47, request.expected_decode_rate: 68, expect: quiet}
      - {<<: *spread, request.decode_rate: 47, request.expected_decode_rate: 45, expect: firing}
    quiet - no loss shows:
      - {<<: *spread, request.decode_rate: 62, expect: quiet}
    quiet - replies that share the server:
      - {<<: *spread, request.alone: false, expect: quiet}
    threshold - slowed_to is 60% of one card's 70 tok/s:
      - {<<: *spread, request.decode_rate: 43, expect: quiet}
      - {<<: *spread, request.decode_rate: 41, requests: 6, for: 1m, expect: firing}
    threshold - with_a_slow_card is 75% of one card's 70 tok/s:
      - {<<: *spread, request.expected_decode_rate: 50, request.decode_rate: 54, expect: quiet}
      - {<<: *spread, request.expected_decode_rate: 54, request.decode_rate: 51, for: 1m, expect: quiet}
      - {<<: *spread, request.expected_decode_rate: 51, request.decode_rate: 51, expect: firing}
