# The model starts slowly, or is not there.
rules:
  - id: slow-load
    description: >
      Loading took long for the model's size, or over a minute where the size is unknown. Time spent on a download
      does not count.
    params: {least: 45s, slower_than: 400MiB/s, without_size: 1m}
    let:
      load_rate: model.size / event.load
      is_not_the_disk: server.time_to_weights > event.load / 2
    when: >
      count(event.load where event.load > params.least
            and default(load_rate < params.slower_than, event.load > params.without_size), 10m) > 0
    costs: load
    title: "{server.label} took {event.load} to load"
    evidence:
      - unless: is_not_the_disk
        text: "That is {load_rate} for {model.size}; an NVMe disk gives ten times that."
      - if: is_not_the_disk
        text: "{server.time_to_weights} of that passed before it began to read the weights."
    fix:
      - if: is_not_the_disk
        text: >
          Time a second load, since a GPU's kernels are compiled once after an upgrade. If it is no quicker, keep the
          driver's cache of them between starts, which a container or a snap may lose.
      - unless: is_not_the_disk
        text: Keep the model on a local SSD, not on a hard disk, a network share, or a Windows folder mounted into WSL or Docker.
      - unless: is_not_the_disk
        text: Time a second load. If it is no quicker, free some RAM so that the file can stay in the page cache.

  - id: model-reloading
    description: >
      The same model is loaded or woken again and again, and that takes a real share of the time. It takes `times`
      loads that add up to `lost` within three hours, or else as many reloads within half an hour.
    params: {times: 3, share: 25%, lost: 10s}
    let:
      costs_much: server.loads >= params.times and server.load_share > params.share and server.loading_for > params.lost
    when: >
      count(event.reload, 3h) >= params.times - 1
      and (default(costs_much, false) or (count(event.reload, 30m) >= params.times unless server.load_share <= params.share))
    clear: server.stays_loaded
    explains: [first-token-slow]
    costs: load
    title: "{server.label} is loaded again and again"
    evidence:
      - if: not known(server.load_share)
        text: "It was loaded again {count(event.reload, 30m)} times within half an hour."
      - "Loading takes {server.load_share} of the time."
      - "The last load took {event.load}."
    fix:
      - if: server.launcher == "ollama"
        text: Raise OLLAMA_KEEP_ALIVE, and have all clients ask for one num_ctx, since a different one reloads the model.
      - if: known(config.sleep_after)
        text: "Raise its time until sleep, which is {config.sleep_after}, or leave that out (--sleep-idle-seconds)."
      - if: not known(config.sleep_after) or server.launcher not in ["direct", "router"] unless server.launcher == "ollama"
        text: Raise the time for which the launcher keeps an idle model (ttl in llama-swap).

  - id: model-swapping
    description: >
      A launcher's models push each other out, and loading them takes a real share of the time, and `lost` in all. A swap
      now and then is what a launcher is for.
    about: host
    params: {loads: 4, share: 25%, lost: 10s}
    when: >
      count(event.swap, 3h) > 0 and server.loads >= params.loads
      and server.load_share > params.share unless server.loading_for < params.lost
    clear: server.stays_loaded
    explains: [first-token-slow]
    costs: load
    title: Models take turns, and each turn waits for a load
    evidence:
      - "The last {server.loads} loads took {server.loading_for}, which is {server.load_share} of the time."
    fix:
      - if: server.launcher == "ollama"
        text: >
          If they fit together, raise OLLAMA_MAX_LOADED_MODELS. A smaller num_ctx makes room; `watchdogctl fit` tells
          what each takes.
      - if: server.launcher == "router"
        text: If they fit together, raise the router's limit on models (--models-max); `watchdogctl fit` tells what each takes.
      - if: server.launcher == "llama-swap"
        text: 'If they fit together, put them in one group with swap: false; `watchdogctl fit` tells what each takes.'
      - Or send one model's requests together, or use one model for both tasks, such as a chat and its titles.

  - id: model-file-damaged
    description: >
      The GGUF file is cut short, lacks a shard or cannot be parsed. A load that fails for want of memory or a GPU
      is another matter.
    severity: critical
    when: count(event.damaged_model, 10m) > 0
    explains: [server-crashed, server-down, model-reloading, start-failed]
    title: "The model file of {server.label} is damaged"
    evidence: "{event.damaged_model}"
    fix: Download it again, with all of its shards, and compare its size with the publisher's.

  - id: out-of-memory
    description: >
      An allocation on the GPU or the host failed for good, or the kernel killed the server for memory.
      Warnings about mlock and pinned memory are survived, and so are the trials of --fit.
    severity: critical
    let:
      was_killed: '"kill" in event.out_of_memory or "Kill" in event.out_of_memory'
      ram_ran_out: was_killed or default(server.out_of_ram, false)
      cannot_fit: fit.remedy in ["layers", "model"]
    when: count(event.out_of_memory, 10m) > 0
    explains: [server-crashed, partial-offload, context-oversized, server-down, model-reloading, start-failed, vram-left-unused]
    title: "{server.label} ran out of memory"
    evidence:
      - "{event.out_of_memory}"
      - "The weights take {model.size}, and a context of {config.context} takes {fit.kv}."
      - "{fit.vram_free} of VRAM was there for it, and it needs {fit.needed}."
    fix:
      # Where RAM ran out, moving layers or experts to the CPU would make it worse.
      - if: fit.remedy == "context"
        text: "Lower the context to {fit.remedy_context}, which lets all layers fit."
        set: {context: "{fit.remedy_context}", gpu_layers: all, tensor_split: &split '{default(fit.tensor_split, "")}'}
        lowers: context
      - if: fit.remedy == "cache"
        text: "Use a q8_0 cache and a context of {fit.remedy_context}, which lets all layers fit."
        set: {context: "{fit.remedy_context}", cache_type_k: q8_0, cache_type_v: q8_0, flash_attention: "on", gpu_layers: all, tensor_split: *split}
        lowers: context
      - if: fit.remedy == "experts" and not ram_ran_out
        text: >
          Keep the experts of {fit.cpu_expert_layers} layers on the CPU and all else on the GPU, with a context of
          {fit.remedy_context}.
        set: {context: "{fit.remedy_context}", cpu_expert_layers: "{fit.cpu_expert_layers}", gpu_layers: all, tensor_split: *split}
        lowers: context
      - if: cannot_fit and fit.layers > 0 and not ram_ran_out
        text: "Put {fit.layers} of its {model.layers} layers on the GPU, with a context of {fit.remedy_context}."
        set: {context: "{fit.remedy_context}", gpu_layers: "{fit.layers}", tensor_split: *split}
        lowers: context
      - if: known(fit.tensor_split) and not ram_ran_out
        text: "Deal the layers out as {fit.tensor_split} (-ts), since the usual shares would overfill one GPU."
      - if: cannot_fit and fit.model_size > 500MiB
        text: "A model or quantisation of up to {fit.model_size} would fit whole."
      - if: not ram_ran_out unless fit.remedy != "none"
        text: Lower the context (-c) or the step size (-ub), or put fewer layers on the GPU (-ngl).
        lowers: [context, batch, gpu_layers]
      - if: not ram_ran_out unless fit.remedy != "none" or model.experts == 0
        text: For a MoE model, keep experts on the CPU (--n-cpu-moe).
        lowers: gpu_layers
      - if: ram_ran_out unless fit.remedy in ["context", "cache"]
        text: It was the host's RAM that ran out. Lower the context (-c), or raise the server's memory limit if it has one.
        lowers: context
      - if: host.platform == "macos" and known(fit.wired_limit) and not ram_ran_out
        text: >
          It fits as it is if macOS lets the GPU have more of the RAM. Until the next boot, and before you start the
          server again: `sudo sysctl iogpu.wired_limit_mb={fit.wired_limit}`
      - if: was_killed
        text: Bound the prompt cache (--cache-ram), which grows in RAM as it works.
      - Close other programs that hold memory, or use a smaller quantisation.

  - id: start-failed
    description: >
      The server exits before it serves: for a wrong path, a flag or a model that its build does not know, a missing
      library or a port that is taken. A damaged file, want of memory and a crash have their own rules.
    severity: critical
    let:
      why: event.start_failed
      is_path: '"no GGUF file" in why or "failed to open" in why or "No such file" in why or "is required" in why'
      is_flag: '"argument" in why or "environment variable" in why'
      is_unknown: '"unknown " in why and not is_flag or "not support" in why or "tensor" in why or "key not found" in why'
    when: count(event.start_failed, 10m) > 0
    explains: [server-crashed, server-down, model-reloading]
    title: "{server.label} failed to start"
    evidence: "{event.start_failed}"
    fix:
      - if: is_path
        text: >
          Give it the whole path of a .gguf file, or of a model's first shard; in a container, the path inside it.
          A model in another format must be converted first.
      - if: is_flag
        text: This build does not take that flag, or not with that value. Its help lists those that it takes.
      - if: '"draft model" in why'
        text: Use a draft model that is made for this model and this build, or start without one (-md).
      - if: '"multimodal" in why'
        text: Use the projector that was published with this model.
      - if: is_unknown
        text: This build does not know the model as the file has it. Update llama-server, or take a file that was made for it.
      - if: '"bind" in why'
        text: Another program has that port, perhaps an earlier start of this one. Stop that, or choose another port.
      - if: '"requires flash_attn" in why'
        text: Turn flash attention on (-fa on), which a quantised V cache needs.
        set: {flash_attention: "on"}
      - if: '"shared libraries" in why'
        text: Install that library, or put its folder in LD_LIBRARY_PATH.
      - if: not (is_path or is_flag or is_unknown or "bind" in why or "shared libraries" in why)
        text: The lines before that one in its log say more. If the model is recent, update llama-server.

  - id: server-crashed
    description: >
      The log, the unit or the kernel shows that the server aborted or was killed, or its own log file breaks off in
      the middle of a request. One that exits cleanly, or only vanishes as after Ctrl-C, raises nothing.
    severity: critical
    when: count(event.crash, 10m) > 0
    explains: [server-down, model-reloading]
    title: "{server.label} crashed"
    evidence:
      - "Its last error: {event.crash}"
      - if: count(event.crash, 10m) > 1
        text: "It has crashed {count(event.crash, 10m)} times within ten minutes."
    fix:
      - unless: server.up
        text: Start it again.
      - If it keeps crashing, try another build, and report the error with the log to llama.cpp.

  - id: crash-loop
    description: A supervisor keeps starting the server, and it keeps crashing. This is said once, however long it goes on.
    severity: critical
    params: {times: 3}
    when: count(event.crash, 10m) >= params.times
    explains: [server-crashed, server-down, model-reloading]
    title: "{server.label} keeps crashing: {count(event.crash, 10m)} times within ten minutes"
    evidence: "Its last error: {event.crash}"
    fix:
      - Stop it until the cause is found, since each start loads the model again.
      - Undo its last change of build or flags. If one request brings it down each time, stop the client that retries it.

  - id: server-down
    description: >
      A server that is listed under `servers` refuses connections, or its proxy cannot reach it, for longer than a restart takes.
      A server that was only discovered may be stopped at will.
    severity: critical
    while: server.configured
    when: not server.up
    for: 30s
    expire_after: 1d
    title: "{server.label} is down"
    evidence:
      - "It cannot be reached at {server.url} ({server.connect_error})."
    fix:
      - Start llama-server again; the end of its log says why it stopped.
      - If it has moved, correct its `url` in the configuration and reload llama-watchdog.

  - id: server-stalled
    description: >
      The process is suspended, or it has work and neither finishes a batch nor uses the CPU, the GPU or the disk.
      A long prompt blocks /slots for minutes on a slow machine, so waiting alone is not a stall until it lasts
      longer than any batch could.
    severity: critical
    params: {idle_wait: 1m, longest_batch: 30m, no_answer: 3m, idle_cores: 0.02, idle_gpu: 10%, idle_disk: 1MiB/s}
    let:
      no_answer: server.unresponsive_for > params.no_answer
      no_progress: server.no_progress_for > params.idle_wait
      is_idle: >
        max(server.cpu_usage, 30s) < params.idle_cores
        unless max(server.disk_read, 30s) >= params.idle_disk or max(gpu.utilization, 30s) >= params.idle_gpu
    while: known(server.stopped) or known(server.unresponsive_for)
    when: default(server.stopped or no_answer or server.no_progress_for > params.longest_batch or no_progress and is_idle, false)
    for: 10s
    # These timers restart with the watchdog, so they must stay low for a while to show a recovery.
    clear: default(server.no_progress_for < 4s and server.unresponsive_for < 4s, true)
    clear_for: 6s
    title: "{server.label} has stalled"
    evidence:
      - if: server.stopped
        text: Its process is suspended, as by Ctrl-Z, SIGSTOP or a debugger.
      - if: no_progress
        text: "It has had work for {server.no_progress_for} without finishing a batch or a token."
      - if: no_answer
        text: "It accepts connections, but has not answered for {server.unresponsive_for}."
    fix:
      - if: server.stopped and host.platform == "windows"
        text: Resume it in Resource Monitor, or detach the debugger.
      - if: server.stopped unless host.platform == "windows"
        text: "Resume it: type fg in its terminal, or run `kill -CONT {number(server.pid)}`"
      - unless: server.stopped
        text: Restart llama-server. If it stalls again, look for a GPU error in the kernel log.
