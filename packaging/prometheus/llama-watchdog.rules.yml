# The daemon judges. These rules hand its verdicts on, and say when there are none to be had.
groups:
  - name: llama-watchdog
    rules:
      # A machine that falls silent keeps the alerts that it had: Alertmanager would otherwise call them resolved.
      - record: subject:llama_watchdog_alert:standing
        expr: |
          llama_watchdog_alert_firing{severity!="info", explained="false", silenced="false"}
          or (
            subject:llama_watchdog_alert:standing
            and on (job, instance) up
            unless on (job, instance) llama_watchdog_up == 1
          )

      # No `for`: the daemon has waited already.
      - alert: LlamaWatchdogAlert
        expr: subject:llama_watchdog_alert:standing
        labels:
          # An empty label is dropped. These are no part of what tells one alert from another.
          title: ""
          explained: ""
          silenced: ""
        annotations:
          summary: "{{ $labels.title }}"
          description: >-
            On {{ $labels.instance }}, `watchdogctl status` has the evidence and the fix.
            More: `watchdogctl explain {{ $labels.rule }}`

      - alert: LlamaWatchdogDown
        expr: llama_watchdog_up == 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: llama-watchdog is stopped or stuck on {{ $labels.instance }}
          description: Nothing watches its servers. `watchdogctl status` there says more.

      - alert: LlamaWatchdogUnreachable
        expr: up{job="llama-watchdog"} == 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} cannot be scraped"
          description: The machine or `watchdogctl web` is down, or refuses the request. Prometheus's Targets page says which.
