given:
  - &over {probe.budget: 60s}
  - &over_alone {probe.was_busy: false}
  - &fires {expect: firing, never_says: unknown}

tests:
  probe-slow-decode:
    well under the usual speed:
      - {request.step: short, request.decode_rate: 20, request.decode_baseline: 40, requests: 3, expect: quiet}
      - {<<: *over, expect: firing, says: [20 tok/s, 40 tok/s, baseline reset]}
    quiet - two slow replies are too few:
      - {<<: *over, request.step: short, request.decode_rate: 20, request.decode_baseline: 40, requests: 2, expect: quiet}
    quiet - replies that shared the server:
      - {<<: *over, request.step: short, request.decode_rate: 2, request.alone: false, expect: quiet}
    essential - it needs no more than this:
      - &crawling {<<: *over, request.step: short, request.decode_rate: 2}
      - *fires
    gap - in request.decode_rate:
      - {<<: *crawling, request.decode_rate: unknown, expect: quiet}
      - {<<: *crawling, expect: firing}
      - {<<: *crawling, request.decode_rate: unknown, expect: firing}

  probe-slow-prefill:
    barely faster than the reply:
      - &barely {<<: *over, request.step: long, request.prefill_rate: 60, request.decode_rate: 40, request.prefill_time: 30s}
      - {expect: firing, says: many times faster}
    quiet - too short a wait to matter:
      - {<<: *barely, request.prefill_time: 1s, expect: quiet}
    essential - it needs no more than this:
      - &halved {<<: *over, request.step: long, request.prefill_rate: 400, request.prefill_baseline: 1000}
      - *fires
    gap - in request.prefill_rate:
      - {<<: *halved, request.prefill_rate: unknown, expect: quiet}
      - {<<: *halved, expect: firing}
      - {<<: *halved, request.prefill_rate: unknown, expect: firing}

  probe-slows-under-load:
    quiet - within the scatter of healthy runs:
      - &cold {request.step: short, request.decode_rate: 40, requests: 3}
      - {<<: *over, request.step: sustained, request.decode_rate: 27, requests: 5, expect: quiet}
    essential - it needs no more than this:
      - *cold
      - &late {<<: *over, request.step: sustained, request.decode_rate: 20, requests: 3}
      - *fires
    gap - in request.decode_rate:
      - *cold
      - {<<: *late, request.decode_rate: unknown, expect: quiet}
      - {<<: *late, expect: firing}
      - {<<: *late, request.decode_rate: unknown, expect: firing}

  probe-slows-with-depth:
    quiet - a short chat is as slow afterwards:
      - *cold
      - &deep {request.step: depth, request.decode_rate: 15, requests: 2}
      - {<<: *over, request.step: recheck, request.decode_rate: 15, expect: quiet}
    essential - it needs no more than this:
      - *cold
      - {<<: [*deep, *over]}
      - *fires
    gap - in request.decode_rate:
      - *cold
      - {<<: [*deep, *over], request.decode_rate: unknown, expect: quiet}
      - {<<: *deep, expect: firing}
      - {<<: *deep, request.decode_rate: unknown, expect: firing}

  probe-cache-not-reused:
    quiet - a growing chat is reused:
      - &long {request.step: long, request.prompt_tokens: 2048}
      - &read_again {request.step: repeat, request.prompt_tokens: 2048, request.cached_tokens: 0}
      - {<<: *over_alone, request.step: depth, request.cached_tokens: 2048, expect: quiet}
    essential - it needs no more than this:
      - *long
      - {<<: [*read_again, *over_alone]}
      - *fires
    gap - in request.cached_tokens:
      - *long
      - {<<: [*read_again, *over_alone], request.cached_tokens: unknown, expect: quiet}
      - {<<: *read_again, expect: firing}
      - {<<: *read_again, request.cached_tokens: unknown, expect: firing}

  probe-overhead:
    essential - it needs no more than this:
      - &delayed
        {<<: *over_alone, request.step: short, request.overhead: 0.5s, request.prefill_time: 0.1s, request.decode_time: 1s, requests: 2}
      - *fires
    quiet - on a busy server it is the wait for a slot:
      - {<<: *delayed, probe.was_busy: true, expect: quiet}
    gap - in request.overhead:
      - {<<: *delayed, request.overhead: unknown, expect: quiet}
      - {<<: *delayed, expect: firing}
      - {<<: *delayed, request.overhead: unknown, expect: firing}

  probe-no-answer:
    quiet - one short request had ended:
      - {<<: *over_alone, request.step: short, probe.cancelled: short, expect: quiet}
    essential - it needs no more than this:
      - &cancelled {<<: *over_alone, probe.cancelled: warm-up}
      - *fires
    gap - in probe.cancelled:
      - {<<: *cancelled, probe.cancelled: unknown, expect: quiet}
      - {<<: *cancelled, expect: firing}
      - {<<: *cancelled, probe.cancelled: unknown, expect: firing}
