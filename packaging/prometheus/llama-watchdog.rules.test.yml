# promtool test rules llama-watchdog.rules.test.yml
rule_files:
  - llama-watchdog.rules.yml
evaluation_interval: 1m

tests:
  - name: only a warning or worse that is neither explained nor silenced is handed on, until it ends
    interval: 1m
    input_series:
      - series: up{job="llama-watchdog", instance="a"}
        values: 1x5
      - series: llama_watchdog_up{job="llama-watchdog", instance="a"}
        values: 1x5
      - series: &hot llama_watchdog_alert_firing{job="llama-watchdog", instance="a", rule="hot", subject="gpu:0", gpu="0", severity="warning", explained="false", silenced="false", title="It is hot"}
        values: 1 1 1 stale
      - series: llama_watchdog_alert_firing{job="llama-watchdog", instance="a", rule="symptom", severity="warning", explained="true", explained_by="hot", silenced="false"}
        values: 1x5
      - series: llama_watchdog_alert_firing{job="llama-watchdog", instance="a", rule="known", severity="critical", explained="false", silenced="true"}
        values: 1x5
      - series: llama_watchdog_alert_firing{job="llama-watchdog", instance="a", rule="hint", severity="info", explained="false", silenced="false"}
        values: 1x5
    alert_rule_test:
      - eval_time: 0m
        alertname: LlamaWatchdogAlert
        exp_alerts: &is_hot
          - exp_labels: {job: llama-watchdog, instance: a, rule: hot, subject: "gpu:0", gpu: "0", severity: warning}
            exp_annotations:
              summary: It is hot
              description: "On a, `watchdogctl status` has the evidence and the fix. More: `watchdogctl explain hot`"
      - {eval_time: 3m, alertname: LlamaWatchdogAlert}
      - {eval_time: 5m, alertname: LlamaWatchdogDown}
      - {eval_time: 5m, alertname: LlamaWatchdogUnreachable}

  - name: a dead daemon is reported, and its alert stands until it is back
    interval: 1m
    input_series:
      - series: up{job="llama-watchdog", instance="a"}
        values: 1x20
      - series: llama_watchdog_up{job="llama-watchdog", instance="a"}
        values: 1 0x18 1
      - series: *hot
        values: 1 stale
    alert_rule_test:
      - {eval_time: 2m, alertname: LlamaWatchdogDown}
      - eval_time: 3m
        alertname: LlamaWatchdogDown
        exp_alerts:
          - exp_labels: {job: llama-watchdog, instance: a, severity: critical}
            exp_annotations:
              summary: llama-watchdog is stopped or stuck on a
              description: Nothing watches its servers. `watchdogctl status` there says more.
      - {eval_time: 19m, alertname: LlamaWatchdogAlert, exp_alerts: *is_hot}
      - {eval_time: 20m, alertname: LlamaWatchdogAlert}
      - {eval_time: 20m, alertname: LlamaWatchdogDown}

  - name: an unreachable machine is reported, and its alert stands until it is no longer a target
    interval: 1m
    input_series:
      - series: up{job="llama-watchdog", instance="a"}
        values: 1 0x8 stale
      - series: up{job="another", instance="b"}
        values: 0x10
      - series: llama_watchdog_up{job="llama-watchdog", instance="a"}
        values: 1 stale
      - series: *hot
        values: 1 stale
    alert_rule_test:
      - {eval_time: 2m, alertname: LlamaWatchdogUnreachable}
      - eval_time: 3m
        alertname: LlamaWatchdogUnreachable
        exp_alerts:
          - exp_labels: {job: llama-watchdog, instance: a, severity: critical}
            exp_annotations:
              summary: a cannot be scraped
              description: The machine or `watchdogctl web` is down, or refuses the request. Prometheus's Targets page says which.
      - {eval_time: 9m, alertname: LlamaWatchdogAlert, exp_alerts: *is_hot}
      - {eval_time: 10m, alertname: LlamaWatchdogAlert}
