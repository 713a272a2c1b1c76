given:
  - &deep {server.busy: true, server.fresh_decode_depth: 300, server.deep_decode_depth: 40000}
  - &crowded {server.gpu_layers: 19, model.layers: 37, model.size: 8GiB, config.context: 131072, fit.kv: 18GiB}
  - &fires {server.name: main, expect: firing, never_says: unknown}

tests:
  context-growth:
    quiet - deeper work is quick, so depth is not the cause:
      - {server.busy: true, server.fresh_decode_rate: 50, server.fresh_decode_depth: 500, server.deep_decode_rate: 20, server.deep_decode_depth: 5000, server.deepest_decode_rate: 47, expect: quiet}
    one long prompt among short chats counts once it is continued:
      - {request.depth: 300, request.cached_tokens: 100, requests: 3}
      - {<<: *deep, server.fresh_decode_rate: 45, server.deep_decode_rate: 20, request.depth: 40000, request.cached_tokens: 0, expect: quiet}
      - {request.depth: 40500, request.cached_tokens: 40000, expect: firing}
    a third of the speed is gone, and a new chat brings it back:
      - {<<: *deep, server.fresh_decode_rate: 45, server.deep_decode_rate: 30, expect: firing, says: [30 tok/s, 45 tok/s]}
      - {server.deep_decode_depth: 300, server.deep_decode_rate: 45, for: 2m, expect: resolved}
    later requests that show no depth:
      - {request.depth: 40000, request.cached_tokens: 39000}
      - {<<: *deep, server.fresh_decode_rate: 45, server.deep_decode_rate: 30, expect: firing}
      - {request.duration: 1s, server.deep_decode_depth: 300, server.deep_decode_rate: 45, for: 2m, expect: resolved}
    a prompt that slows down as it is read:
      - {server.busy: true, server.fresh_prefill_depth: 4096, server.fresh_prefill_rate: 1000}
      - {server.deep_prefill_depth: 57000, server.deep_prefill_rate: 102, expect: firing, says: 102 tok/s}
    quiet - deep but still quick:
      - {<<: *deep, server.fresh_decode_rate: 150, server.deep_decode_rate: 100, expect: quiet}
    quiet - slow at a depth that cannot be the cause:
      - {<<: *deep, server.deep_decode_depth: 900, server.fresh_decode_rate: 45, server.deep_decode_rate: 10, expect: quiet}
    quiet - the ups and downs of speculation:
      - {<<: *deep, config.speculative: true, server.fresh_decode_rate: 45, server.deep_decode_rate: 30, expect: quiet}
    essential - it needs no more than this:
      - &slowed {<<: *deep, server.fresh_decode_rate: 45, server.deep_decode_rate: 30, for: 2m}
      - *fires
    gap - in server.deep_decode_rate:
      - {<<: *slowed, server.deep_decode_rate: unknown, expect: quiet}
      - {<<: *slowed, expect: firing}
      - {<<: *slowed, server.deep_decode_rate: unknown, for: 15m, expect: firing}

  context-full:
    a refusal:
      - {event.context_overflow: a prompt was refused, config.context: 8192, config.slots: 4, config.slot_context: 2048}
      - {expect: firing, says: [a prompt was refused, split among 4 slots]}
    nearly full, with room for more:
      - {config.slot_context: 4096, config.context: 4096, fit.context: 30000, request.depth: 3000, expect: quiet}
      - {request.depth: 4000, expect: firing, sets: {context: 8192}}
    Ollama at work on a prompt that it cut before the watch began:
      - {server.launcher: ollama, config.context: 4096, server.cut_prompt: 9000, server.busy: false, expect: quiet}
      - {server.busy: true, expect: firing, says: cut short, sets: {context: 8192}}
    essential - it needs no more than this:
      - &refused {event.context_overflow: a prompt was refused}
      - *fires
    gap - the server vanishes:
      - {server.state: idle}
      - {gone: server, for: 1m, expect: quiet}
      - {<<: *refused, expect: firing}
      - {gone: server, for: 5m, expect: firing, messages: 1}
    quiet - a depth that is only estimated:
      - {config.slot_context: 4096, request.depth: 4090, request.estimated: depth prompt_tokens, expect: quiet}
    quiet - a deep chat with room left:
      - {config.slot_context: 4096, request.depth: 3800, expect: quiet}

  context-oversized:
    a context for which --fit has moved experts:
      - {config.context: 131072, fit.kv: 12GiB, model.size: 17GiB, server.deepest_context: 6000, config.experts_on_cpu: true, fit.remedy: experts, expect: quiet}
      - {fit.remedy: context, fit.remedy_context: 32768, expect: firing, sets: {context: 32768, gpu_layers: all}}
    a cache for 131,072 tokens, of which 849 were used:
      - {<<: *crowded, server.deepest_context: 849, expect: firing, sets: {context: 8192}, others: {partial-offload: explained}}
      - {fit.remedy: context, fit.remedy_context: 12288, sets: {context: 12288, gpu_layers: all}}
    quiet - all layers had room with this very context:
      - {<<: *crowded, server.was_all_on_gpu: true, server.deepest_context: 849, expect: quiet}
    with no layer left on the GPU it is part of that message:
      - {<<: *crowded, server.gpu_layers: 0, server.gpu_found: true, expect: explained}
    quiet - unused, but everything fits:
      - {<<: *crowded, server.gpu_layers: 37, server.deepest_context: 849, expect: quiet}
    quiet - large, but used:
      - {<<: *crowded, server.deepest_context: 90000, expect: quiet}
    essential - it needs no more than this:
      - &oversized {server.out_of_memory: true, config.context: 131072, fit.kv: 18GiB, model.size: 8GiB}
      - *fires
    gap - in fit.kv:
      - {<<: *oversized, fit.kv: unknown, expect: quiet}
      - {<<: *oversized, expect: firing}
      - {<<: *oversized, fit.kv: unknown, for: 15m, expect: firing}
    quiet - no context would let the weights fit:
      - {<<: *oversized, model.size: 40GiB, server.deepest_context: 849, fit.context: 0, expect: quiet}
