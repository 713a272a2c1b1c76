# The GPU is not doing the work.
rules:
  - id: gpu-not-used
    description: >
      A GPU is there or was asked for, and no layer is on it. A log that just does not mention offload proves nothing.
    when: >
      server.gpu_layers == 0 and server.gpu_found
      or known(server.gpu_problem) and default(server.gpu_layers == 0, not default(server.gpu_found, false))
         and default(config.gpu_layers > 0, true)
    explains: [prefill-slow, first-token-slow, too-many-threads, cpu-only]
    title: "{server.name} runs on the CPU, not the GPU"
    evidence:
      - "{server.gpu_problem}"
      - if: server.gpu_found
        text: "It sees a GPU, and puts none of its {model.layers} layers on it."
      - "It generates at {request.decode_rate}."
    fix:
      - if: server.gpu_found
        text: Put the layers on the GPU with -ngl all; builds before 2026 take -ngl 999.
        set: {gpu_layers: all}
      - if: '"unknown error" in server.gpu_problem or "init failure" in server.gpu_problem'
        text: "After a suspend, stop the server and reload the module: sudo rmmod nvidia_uvm && sudo modprobe nvidia_uvm"
      - if: not default(server.gpu_found, false)
        text: >
          Use a build for your GPU (CUDA, ROCm, Vulkan or Metal) with its runtime libraries, and check that
          llama-server --list-devices shows the card. A container needs --gpus all.

  - id: partial-offload
    description: >
      Some layers run on the CPU, which then sets the pace. --fit does this without a word when memory is short.
      MoE experts that are kept on the CPU leave every layer on the GPU, and do not count.
    params: {useful_context: 4096 tokens}
    when: server.gpu_layers > 0 and server.gpu_layers < model.layers
    explains: [prefill-slow, first-token-slow, context-oversized]
    title: "Part of {server.name} runs on the CPU"
    evidence:
      - "{server.gpu_layers} of {model.layers} layers are on the GPU, which had {fit.vram_free} free."
      - if: not known(fit.vram_free)
        text: "{server.gpu_layers} of {model.layers} layers are on the GPU."
      - "The weights take {model.size}, and a context of {config.context} takes {fit.kv}."
      - "The longest chat used {server.deepest_context}."
      - "It generates at {request.decode_rate}."
    fix:
      - if: fit.context >= config.context
        text: All layers fit as it is. Ask for them with -ngl all; builds before 2026 take -ngl 999.
        set: {gpu_layers: all}
      - if: >
          fit.context < config.context and fit.context >= params.useful_context
          and default(fit.context >= server.deepest_context, true)
        text: "Lower the context to {fit.context}, which lets all {model.layers} layers fit."
        set: {context: "{fit.context}", gpu_layers: all}
      - if: >
          not default(fit.context >= config.context
                      or fit.context >= params.useful_context and default(fit.context >= server.deepest_context, true), false)
        text: >
          Make room for all layers: a smaller context (-c), a q8_0 cache (-ctk q8_0 -ctv q8_0), for a MoE model
          -ngl all with --n-cpu-moe, and last a smaller quantisation or model.
      - if: server.launcher == "ollama"
        text: In Ollama the context is num_ctx or OLLAMA_CONTEXT_LENGTH, times OLLAMA_NUM_PARALLEL.

  - id: kv-cache-on-cpu
    description: The layers are on the GPU and their KV cache is in host memory, so attention runs on the CPU.
    when: >
      default(server.gpu_layers > 0, default(server.gpu_found, server.vram > 0)) and (
        default(not config.kv_offload, false)
        or fit.kv_cpu > 0 and fit.kv_gpu == 0 and server.gpu_layers >= model.layers / 2)
    explains: [prefill-slow, context-growth]
    title: "The KV cache of {server.name} is not on the GPU"
    evidence: "{fit.kv_cpu} of cache is in host memory."
    fix:
      - text: Drop --no-kv-offload (-nkvo). If the cache does not fit then, lower the context.
        set: {kv_offload: true}

  - id: cpu-fallback
    description: >
      All layers are on the GPU, yet attention runs on the CPU, because the build has no kernel for these cache types.
      Many graph splits alone prove nothing.
    params: {splits: 10}
    when: >
      server.gpu_layers == model.layers and not default(config.experts_on_cpu, false)
      and server.graph_splits >= params.splits and server.flash_attention and default(fit.kv_gpu > 0, true)
      and not default(config.cache_types_native,
                      config.cache_type_k == config.cache_type_v or server.backend not in ["cuda", "rocm"])
    explains: [kv-cache-type, prefill-slow, context-growth]
    title: "Attention on {server.name} falls back to the CPU"
    evidence:
      - "With a {config.cache_type_k} K cache and a {config.cache_type_v} V cache, each batch changes device {server.graph_splits} times."
    fix:
      - text: Use q8_0 for both caches (-ctk q8_0 -ctv q8_0), or f16.
        set: {cache_type_k: q8_0, cache_type_v: q8_0}
      - A build with GGML_CUDA_FA_ALL_QUANTS=ON has the other pairs.

  - id: driver-mismatch
    description: The driver is older than the build's CUDA or ROCm runtime, or the build has no kernels for this card.
    about: host
    severity: critical
    when: count(event.driver_mismatch, 10m) > 0
    explains: [server-crashed, gpu-not-used]
    title: This build of llama.cpp does not suit the GPU or its driver
    evidence: "{event.driver_mismatch}"
    fix:
      - if: '"no kernel" in event.driver_mismatch or "device code" in event.driver_mismatch or "device function" in event.driver_mismatch'
        text: Rebuild for this card (-DCMAKE_CUDA_ARCHITECTURES=native, or GPU_TARGETS for ROCm), or take a newer release.
      - Update the GPU driver and reboot, or use a build made for an older CUDA or ROCm.

  - id: gpu-error
    description: The GPU was lost, hung, or needs a reset.
    about: gpu
    severity: critical
    when: count(event.gpu_error, 10m) > 0
    explains: [server-crashed]
    title: "{gpu.name} stopped responding"
    evidence: "{event.gpu_error}"
    fix:
      - if: '"DeviceLost" in event.gpu_error'
        text: The driver resets a GPU that is out of memory or too long on one step. Lower -ub or the context, or load fewer layers.
      - Reboot. If it happens again, undo any overclock, check the card's power cables, and update the driver.

  - id: cpu-only
    description: There is no GPU, so the speed of RAM sets the pace.
    severity: info
    when: not server.gpu_found and not known(server.gpu_problem)
    title: "{server.name} runs on the CPU alone"
    evidence: "It generates at {request.decode_rate}."
    fix: >
      Expect a few tokens a second from a model of 5 GB, and half that at twice the size. A small or MoE model helps;
      more RAM does not. If the machine has a GPU, use a build that supports it.
