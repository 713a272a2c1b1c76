given:
  - &deep {server.busy: true, server.fresh_decode_depth: 300, server.deep_decode_depth: 40000}
  - &crowded {server.gpu_layers: 19, model.layers: 37, model.size: 8GiB, config.context: 131072, fit.kv: 18GiB}

tests:
  context-growth:
    a third of the speed is gone, and a new chat brings it back:
      - {<<: *deep, server.fresh_decode_rate: 45, server.deep_decode_rate: 30, expect: firing, says: [30 tok/s, 45 tok/s]}
      - {server.deep_decode_depth: 300, server.deep_decode_rate: 45, for: 2m, expect: resolved}
    a prompt that slows down as it is read:
      - {server.busy: true, server.fresh_prefill_depth: 4096, server.fresh_prefill_rate: 1000}
      - {server.deep_prefill_depth: 57000, server.deep_prefill_rate: 102, expect: firing, says: 102 tok/s}
    deep but still quick:
      - {<<: *deep, server.fresh_decode_rate: 150, server.deep_decode_rate: 100, expect: quiet}
    slow at a depth that cannot be the cause:
      - {<<: *deep, server.deep_decode_depth: 900, server.fresh_decode_rate: 45, server.deep_decode_rate: 10, expect: quiet}
    the ups and downs of speculation:
      - {<<: *deep, config.speculative: true, server.fresh_decode_rate: 45, server.deep_decode_rate: 30, expect: quiet}

  context-full:
    a refusal:
      - {event.context_overflow: a prompt was refused, config.context: 8192, config.slots: 4, config.slot_context: 2048}
      - {expect: firing, says: [a prompt was refused, split among 4 slots]}
    nearly full, with room for more:
      - {config.slot_context: 4096, config.context: 4096, fit.context: 30000, request.depth: 3000, expect: quiet}
      - {request.depth: 4000, expect: firing, sets: {context: 8192}}

  context-oversized:
    a cache for 131,072 tokens, of which 849 were used:
      - {<<: *crowded, server.deepest_context: 849, expect: explained, sets: {context: 8192}}
    it speaks by itself when no layer is left on the GPU:
      - {<<: *crowded, server.gpu_layers: 0, server.gpu_found: true, expect: firing}
    unused, but everything fits:
      - {<<: *crowded, server.gpu_layers: 37, server.deepest_context: 849, expect: quiet}
    large, but used:
      - {<<: *crowded, server.deepest_context: 90000, expect: quiet}
