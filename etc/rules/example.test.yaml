tests:
  replies-too-slow:
    three slow replies fire it, and quick ones resolve it:
      - {server.busy: true, model.name: qwen, request.generated_tokens: 200, request.decode_rate: 9, requests: 2}
      - {expect: quiet}
      - {request.generated_tokens: 200, request.decode_rate: 9, expect: firing, says: qwen writes slower}
      - {request.generated_tokens: 200, request.decode_rate: 40, requests: 2, expect: resolved, messages: 2}
    tiny replies do not count:
      - {server.busy: true, request.generated_tokens: 3, request.decode_rate: 2, requests: 10, expect: quiet}
