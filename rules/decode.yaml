# Generation is slow.
rules:
  - id: too-many-threads
    description: >
      There are more threads than physical cores for them, on work that the CPU does, so they wait for each other.
      A few more, on hyperthreads, are only a hint. With everything on the GPU the number does not matter.
    params: {few_more: 130%, enough: 4}
    let:
      cores: default(server.cores, host.cpu_cores)
      exceeds_cpus: config.threads > server.cpus
      has_fast_cores: server.fast_cores >= params.enough and server.fast_cores < cores
      has_all_cores: default(cores <= server.cpus, known(cores))
    when: (default(config.threads > cores, false) or exceeds_cpus) and server.cpu_bound
    hint_if: config.threads < params.few_more * cores unless exceeds_cpus
    explains: [cpu-contention, cpu-placement, model-too-large]
    slows: [prefill, decode]
    costs: [change, shortfall]
    title: "{server.label} has more threads than cores"
    evidence:
      - "It runs {config.threads} threads, and has CPUs for {server.cpus}."
      - if: has_all_cores and cores < server.cpus
        text: "Those are hyperthreads: the physical cores number {cores}."
    fix:
      - if: has_fast_cores
        text: "Use one thread for each fast core (-t {server.fast_cores})."
        set: {threads: "{server.fast_cores}"}
        lowers: threads
      - if: has_all_cores unless has_fast_cores
        text: "Use one thread for each physical core (-t {cores})."
        set: {threads: "{cores}"}
        lowers: threads
      - if: not has_all_cores
        text: "Use one thread for each fast physical core, and no more than it has CPUs (-t {server.cpus})."
        set: {threads: "{server.cpus}"}
        lowers: threads
      - Only a trial can tell what is fastest here. While the server is idle, run `watchdogctl tune`.

  - id: too-few-threads
    description: >
      The CPU does the work on a third or less of its cores, while the others idle. A few threads use up most of a
      desktop's memory bandwidth, so from `enough` it is only a hint, unless the machine is large.
    params: {part: 3, enough: 4, large: 6, idle: 50%}
    let:
      cores: server.usable_cores
      has_few: params.part * config.threads <= cores unless params.part * config.threads > server.cpus
      others: host.cpu_usage * host.cpus - server.cpu_usage
    when: >
      has_few and server.cpu_bound and not known(server.cpu_quota)
      unless host.models != 1 or others >= params.idle * cores
    clear: not has_few or not server.cpu_bound
    for: 10s
    hint_if: config.threads >= params.enough and params.large * config.threads > cores
    explains: [model-too-large]
    slows: [prefill, decode]
    costs: [change, shortfall]
    title: "{server.label} leaves most of the CPU idle"
    evidence:
      - "Its threads number {config.threads}, and the cores about {cores}."
      - "It generates at {request.decode_rate}."
    fix:
      - text: "Use one thread for each fast core (-t {cores})."
        set: {threads: "{cores}"}
        raises: threads
      - Only a trial can tell what is fastest here. While the server is idle, run `watchdogctl tune`.

  - id: cpu-placement
    description: >
      The CPU does the work, and its threads run on efficiency cores though there are fast ones for them, or on another
      NUMA node than the one that holds the model. Only Linux shows this.
    params: {slow: 50%, far: 35%}
    let:
      on_slow: median(server.on_slow_cores, 30s)
      far: median(server.far_memory, 30s)
      is_on_slow: on_slow > params.slow unless config.threads > server.fast_cores and on_slow < 100%
      is_far: far > params.far
    while: server.busy and server.cpu_bound
    when: default(is_far, false) or is_on_slow
    for: 30s
    clear_for: 30s
    explains: [model-too-large]
    taints_baseline: true
    slows: [prefill, decode]
    title: "{server.label} works on the wrong cores"
    evidence:
      - if: is_on_slow
        text: "{on_slow} of its threads run on efficiency cores."
      - if: is_far
        text: "At least {far} of its threads read the model from another NUMA node."
      - "It generates at {server.latest_decode_rate}."
    fix:
      - if: is_on_slow
        text: "Start it on the fast ones, with CPUAffinity= in its unit, or under: `taskset -c {host.fast_cpus}`"
      - if: is_on_slow
        text: Leave any power-saving profile, and start it without nice; both steer work to those cores.
      - if: is_far and not known(config.numa)
        text: Spread its threads and its model over the nodes (--numa distribute).
        set: {numa: distribute}
      - if: is_far
        text: "The file stays cached on the node that first read it, so before the restart run: `echo 1 | sudo tee /proc/sys/vm/drop_caches`"
      - if: is_far
        text: "If the model fits one node, start it there, under: numactl --cpunodebind=0 --membind=0"

  - id: efficiency-mode
    description: >
      Windows runs it in Efficiency mode, at low clocks and on efficiency cores. With all of the model on a GPU, that
      is a hint until its replies are slower than usual.
    params: {slower: 85%}
    let:
      is_slower: median(request.decode_rate / request.decode_baseline, 3 requests) < params.slower
    while: server.busy
    when: server.efficiency_mode unless host.platform != "windows"
    for: 15s
    clear: not server.efficiency_mode
    hint_if: not default(server.cpu_bound or is_slower, false)
    explains: [gpu-underused, model-too-large]
    taints_baseline: true
    slows: [prefill, decode]
    title: "{server.label} runs in Windows's Efficiency mode"
    evidence:
      - "It generates at {server.latest_decode_rate}."
    fix:
      - In Task Manager, under Details, right-click the server's process and turn off Efficiency mode.
      - If it comes back, turn it off for the program that starts the server too, or in any tool that manages priorities.

  - id: cpu-build-slow
    description: >
      The CPU does the work, with a build that lacks its vector instructions. What that costs depends on the
      quantisation, from little to nine tenths, so it is a hint until replies are slow and far under what the RAM
      should give. A saved log does not show the CPU, and is taken to come from one with AVX.
    params: {slowed_to: 40%, ample: 30 tok/s, waiting: 20%}
    let:
      built: server.vector_instructions
      lacks_them: >
        built == "none" and default(host.vector_instructions != "none", known(request.decode_rate))
        or built == "avx" and host.vector_instructions in ["avx2", "avx512"]
        or built == "neon" and host.vector_instructions == "dotprod"
      is_slow: >
        max(request.decode_rate / request.expected_decode_rate where request.fair, 20 requests) < params.slowed_to
        and max(request.decode_rate where request.fair, 20 requests) < params.ample
        unless server.cpu_wait > params.waiting or server.cpu_throttled > 0
    when: lacks_them and server.cpu_bound
    hint_if: not default(is_slow, false)
    explains: [model-too-large]
    slows: [prefill, decode]
    costs: [change, shortfall]
    title: "{server.label} is built without this CPU's vector instructions"
    evidence:
      - "The best that the build uses: {built}. The best that the CPU has: {host.vector_instructions}."
      - if: not known(host.vector_instructions)
        text: It uses none. Nearly every CPU since 2013 has AVX2 or NEON, though a virtual machine may hide them.
      - if: is_slow
        text: "It generates at {request.decode_rate}, where the RAM should give about {request.expected_decode_rate}."
    fix:
      - unless: server.launcher == "ollama"
        text: Take an official release, which picks the code for its CPU, or build it on this machine with -DGGML_NATIVE=ON.
      - if: server.launcher == "ollama"
        text: Install Ollama again from its own installer, which brings the libraries for each kind of CPU.

  - id: cpu-contention
    description: The server's threads wait for CPUs that other programs use.
    params: {waiting: 20%, others: 0.5}
    let:
      waiting: median(server.cpu_wait, 20s)
      others: median(host.cpu_usage * host.cpus - server.cpu_usage, 20s)
    while: server.busy
    when: waiting > params.waiting unless others <= params.others
    for: 20s
    clear: server.cpu_wait < params.waiting
    clear_for: 30s
    explains: [gpu-underused, context-growth, model-too-large, cpu-placement]
    taints_baseline: true
    spoils_a_trial: machine
    slows: [prefill, decode]
    costs: cpu_share
    title: "{server.label} waits for CPUs that other programs use"
    evidence:
      - "Its threads spend {waiting} of their time waiting for one."
      - "The busiest programs are {host.top_cpu}."
      - "It generates at {server.latest_decode_rate}."
      - &last_reply
        if: request.decode_rate < 90% * request.decode_baseline
        text: "Its last reply ran at {request.decode_rate}; usual at that depth is {request.decode_baseline}."
    fix:
      - unless: host.platform == "windows"
        text: Stop those programs, or run them with nice -n 19.
      - if: host.platform == "windows"
        text: Stop those programs, or lower their priority in Task Manager.
      - unless: default(config.threads, server.cpus) <= 1
        text: Give the server fewer threads (-t), so that each has a core to itself.
        lowers: threads

  - id: gpu-contention
    description: >
      Other programs take VRAM that the model needs, or a good part of the GPU's time while the server works.
      A desktop's usual share is neither.
    params: {vram: 2GiB, busy: 30%}
    let:
      their_load: median(gpu.utilization_others, 20s)
      they_hold_much: gpu.vram_others > params.vram
      spills: server.vram_spill > 256MiB
      pushed_to_cpu: server.cpu_bound unless config.experts_on_cpu
    while: server.busy and (known(gpu.vram_others) or known(gpu.utilization_others))
    when: default(their_load > params.busy, false) or they_hold_much and default(spills or pushed_to_cpu, false)
    for: 15s
    clear_for: 30s
    explains: [vram-spill, vram-pressure, model-too-large]
    taints_baseline: true
    spoils_a_trial: machine
    slows: [prefill, decode]
    costs: gpu_share
    needs_gpu: true
    title: "Other programs take what {server.label} needs of {gpu.label}"
    evidence:
      - if: they_hold_much
        text: "They hold {gpu.vram_others} of its {gpu.vram_total}."
      - if: their_load > params.busy
        text: "They keep it busy {their_load} of the time."
      - "The largest are {gpu.other_programs}."
      - *last_reply
    fix: Close those programs, then restart llama-server if part of its model did not fit.

  - id: server-overhead
    description: >
      A debug build is several times slower. Debug logging prints lines for every token, and prompts too; that is only
      a hint. On builds from May 2026, -lv 4 is a harmless trace level; on older ones it is debug.
    when: default(server.debug_build, false) or config.debug_logging
    hint_if: config.debug_logging unless server.debug_build
    slows: [prefill, decode]
    costs: [change, shortfall]
    explains: [model-too-large]
    title: "{server.label} spends time on debugging"
    fix:
      - if: server.debug_build
        text: Use a release build (cmake -DCMAKE_BUILD_TYPE=Release, or --config Release).
      - if: config.debug_logging
        text: Turn debug logging off, and delete the log if its prompts are private, since that level writes them out.
      - if: config.debug_logging
        text: Drop the flags that raise the level (-v -lv).
      - if: config.debug_logging and known(config.log_level)
        text: In this build, the trace level (-lv 4) shows all that the watchdog needs, and no prompt.

  - id: speculation-backfires
    description: >
      Replies are slower with speculative decoding than the same model was without it. Where that speed is unknown,
      few drafted tokens are accepted and a step yields under `per_step` tokens; long drafts can pay at a low share.
      It is quiet until there have been enough drafts to tell.
    params: {accepted: 30%, per_step: 1.8, enough: 500 tokens, slowed_to: 90%}
    let:
      drafted: sum(request.drafted_tokens where known(request.accepted_tokens), 10 requests)
      accepted: sum(request.accepted_tokens, 10 requests)
      per_step: median(request.tokens_per_step, 10 requests)
      of_undrafted: median(request.decode_rate / request.undrafted_decode_rate, 5 requests)
      is_slower: >
        of_undrafted < params.slowed_to and (count(request.undrafted_decode_rate, 5 requests) >= 3 or not known(of_undrafted))
      rate_with_drafts: median(request.decode_rate where request.drafted_tokens > 0, 10 requests)
      rate_without: median(request.decode_rate where request.generated_tokens >= 16 unless request.drafted_tokens > 0, 10 requests)
      yields_little: >
        drafted >= params.enough and accepted < params.accepted * drafted
        unless per_step >= params.per_step or rate_with_drafts > rate_without
    while: server.busy and (known(request.drafted_tokens) or known(request.undrafted_decode_rate))
    when: default(is_slower, yields_little)
    slows: decode
    costs: [speculation, change]
    title: "Speculative decoding does not pay on {server.label}"
    evidence:
      - if: is_slower
        text: "It generates at {request.decode_rate}; without it, usual at this depth is {request.undrafted_decode_rate}."
      - "{accepted / drafted} of the drafted tokens are accepted."
      - "A step yields {per_step} tokens."
    fix:
      - if: is_slower unless server.launcher == "ollama"
        text: Turn it off.
        set: {draft_model: unset, draft_type: unset}
      - Draft fewer tokens at a time (--spec-draft-n-max 2).
      - if: server.launcher == "ollama"
        text: Put PARAMETER draft_num_predict 0 in the Modelfile, which turns it off, or 2 for shorter drafts.
      - unless: is_slower
        text: Compare with speculation off.
      - Only a trial can tell what is fastest here. While the server is idle, run `watchdogctl tune`.

  - id: low-bit-quant
    description: The model is quantised to 2 or 3 bits where Q4_K_M would fit. That costs quality, not speed.
    severity: info
    params: {low: 4.2, q4_k_m: 4.9, margin: 1GiB}
    let:
      size_at_q4: model.size * params.q4_k_m / model.bits_per_weight
    when: >
      model.bits_per_weight < params.low
      and ("Q1" in model.quantization or "Q2" in model.quantization or "Q3" in model.quantization)
      and size_at_q4 + fit.kv + default(fit.compute_gpu, 0) + params.margin < fit.vram_free
    title: "A better quantisation of {server.label} would fit"
    evidence: "It is {model.quantization}. Q4_K_M would take about {size_at_q4}, of {fit.vram_free} free."
    fix: Use Q4_K_M or Q5_K_M.

  - id: sampler-cost
    description: >
      With top-k off, or with a penalty, the sampler goes through the whole vocabulary for each token. It speaks only
      when such requests have been measured to be slower than plain ones, each set against the usual speed at its depth.
    params: {slowed_to: 85%}
    let:
      is_plain: server.sampler == "plain"
      is_costly: server.sampler != "plain"
      of_usual: request.decode_rate / request.decode_baseline
      plain_speed: median(of_usual where is_plain, 5 requests)
      costly_speed: median(of_usual where is_costly, 5 requests)
    while: server.busy and known(request.decode_baseline)
    when: >
      count(request.decode_baseline where is_costly, 5 requests) >= 3
      and count(request.decode_baseline where is_plain, 5 requests) >= 3
      and count(is_costly and known(request.decode_baseline), 10 requests) > 0
      and costly_speed < params.slowed_to * plain_speed
    slows: decode
    title: "Sampling settings slow {server.label} down"
    evidence:
      - >
        Requests with top-k off or with a penalty reach {costly_speed / plain_speed}
        of the speed of the others, at like depth.
      - if: is_costly
        text: "The last had {server.sampler}."
    fix: In the client, keep top_k on (40 is the default), and set repeat_penalty to 1 and the other penalties to 0.

  - id: speed-regression
    description: >
      The same model generates or reads more slowly, at like depth, since the build, the driver, a flag or its placement
      changed. The difference must exceed the noise of this setup's own requests, as `watchdogctl compare` measures it.
    params: {slowed_to: 90%, recovered: 95%}
    while: server.busy and known(request.of_before)
    when: request.of_before < params.slowed_to
    clear: request.of_before >= params.recovered
    for: 15s
    explains: [decode-slow, below-expected, prefill-slow]
    taints_baseline: true
    slows: [prefill, decode]
    costs: change
    catch_all: true
    title: "{server.label} is {100% - request.of_before} slower since a change"
    evidence:
      - if: request.slowed_phase == "decode"
        text: "Since {request.changed}, it generates at {request.rate_since}; at like depth that was {request.rate_before}."
      - if: request.slowed_phase == "prefill"
        text: "Since {request.changed}, it reads prompts at {request.rate_since}; at like depth that was {request.rate_before}."
    fix:
      - if: known(request.undo)
        text: Undo it.
        set_from: request.undo
      - if: server.launcher == "ollama"
        text: >
          Undo it: go back to Ollama {request.build_before}. On Linux, run its install script with
          OLLAMA_VERSION={request.build_before}.
      - if: server.launcher != "ollama"
        text: "Undo it: go back to build {request.build_before}."
      - "Undo it: go back to driver {request.driver_before}."
      - if: '"on the GPU fell" in request.changed and not known(request.undo)'
        text: Less of it is on the GPU. Close the programs that hold its memory, and load the model again.
      - if: not known(request.undo) and not known(request.build_before) and not known(request.driver_before)
        unless: '"on the GPU fell" in request.changed'
        text: "Undo it: put those flags back as they were."
      - To accept the new speed, run `watchdogctl baseline reset`.

  - id: decode-slow
    description: >
      Replies are well under this setup's usual speed at their depth. Replies that share the server, tiny ones and the
      warm-up do not count. With speculative decoding the speed varies with the text, so only half counts.
    params: {slowed_to: 70%, halved: 50%, recovered: 85%}
    let:
      of_usual: median(request.decode_rate / request.decode_baseline, 5 requests)
    while: server.busy and known(request.decode_baseline)
    when: >
      count(request.decode_rate < params.slowed_to * request.decode_baseline, 3 requests) >= 3
      and (of_usual < params.halved or (of_usual < params.slowed_to unless config.speculative))
    clear: of_usual >= params.recovered
    for: 15s
    explains: [sustained-slowdown, below-expected]
    taints_baseline: true
    slows: decode
    costs: [residual, change]
    catch_all: true
    title: "{server.label} generates more slowly than usual"
    evidence:
      - "It generates at {request.decode_rate}; usual at a depth of {request.depth} is {request.decode_baseline}."
      - if: not known(request.depth)
        text: "It generates at {request.decode_rate}; usual for a request of that size is {request.decode_baseline}."
    fix:
      - Run `watchdogctl probe`, which tells the kinds of slowness apart. Then restart llama-server and compare.
      - if: host.platform == "windows" and server.cpu_bound
        text: Windows moves background programs to slow cores. Keep the server's window in view, or set the power mode to Best performance.
      - If you have changed something on purpose, run `watchdogctl baseline reset`.

  - id: below-expected
    description: >
      Replies come at under half of what the GPU's memory bandwidth should give. It needs no history. It keeps to the
      set-ups whose speed can be foretold, to replies that have the server to themselves, and to speeds under `ample`,
      above which the server's own work for each token begins to count.
    params: {slowed_to: 50%, recovered: 60%, ample: 100 tok/s, long: 10s, waiting: 20%, others: 10%}
    let:
      judged: count(request.assured_decode_rate where request.fair, 3 requests)
      best: max(request.decode_rate / request.assured_decode_rate where request.fair, 3 requests)
      replies_are_slow: >
        best < params.slowed_to and max(request.decode_rate where request.fair, 3 requests) < params.ample
        and (judged >= 3 or sum(request.generated_tokens / request.decode_rate where request.fair, 3 requests) > params.long)
      generating: server.phase == "decode" unless server.slots_busy != 1
      live: max(server.decode_rate where generating, 30s)
      is_slow_now: >
        generating and count(server.decode_rate where generating, 30s) >= 4 and live > 0 and live < params.ample
        and live < params.slowed_to * server.assured_decode_rate
    while: server.busy and (known(request.assured_decode_rate) or known(server.assured_decode_rate))
    when: default(replies_are_slow or is_slow_now, default(replies_are_slow, is_slow_now))
    for: 15s
    clear: default(best >= params.recovered, live >= params.recovered * server.assured_decode_rate) or request.decode_rate >= params.ample
    explains: [sustained-slowdown]
    taints_baseline: true
    slows: decode
    costs: shortfall
    catch_all: true
    needs_gpu: true
    title: "{server.label} generates at under half of what its GPU should give"
    evidence:
      - if: replies_are_slow
        text: "It generates at {median(request.decode_rate where request.fair, 3 requests)}."
      - unless: replies_are_slow
        text: "It generates at {avg(server.decode_rate where generating, 30s)}."
      - >
        {server.runs_on} should give about {default(request.expected_decode_rate, server.expected_decode_rate)}:
        {number(server.token_reads / 1GB)} GB a token over {number(server.bandwidth / 1GB/s)} GB/s.
      - "Suspects, the likeliest first: {server.suspects}."
      - if: server.gpu_layers >= model.layers
        text: "Ruled out: layers on the CPU. All {model.layers} are on the GPU."
      - if: not gpu.throttled_by_heat
        text: "Ruled out: heat. The card is at {gpu.temperature}."
      - if: gpu.power_limit >= gpu.power_limit_default
        text: "Ruled out: a lowered power limit. It is {gpu.power_limit}."
      - if: server.vram_spill < 256MiB or not server.spill_possible and gpu.vendor == "nvidia" and host.platform == "linux"
        text: "Ruled out: VRAM spilling into RAM."
      - if: gpu.utilization_others < params.others
        text: "Ruled out: other programs on the GPU."
      - if: server.cpu_wait < params.waiting
        text: "Ruled out: waiting for a CPU."
    fix:
      - text: "Try one change, and `watchdogctl compare` will tell whether it helped: {server.trial}."
        set_from: server.trial_settings
      - if: not known(server.gpu_layers) and server.launcher == "direct"
        text: Start it with `watchdogctl run -- llama-server ...`, which shows whether some layers are on the CPU.
      - if: not known(host.platform)
        text: Run `watchdogctl doctor` on that machine during a reply, since heat, power limits and spill cannot be seen from here.
      - Run `watchdogctl probe`, which tells the kinds of slowness apart.
      - if: gpu.vendor == "nvidia"
        text: "During a reply, check that the memory clock is near its maximum: `nvidia-smi -q -d CLOCK`"
      - Try a newer build, or another back end for this card. Then reboot, which resets a card that is stuck at a low clock.

  - id: slots-share-speed
    description: Replies that run side by side share the hardware, so each is slower, while together they are faster.
    severity: info
    params: {slowed_to: 70%}
    let:
      is_fair: request.generated_tokens >= 16
      shared: median(request.decode_rate where is_fair and not request.alone, 5 requests)
      alone: default(median(request.decode_rate where is_fair and request.alone, 10 requests), server.assured_decode_rate)
      together: max(server.decode_rate where server.slots_busy > 1, 5m)
    while: server.busy
    when: >
      count(not request.alone where is_fair, 5 requests) >= 3 and shared < params.slowed_to * alone
    title: "Replies on {server.label} are slower because several run at once"
    evidence:
      - "Each gets {shared}; one alone gets {alone}."
      - "Together they reach {together}."
    fix:
      - Nothing is broken.
      - text: For quicker single replies, use fewer slots (-np), and the others wait their turn.
        lowers: slots

  - id: long-replies
    description: Generation is not slow, and the wait is the length of the replies, as with a model that reasons.
    severity: info
    params: {long: 1000 tokens, wait: 30s, usual: 70%, readable: 15 tok/s}
    let:
      length: median(request.generated_tokens, 5 requests)
      writing: median(request.generated_tokens / request.decode_rate, 5 requests)
      is_right: >
        default(request.decode_rate >= params.usual * default(request.expected_decode_rate, request.decode_baseline),
                request.decode_rate >= params.readable)
    while: server.busy
    when: >
      length >= params.long and writing > params.wait and count(is_right, 5 requests) >= 3
      unless writing <= median(request.first_token_time, 5 requests)
    title: "{server.label} is not slow, but its replies are long"
    evidence: "A typical one has {length}, which take {writing} at {median(request.decode_rate, 5 requests)}."
    fix:
      - Ask for shorter replies, or limit them with max_tokens in the client.
      - If the model reasons, turn that down in the client.
      - Or turn reasoning off for all clients (--reasoning-budget 0).

  - id: model-too-large
    description: >
      No setting makes the model fit: less than half of it has room on a GPU that others leave free, or with no GPU it
      is larger than the RAM. It also speaks when short chats stay under `floor`, though offload, waits for a CPU,
      paging and heat have all been checked, it has never been quicker, and its GPU should give no more.
    params: {floor: 2 tok/s, shallow: 4096 tokens, others: 2GiB, waiting: 20%, faults: 20/s}
    let:
      exceeds_vram: fit.remedy == "model" and server.cpu_bound and gpu.vram_others < params.others
      gpu_does_all: not server.cpu_bound
      exceeds_ram: host.gpus == 0 and model.experts == 0 and model.size > host.memory_total unless gpu_does_all
      crawls: request.decode_rate < params.floor
      has_no_excuse: >
        request.depth <= params.shallow and request.alone and request.generated_tokens >= 16
        and (host.gpus == 0 and not known(gpu.name) or gpu_does_all and not gpu.throttled_by_heat)
        and default(request.expected_decode_rate < 2 * params.floor or server.cpu_bound, default(host.gpus == 0, false))
        and server.cpu_wait < params.waiting and server.major_faults < params.faults
        unless request.decode_before >= params.floor
    when: default(exceeds_vram or exceeds_ram, false) or count(crawls where has_no_excuse, 5 requests) >= 5
    explains: [partial-offload, context-oversized, disk-thrash]
    slows: [prefill, decode]
    costs: [placement, change, shortfall]
    title: "{server.label} is too large for this machine"
    evidence:
      - "Its weights take {model.size}, and the GPU has {fit.vram_free} for it."
      - if: host.gpus == 0
        text: "Its weights take {model.size}, of {host.memory_total} of RAM."
      - "It generates at {request.decode_rate}."
    fix:
      - if: host.platform == "macos" and known(fit.wired_limit)
        text: >
          It fits as it is if macOS lets the GPU have more of the RAM. Until the next boot, and before you start the
          server again: `sudo sysctl iogpu.wired_limit_mb={fit.wired_limit}`
      - if: fit.remedy == "model" and fit.model_size > 500MiB
        text: "Use a model or quantisation of up to {fit.model_size}, which fits whole."
      - if: crawls unless fit.remedy == "model"
        text: "For {params.floor}, use a model or quantisation of about {model.size * request.decode_rate / params.floor}."
      - if: host.gpus == 0 and model.size > host.memory_total
        text: "Use a model or quantisation of up to {70% * host.memory_total}, which leaves room for its context."
      - unless: model.experts > 0 or model.size >= host.memory_total
        text: A MoE model of this size is quicker.
      - Short of a smaller model, it takes a GPU with more memory, or a remote service.
