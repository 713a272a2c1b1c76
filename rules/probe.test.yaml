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
    threshold - slowed_to is 60% of the usual speed:
      - {<<: *crawling, request.decode_rate: 25, request.decode_baseline: 40, requests: 3, expect: quiet}
      - {<<: *crawling, request.decode_rate: 23, request.decode_baseline: 40, requests: 10, expect: firing}
    threshold - reading_speed is 5 tok/s:
      - {<<: *crawling, request.decode_rate: 5.2, expect: quiet}
      - {<<: *crawling, request.decode_rate: 4.8, requests: 10, expect: firing}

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
    threshold - slowed_to is 50% of the usual 1,000 tok/s:
      - {<<: *halved, request.prefill_rate: 520, expect: quiet}
      - {<<: *halved, request.prefill_rate: 480, expect: firing}
    threshold - barely_faster is twice the reply's 40 tok/s, and noticeable is 2 s:
      - {<<: *barely, request.prefill_rate: 82, expect: quiet}
      - {<<: *barely, request.prefill_time: 1.9s, expect: quiet}
      - {<<: *barely, request.prefill_rate: 78, request.prefill_time: 2.1s, expect: firing}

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
    threshold - slowed_to is 60% of the first replies' 40 tok/s:
      - *cold
      - {<<: *late, request.decode_rate: 25, expect: quiet}
      - {<<: *late, request.decode_rate: 23, expect: firing}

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
    threshold - slowed_to is 50% of a short chat's 40 tok/s:
      - *cold
      - {<<: [*deep, *over], request.decode_rate: 21, expect: quiet}
      - {<<: *deep, request.decode_rate: 19, expect: firing}
    threshold - one_before is 75% of a short chat's 40 tok/s:
      - {<<: [*cold, *over]}
      - {request.step: depth, request.decode_rate: 31}
      - {request.step: depth, request.decode_rate: 15, expect: quiet}
      - {request.step: depth, request.decode_rate: 29}
      - {request.step: depth, request.decode_rate: 15, expect: firing}
    threshold - quick is 60 tok/s:
      - {<<: *cold, request.decode_rate: 150}
      - {<<: [*deep, *over], request.decode_rate: 62, expect: quiet}
      - {<<: *deep, request.decode_rate: 58, expect: firing}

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
    threshold - reused is 50% of 2,048 tokens:
      - *long
      - {<<: [*read_again, *over_alone], request.prompt_tokens: 1058, request.cached_tokens: 990, expect: firing}
      - {request.step: depth, request.prompt_tokens: 3036, request.cached_tokens: 1060, expect: resolved}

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
    threshold - noticeable is 0.25 s:
      - {<<: *delayed, request.decode_time: 0.5s, request.overhead: 0.24s, expect: quiet}
      - {<<: *delayed, request.decode_time: 0.5s, request.overhead: 0.26s, requests: 3, expect: firing}
    threshold - of_the_work is 25% of 2 s:
      - {<<: *delayed, request.decode_time: 1.9s, request.overhead: 0.48s, expect: quiet}
      - {<<: *delayed, request.decode_time: 1.9s, request.overhead: 0.52s, requests: 3, expect: firing}
    threshold - streamed is 10% of the second that a reply takes to write:
      - {<<: *delayed, request.overhead: 0.01s, request.duration: 1.11s, request.first_token_time: 1.005s, expect: quiet}
      - {<<: *delayed, request.overhead: 0.01s, request.duration: 1.11s, request.first_token_time: 1.015s, requests: 10, expect: firing}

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
