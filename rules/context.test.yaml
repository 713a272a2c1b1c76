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
    threshold - slowed_to is 72% of a fresh chat's speed:
      - {<<: *deep, server.fresh_decode_rate: 45, server.deep_decode_rate: 33, expect: quiet}
      - {server.deep_decode_rate: 32, expect: firing}
    threshold - recovered is 85% of a fresh chat's speed, at the greatest depth:
      - {<<: *deep, server.fresh_decode_rate: 45, server.deep_decode_rate: 30, server.deepest_decode_rate: 39, expect: quiet}
      - {server.deepest_decode_rate: 37.5, expect: firing}
    threshold - halved is 50%, which counts though it is still quick:
      - {<<: *deep, server.fresh_decode_rate: 150, server.deep_decode_rate: 77, expect: quiet}
      - {server.deep_decode_rate: 73, expect: firing}
    threshold - quick is 60 tok/s:
      - {<<: *deep, server.fresh_decode_rate: 100, server.deep_decode_rate: 61, expect: quiet}
      - {server.deep_decode_rate: 59, expect: firing}
    threshold - quick_prefill is 1,000 tok/s:
      - {server.busy: true, server.fresh_prefill_depth: 4096, server.fresh_prefill_rate: 2500}
      - {server.deep_prefill_depth: 57000, server.deep_prefill_rate: 1030, expect: quiet}
      - {server.deep_prefill_rate: 970, expect: firing}
    threshold - deeper_by is 1,500 tokens beyond a fresh chat's 300:
      - {<<: *deep, server.fresh_decode_rate: 45, server.deep_decode_rate: 30, server.deep_decode_depth: 1750, expect: quiet}
      - {server.deep_decode_depth: 1850, expect: firing}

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
    threshold - nearly is 95% of a slot's context:
      - {config.slot_context: 4096, request.depth: 3850, expect: quiet}
      - {request.depth: 3930, expect: firing}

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
    threshold - large is 16,384 tokens:
      - {<<: *oversized, model.size: 2GiB, fit.kv: 2.2GiB, config.context: 16000, expect: quiet}
      - {config.context: 16384, expect: firing}
    threshold - used is 25% of 131,072 tokens:
      - {<<: *oversized, server.deepest_context: 33500, expect: quiet}
      - {server.deepest_context: 32000, expect: firing}
    threshold - of_the_weights is 25% of 8 GiB:
      - {<<: *oversized, server.deepest_context: 849, fit.kv: 1.9GiB, expect: quiet}
      - {fit.kv: 2.1GiB, expect: firing}
    threshold - enough is 8,192 tokens, of which half must fit:
      - {<<: *oversized, server.deepest_context: 849, fit.kv: 4GiB, fit.context: 3840, expect: quiet}
      - {fit.context: 4096, expect: firing, sets: {context: 8192}}
