# The GPU is not doing the work.
rules:
  - id: gpu-not-used
    description: >
      A GPU is there or was asked for, and no layer is on it. A log that does not mention offload proves nothing;
      then it goes by the server's VRAM against its model. It names a variable or a message that hides the GPU.
    params: {nothing: 5%}
    let:
      no_layer_on_gpu: default(server.gpu_layers == 0, default(config.gpu_layers == 0, false) or server.gpu_share < params.nothing)
      gpu_works: default(server.gpu_found, not known(server.gpu_problem) and not server.gpu_may_be_hidden)
      cannot_fit: fit.remedy in ["layers", "model"]
      driver_is_old: '"driver too old" in server.gpu_problem or "driver is too old" in server.gpu_problem'
      lacks_library: '"no GPU back end loaded" in server.gpu_problem or server.vector_instructions == "none"'
      timed_out: '"timed out" in server.gpu_problem'
      is_suspect: server.gpu_may_be_hidden and config.gpu_variables != "CUDA_VISIBLE_DEVICES=0" unless timed_out
      is_stuck: '"unknown error" in server.gpu_problem or "init failure" in server.gpu_problem'
      on_other_system: default(server.platform, host.platform) != "linux"
      is_left_out: '"dropping integrated" in server.gpu_problem'
      needs_support: known(server.gpu_problem) or not default(server.gpu_found, false) unless driver_is_old or is_left_out
      is_ollama: server.launcher == "ollama"
    when: no_layer_on_gpu and server.has_gpu or (server.gpu_failed unless config.gpu_layers == 0)
    explains: [first-token-slow, too-many-threads, too-few-threads, cpu-only, cpu-build-slow, cpu-placement, gpu-underused, model-too-large, context-oversized, vision-on-cpu]
    slows: [prefill, decode]
    costs: [placement, change, shortfall]
    needs_gpu: true
    title: "{server.label} runs on the CPU, not the GPU"
    evidence:
      - "{server.gpu_problem}"
      - if: is_suspect
        text: "It runs with {config.gpu_variables}, which can hide a GPU."
      - if: not known(server.gpu_layers)
        text: "It holds {server.vram_held} of VRAM, for a model of {model.size}."
      - if: server.gpu_found
        text: "It sees a GPU, and puts none of its {model.layers} layers on it."
      - "It generates at {request.decode_rate}."
      - &all_on_gpu "With all of it on the GPU, expect about {server.all_gpu_decode_rate}."
    fix:
      - if: timed_out
        text: Start it again, since it looks for its GPUs only then. The search is slow on a busy machine, or from a network share.
      - if: is_suspect
        text: "Take {config.gpu_variables} out of its environment, and start it again."
      - if: driver_is_old
        text: Update the GPU's driver, and reboot.
      - if: is_left_out
        text: Set OLLAMA_IGPU_ENABLE=1 in Ollama's environment, and start it again.
      - if: config.devices == "none"
        text: Let it use the GPU, which it is told not to (-dev).
        set: {devices: unset}
      - if: gpu_works and fit.remedy == "context"
        text: "Lower the context to {fit.remedy_context}, which lets all layers fit."
        set: {context: "{fit.remedy_context}", gpu_layers: all, tensor_split: &split '{default(fit.tensor_split, "")}'}
        lowers: context
      - if: gpu_works and fit.remedy == "cache"
        text: "Use a q8_0 cache and a context of {fit.remedy_context}, which lets all layers fit."
        set: {context: "{fit.remedy_context}", cache_type_k: q8_0, cache_type_v: q8_0, flash_attention: "on", gpu_layers: all, tensor_split: *split}
        lowers: context
      - if: gpu_works and fit.remedy == "experts"
        text: >
          Keep the experts of {fit.cpu_expert_layers} layers on the CPU and all else on the GPU, with a context of
          {fit.remedy_context}.
        set: {context: "{fit.remedy_context}", cpu_expert_layers: "{fit.cpu_expert_layers}", gpu_layers: all, tensor_split: *split}
        lowers: context
      - if: gpu_works and cannot_fit and fit.layers > 0
        text: "Put {fit.layers} of its {model.layers} layers on the GPU, with a context of {fit.remedy_context}."
        set: {context: "{fit.remedy_context}", gpu_layers: "{fit.layers}", tensor_split: *split}
        lowers: context
      - if: gpu_works and cannot_fit and fit.model_size > 500MiB
        text: "A model or quantisation of up to {fit.model_size} would fit whole."
      - if: gpu_works and is_ollama and not known(fit.remedy)
        text: >
          Ollama leaves out a GPU that has no room, so close the programs that hold its memory. If a Modelfile or a client
          sets num_gpu to 0, take that out.
      - if: gpu_works unless default(fit.remedy != "none", is_ollama)
        text: Put all layers on the GPU (-ngl all).
        set: {gpu_layers: all, tensor_split: *split}
        raises: gpu_layers
      - if: fit.layers == 0 and fit.model_size <= 500MiB
        text: The GPU has no room for it. Close the programs that hold its memory.
      - &deal
        if: known(fit.tensor_split)
        text: "Deal the layers out as {fit.tensor_split} (-ts), since the usual shares would overfill one GPU."
      - if: is_stuck unless on_other_system
        text: "After a suspend, reboot, or stop the server and reload the module: `sudo rmmod nvidia_uvm && sudo modprobe nvidia_uvm`"
      - if: is_stuck and on_other_system
        text: Reboot, since the driver may be stuck after a suspend or an update.
      - if: lacks_library and is_ollama and not gpu_works
        text: Ollama did not load its own library for the GPU. Install Ollama again, whole, with its lib/ollama folder.
      - if: needs_support and is_ollama unless lacks_library
        text: >
          Update Ollama and the GPU's driver; the start of its log says why a card was left out. For one that CUDA or
          ROCm does not support, set OLLAMA_VULKAN=1. A container needs --gpus all.
      - if: needs_support and server.launcher == "llama-cpp-python"
        text: Install it again for your GPU, with CMAKE_ARGS set to -DGGML_CUDA=on, or to the like for HIP, Vulkan or Metal.
      - if: '"failed to initialize" in server.gpu_problem unless is_stuck'
        text: Its GPU back end reaches no card. Check the driver, and that this user or container may use the card.
      - if: needs_support unless is_ollama
        text: >
          Use a build for your GPU (CUDA, ROCm, Vulkan or Metal) with its runtime libraries. CUDA's must lie beside it
          on Windows, and on the loader's path on Linux. A container needs --gpus all.
      - if: needs_support
        text: Check that the build lists the card (--list-devices).

  - id: wrong-gpu
    description: >
      It runs on a software renderer, which is the CPU at its slowest, or on a weak GPU while one with twice the
      bandwidth and room for it idles. That is only a hint while replies are quick all the same.
    params: {ample: 40 tok/s}
    let:
      is_software: server.software_gpu unless config.devices == "none" or server.gpu_layers == 0 and not known(fit.vram_free)
      has_better: server.better_gpu != ""
    when: default(is_software, false) or has_better
    hint_if: request.decode_rate >= params.ample unless is_software
    explains: [gpu-not-used, partial-offload, vram-left-unused, context-oversized, decode-slow, below-expected, prefill-slow, first-token-slow, model-too-large]
    slows: [prefill, decode]
    costs: change
    title: "{server.label} runs on the wrong GPU"
    evidence:
      - if: is_software
        text: "{server.devices} is no GPU but a software renderer, and slower than the CPU back end."
      - if: has_better
        text: "It runs on {default(server.runs_on, default(server.devices, gpu.label))}, and not on {server.better_gpu}, which is much faster and large enough."
      - "It generates at {request.decode_rate}."
    fix:
      - if: has_better and known(server.better_device)
        text: "Choose {server.better_gpu}, which it calls {server.better_device} (-dev)."
        set: {devices: "{server.better_device}", main_gpu: unset, tensor_split: unset}
      - if: has_better and known(config.gpu_variables)
        text: "Correct {config.gpu_variables}. Its numbers need not be those of the vendor's tools."
      - if: has_better and not known(server.better_device)
        text: "Find its name for {server.better_gpu} (--list-devices), and choose that (-dev)."
      - if: has_better and server.launcher not in ["direct", "router", "llama-swap"]
        text: "Let it see only {server.better_gpu}, with CUDA_VISIBLE_DEVICES, ROCR_VISIBLE_DEVICES or GGML_VK_VISIBLE_DEVICES."
      - if: has_better and not known(server.better_device)
        text: "If it does not see {server.better_gpu}, it needs that card's driver, and a build or back end for it."
      - if: is_software unless has_better
        text: Install the card's Vulkan driver. A container needs that driver too, and --device /dev/dri or --gpus all.
      - if: is_software unless has_better
        text: With no card, use the CPU back end (-dev none).
        set: {devices: none}

  - id: partial-offload
    description: >
      Some layers run on the CPU, which then sets the pace. --fit does this without a word when memory is short.
      Experts that a flag or --fit keeps on the CPU leave every layer on the GPU, and do not count; nor do weights that
      are placed by name or on other machines. Where the log hides offload, it goes by the server holding less VRAM
      than the weights and the cache that belong there.
    params: {nothing: 5%, most: 97%, others: 2GiB, least_context: 4096 tokens, few: 3%}
    let:
      some_weights_on_cpu: server.gpu_share >= params.nothing and server.gpu_share < params.most and default(server.cpu_bound, true)
      warned_of_one: server.layer_on_cpu unless config.gpu_layers == 0
      kept_there: config.experts_on_cpu or config.weights_on_cpu
      cannot_fit: fit.remedy in ["layers", "model"]
      needs_room: not default(not cannot_fit or fit.model_size > 500MiB, false)
      more_fit: fit.layers > server.gpu_layers + params.few * model.layers
      is_small: default(config.context, config.slot_context) <= params.least_context
      launcher_sets_layers: server.launcher not in ["direct", "router", "llama-swap"]
      others: default(gpu.vram_others, fit.vram_taken)
    # Where neither the log nor the launcher tells, the server's VRAM does, or else a warning.
    when: default(server.partly_on_gpu, default(some_weights_on_cpu, warned_of_one) unless kept_there)
    explains: [first-token-slow, gpu-underused, vram-left-unused]
    slows: [prefill, decode]
    costs: [placement, change, shortfall]
    needs_gpu: true
    title: "Part of {server.label} runs on the CPU"
    evidence:
      - "{server.gpu_layers} of {model.layers} layers are on the GPU, which has {fit.vram_free} for it."
      - if: not known(fit.vram_free)
        text: "{server.gpu_layers} of {model.layers} layers are on the GPU."
      - "{server.offloaded} of it is on the GPU."
      - if: server.layer_on_cpu and not known(server.gpu_layers)
        text: Its log shows a layer on the CPU, though not how many.
      - if: not known(server.gpu_layers) and not known(server.offloaded)
        text: >
          It holds at most {server.vram_held} of VRAM, where all of it would take
          {default(fit.needed, model.size)}.
      - "The weights take {model.size}, and a context of {config.context} takes {fit.kv}."
      - "The longest chat used {server.deepest_context}."
      - "It generates at {request.decode_rate}."
      - *all_on_gpu
    fix:
      - if: others > params.others and fit.remedy != "none" and fit.needed + params.others <= fit.vram_free + others
        text: "Other programs take {others} of the GPU's memory. Close them and load it again, and all of it fits."
      - if: known(server.extra_gpu)
        text: >
          It leaves another card unused, the {server.extra_gpu}. With both, all of it fits, so take out any choice of
          devices (-dev, -sm) and any variable that hides it, such as CUDA_VISIBLE_DEVICES.
      - if: fit.remedy == "none"
        text: All layers fit as it is, so ask for them (-ngl all).
        set: {gpu_layers: all, tensor_split: *split}
        raises: gpu_layers
      - if: fit.remedy == "context"
        text: "Lower the context to {fit.remedy_context}, which lets all layers fit."
        set: {context: "{fit.remedy_context}", gpu_layers: all, tensor_split: *split}
        lowers: context
      - if: fit.remedy == "cache"
        text: "Use a q8_0 cache and a context of {fit.remedy_context}, which lets all layers fit."
        set: {context: "{fit.remedy_context}", cache_type_k: q8_0, cache_type_v: q8_0, flash_attention: "on", gpu_layers: all, tensor_split: *split}
        lowers: context
      - if: fit.remedy == "experts"
        text: >
          Keep the experts of {fit.cpu_expert_layers} layers on the CPU and all else on the GPU, with a context of
          {fit.remedy_context}.
        set: {context: "{fit.remedy_context}", cpu_expert_layers: "{fit.cpu_expert_layers}", gpu_layers: all, tensor_split: *split}
        lowers: context
      - if: cannot_fit and more_fit
        text: "Put {fit.layers} of its {model.layers} layers on the GPU, with a context of {fit.remedy_context}."
        set: {context: "{fit.remedy_context}", gpu_layers: "{fit.layers}", tensor_split: *split}
        lowers: context
      - <<: *deal
        if: known(fit.tensor_split) and (not cannot_fit or more_fit)
      - if: cannot_fit and fit.model_size > 500MiB
        text: "A model or quantisation of up to {fit.model_size} would fit whole."
      - if: host.platform == "macos" and known(fit.wired_limit)
        text: >
          It fits as it is if macOS lets the GPU have more of the RAM. Until the next boot, and before you start the
          server again: `sudo sysctl iogpu.wired_limit_mb={fit.wired_limit}`
      - if: not known(fit.remedy) unless launcher_sets_layers
        text: If you limit the layers (-ngl) and VRAM is left free, raise that number.
        raises: gpu_layers
      - if: server.backend == "metal" and cannot_fit and not known(host.platform)
        text: macOS keeps part of the RAM from the GPU. `watchdogctl doctor` on that Mac tells whether it can be given enough.
      - if: needs_room or server.launcher == "ollama" and cannot_fit and config.context > fit.remedy_context unless is_small
        text: Make room for more layers with a smaller context (-c).
        lowers: context
      - if: needs_room or server.launcher == "ollama" and cannot_fit unless is_small or "q" in config.cache_type_k
        text: A q8_0 cache (-ctk q8_0 -ctv q8_0) takes half the room.
      - if: needs_room unless model.experts == 0
        text: For a MoE model, keep only experts on the CPU (--n-cpu-moe).
      - if: (needs_room or cannot_fit) and server.launcher == "ollama" unless config.slots == 1
        text: Use fewer slots (-np), since each has a context of its own.
        lowers: slots
      - if: needs_room
        text: Last, take a smaller quantisation or model.

  - id: vram-left-unused
    description: >
      Layers or experts are on the CPU, while the GPU has room for more of them, beyond the margin that --fit keeps.
      It is quiet beside another loaded model, which may need that room, and a hint if little would move.
    params: {room: 2GiB, worthwhile: 25%}
    let:
      on_gpu: default(fit.weights_gpu, server.vram)
      on_cpu: model.size - on_gpu
      layers_left: server.gpu_layers > 0 and server.gpu_layers < model.layers
      experts_left: config.experts_on_cpu unless layers_left
      can_count: known(fit.fewest_cpu_experts) and not known(config.tensor_overrides)
    when: >
      fit.unused > params.room and (default(layers_left, false) or default(config.experts_on_cpu, false) and on_cpu > params.room)
      unless host.models != 1
    hint_if: fit.unused < params.worthwhile * on_cpu
    slows: [prefill, decode]
    costs: [placement, change, shortfall]
    needs_gpu: true
    title: "{server.label} leaves VRAM unused while part of it runs on the CPU"
    evidence:
      - "It could have {fit.unused} more, and {on_cpu} of its weights are on the CPU."
    fix:
      - if: experts_left and can_count
        text: "Keep the experts of only {fit.fewest_cpu_experts} layers on the CPU (--n-cpu-moe)."
        set: {cpu_expert_layers: "{fit.fewest_cpu_experts}", gpu_layers: all}
        raises: gpu_layers
      - if: experts_left and not can_count and fit.unused > on_cpu
        text: All the experts fit on the GPU, so take out the flag that keeps them on the CPU.
        raises: gpu_layers
      - if: experts_left and not can_count unless fit.unused > on_cpu
        text: Keep the experts of fewer layers on the CPU (--n-cpu-moe), until about 1 GiB of VRAM stays free.
        raises: gpu_layers
      - if: layers_left
        text: Put more layers on the GPU (-ngl), until about 1 GiB of VRAM stays free.
        raises: gpu_layers
      - If that memory was in use when the model loaded, load it again.
      - Only a trial can tell what is fastest here. While the server is idle, run `watchdogctl tune`.

  - id: needless-split
    description: >
      A model that would fit one card is spread over several, which take turns, and its replies are well under what
      the best of them should give alone.
    params: {slowed_to: 60%, with_a_slow_card: 75%}
    let:
      of_one: max(request.decode_rate / request.one_gpu_decode_rate where request.fair, 3 requests)
      is_foreseen: default(request.expected_decode_rate < params.with_a_slow_card * request.one_gpu_decode_rate, false)
    while: server.busy
    when: known(server.one_gpu) and (of_one < params.slowed_to or is_foreseen and of_one < params.with_a_slow_card)
    for: 15s
    slows: decode
    costs: [placement, change, shortfall]
    needs_gpu: true
    title: "{server.label} is spread over several GPUs, though one would hold it"
    evidence:
      - "It generates at {request.decode_rate}; on one {server.one_gpu}, expect about {request.one_gpu_decode_rate}."
      - "It needs {fit.needed}."
    fix:
      - if: known(fit.main_gpu) unless server.launcher == "ollama"
        text: "Run it on one {server.one_gpu} (-sm none -mg {number(fit.main_gpu)})."
        set: {split_mode: none, main_gpu: "{fit.main_gpu}", tensor_split: unset}
      - if: not known(fit.main_gpu)
        text: "Find its name for the {server.one_gpu} (--list-devices), and choose that alone (-dev)."
      - if: server.launcher == "ollama"
        text: Unset OLLAMA_SCHED_SPREAD, which spreads every model over all cards.
      - Or let it see only that card, with CUDA_VISIBLE_DEVICES, ROCR_VISIBLE_DEVICES or GGML_VK_VISIBLE_DEVICES.
      - Only a trial can tell what is fastest here. While the server is idle, run `watchdogctl tune`.

  - id: kv-cache-on-cpu
    description: The layers are on the GPU and their KV cache is in host memory, so attention runs on the CPU.
    let:
      offload_is_off: default(not config.kv_offload, false)
      cache_on_cpu: fit.kv_cpu > 0 and fit.kv_gpu == 0
      much_on_gpu: default(server.gpu_layers >= model.layers / 2, fit.weights_gpu > 25% * model.size)
    when: server.uses_gpu and (offload_is_off or cache_on_cpu and much_on_gpu)
    explains: [context-growth, gpu-underused, model-too-large, first-token-slow]
    slows: [prefill, decode]
    costs: [placement, change, shortfall]
    needs_gpu: true
    title: "The KV cache of {server.label} is not on the GPU"
    evidence: "{fit.kv_cpu} of cache is in host memory."
    fix:
      - text: Do not keep the cache off the GPU (-nkvo).
        set: {kv_offload: true}
      - text: If the cache does not fit in VRAM, lower the context (-c).
        lowers: context

  - id: cpu-fallback
    description: >
      All layers are on the GPU, yet attention runs on the CPU, because the build has no kernel for these cache types,
      or for a quantised cache with this model. Many graph splits alone prove nothing, and without their number it
      cannot tell.
    params: {splits: 10}
    let:
      splits_in_each_layer: >
        "q" in config.cache_type_k and model.experts == 0 and server.graph_splits >= 1.5 * model.layers
        and fit.weights_cpu < 30% * model.size
    when: >
      server.placed_for_gpu_attention and server.graph_splits >= params.splits
      and (not config.has_attention_kernel or splits_in_each_layer or not known(server.graph_splits))
    explains: [kv-cache-type, context-growth, gpu-underused, model-too-large, first-token-slow]
    slows: [prefill, decode]
    costs: [change, shortfall]
    needs_gpu: true
    title: "Attention on {server.label} falls back to the CPU"
    evidence:
      - "With a {config.cache_type_k} K cache and a {config.cache_type_v} V cache, each batch changes device {server.graph_splits} times."
    fix:
      - text: Use f16, the default, for both caches. q8_0 for both works with most models.
        set: {cache_type_k: f16, cache_type_v: f16}
      - if: server.backend in ["cuda", "rocm"] or not known(server.backend)
        text: A build with GGML_CUDA_FA_ALL_QUANTS=ON has the other pairs.
      - Or try a newer build.

  - id: driver-mismatch
    description: >
      The driver is older than the build's CUDA or ROCm runtime, the build has no kernels for this card, or the driver
      was upgraded without a reboot.
    about: host
    severity: critical
    let:
      needs_reboot: default(host.driver_needs_reboot, false)
    when: count(event.driver_mismatch, 10m) > 0 or needs_reboot
    explains: [server-crashed, gpu-not-used, source-blind]
    title: The GPU driver does not suit what runs on it
    evidence:
      - "{event.driver_mismatch}"
      - if: host.driver_needs_reboot
        text: The NVIDIA driver was upgraded, and its old kernel module is still loaded. The next model load will fail.
      - "The driver is version {gpu.driver}, for CUDA up to {gpu.cuda_version}."
    fix:
      - if: host.driver_needs_reboot
        text: Reboot.
      - if: '"Tensile" in event.driver_mismatch or "ROCm" in event.driver_mismatch or "hipError" in event.driver_mismatch'
        text: >
          This ROCm has no kernels for the card. Set HSA_OVERRIDE_GFX_VERSION to the nearest that it supports (10.3.0 for
          gfx103x, 11.0.0 for gfx110x), or use a Vulkan build.
      - if: '"no kernel" in event.driver_mismatch or "device code" in event.driver_mismatch or "device function" in event.driver_mismatch'
        text: If you build it yourself, build for this card (-DCMAKE_CUDA_ARCHITECTURES=native, or GPU_TARGETS for ROCm), and else take a newer release.
      - if: not needs_reboot
        text: Update the GPU driver and reboot, or use a build made for an older CUDA or ROCm.

  - id: gpu-error
    description: The GPU is lost, hung or needs a reset, or reports a serious Xid. One program's fault is not that.
    about: gpu
    severity: critical
    when: count(event.gpu_error, 10m) > 0 or default(gpu.fault != "none", false)
    explains: [decode-slow, below-expected, speed-regression, server-crashed, server-stalled, source-blind]
    title: "{gpu.label} has failed"
    evidence:
      - "{event.gpu_error}"
      - if: gpu.fault != "none"
        text: "The driver reports: {gpu.fault}."
      - "Its error is Xid {gpu.xid}."
    fix:
      - if: gpu.fault == "memory-error"
        text: Its memory had an error that could not be corrected. Undo any memory overclock; if it recurs, replace the card.
      - if: gpu.fault in ["needs-reset", "firmware-error"] unless host.platform != "linux" or host.wsl
        text: "Stop what uses it, then reset it: `sudo nvidia-smi -i {number(gpu.index)} --gpu-reset`"
      - if: '"DeviceLost" in event.gpu_error'
        text: >
          The driver resets a GPU that is out of memory or too long on one step. Lower the step size (-ub) or the
          context (-c), or load fewer layers (-ngl).
        lowers: [batch, context, gpu_layers]
      - if: '"ROCm" in event.gpu_error or "GPU Hang" in event.gpu_error'
        text: >
          ROCm also fails so when it runs kernels that were made for another card. Check HSA_OVERRIDE_GFX_VERSION and the
          build's GPU_TARGETS against what `rocminfo` says without that variable, or use a Vulkan build.
      - Reboot. If it happens again, undo any overclock, check the card's power cables, and update the driver.

  - id: gpu-underused
    description: >
      A long prompt should keep the GPU busy. Decode does not, nor do short prompts, experts on the CPU, or several
      GPUs that take turns.
    params: {busy: 75%, long: 4s}
    let:
      utilization: median(gpu.utilization, 20s)
    while: server.prefill_for > params.long unless server.gpu_count != 1 or config.experts_on_cpu
    when: utilization < params.busy
    for: 20s
    clear_for: 20s
    slows: prefill
    needs_gpu: true
    title: "{gpu.label} waits while {server.label} reads long prompts"
    evidence:
      - "It is busy {utilization} of that time."
      - "Prompts are read in steps of {config.ubatch}."
    fix:
      - text: Check that all layers are on the GPU (-ngl all), and that the step size (-ub) is 512 or more.
        raises: [gpu_layers, batch]
      - Check that the K and V cache have the same type, and whether an earlier driver was faster.

  - id: pcie-link-degraded
    description: >
      The link is narrow or slow, for the card or beside the other cards, while data crosses it: when the CPU holds part
      of the model, or with a row or tensor split. Otherwise the link hardly matters, and an idle card lowers it on
      purpose. Of several cards only one takes the CPU's weights, so there the traffic must show.
    about: gpu
    params: {narrow: 26%, slow: 8GB/s, slow_for_a_split: 5GB/s, in_use: 25%}
    let:
      link_rate: max(gpu.link_rate, 30s)
      is_split: default(config.split_mode in ["row", "tensor"] unless server.gpu_count <= 1, false)
      is_narrow: link_rate < params.narrow * gpu.link_rate_max or default(link_rate < params.narrow * gpu.sibling_link_rate, false)
      spills: server.vram_spill > 256MiB
      link_is_quiet: server.gpu_count != 1 and max(gpu.link_received, 30s) <= params.in_use * link_rate unless spills
    while: server.busy and (is_split or spills or (server.cpu_bound unless server.gpu_share == 0))
    when: >
      is_narrow and (is_split and link_rate < params.slow_for_a_split or (link_rate < params.slow unless is_split or link_is_quiet))
      unless max(gpu.utilization, 30s) <= 10%
    for: 30s
    explains: [gpu-underused]
    slows: prefill
    title: "{gpu.label} is on a slow PCIe link"
    evidence:
      - >
        Under load it runs at generation {max(gpu.link_generation, 30s)} with {max(gpu.link_width, 30s)} lanes, which
        carry {link_rate}; the card can do {gpu.link_rate_max}.
      - "The best link of the server's other cards carries {gpu.sibling_link_rate}."
      - if: is_split
        text: "With a {config.split_mode} split, every token waits for the slowest link. It generates at {request.decode_rate}."
    fix:
      - Move the card to a slot with more lanes, without a riser, and set the PCIe speed to automatic in the firmware.
      - if: is_split
        text: Until then, split the model by layers (-sm layer), which sends little over the link.
        set: {split_mode: layer}

  - id: resizable-bar-off
    description: >
      Without Resizable BAR the CPU sees only 256 MiB of an AMD card, and Vulkan's generation can drop to a third.
      APUs and other back ends are not affected.
    params: {visible: 25%}
    when: >
      gpu.vendor == "amd" and server.backend == "vulkan" and gpu.vram_visible < params.visible * gpu.vram_total
      unless gpu.unified_memory or config.vulkan_small_bar
    slows: decode
    costs: [change, shortfall]
    explains: [model-too-large]
    needs_gpu: true
    title: "Resizable BAR is off for {gpu.label}"
    evidence: "The CPU can address {gpu.vram_visible} of its {gpu.vram_total}."
    fix:
      - Turn on Above 4G Decoding and Resizable BAR in the firmware.
      - Until then, start llama-server with GGML_VK_DISABLE_HOST_VISIBLE_VIDMEM=1.

  - id: cpu-only
    description: There is no GPU, so the speed of RAM sets the pace.
    severity: info
    when: >
      not server.gpu_found and not known(server.gpu_problem)
      and default(host.gpus == 0, not known(config.gpu_variables))
    title: "{server.label} runs on the CPU alone"
    evidence: "It generates at {request.decode_rate}."
    fix:
      - >
        Expect a few tokens a second from a model of 5 GB, and half that at twice the size. A small or MoE model helps;
        more RAM does not. If the machine has a GPU, use a build that supports it.
      - if: host.platform != "macos" unless host.vector_instructions in ["neon", "dotprod"]
        text: Faster RAM helps too, so turn on XMP or EXPO if the firmware offers it.
