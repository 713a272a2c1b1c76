# Copy this folder, and name the copy under `rule_paths`. Check it with `watchdogctl rules test FOLDER`.
rules:
  # A new rule.
  - id: replies-too-slow
    params: {floor: 15 tok/s}
    while: server.busy
    when: >
      count(request.decode_rate where request.generated_tokens >= 32, 3 requests) == 3
      and median(request.decode_rate where request.generated_tokens >= 32, 3 requests) < params.floor
    title: "{model.name} writes slower than I read"
    evidence: "The last reply came at {request.decode_rate}; the GPU is at {gpu.temperature}."
    fix: Start a new chat, or switch to the smaller model.

  # An override of a shipped rule gives only what it changes.
  - id: gpu-thermal-throttle
    severity: critical
    params: {slowed_to: 75%}
