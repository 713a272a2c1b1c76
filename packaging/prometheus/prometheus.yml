# A whole configuration for Prometheus, or the parts to add to yours. Paths are relative to this file.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - llama-watchdog.rules.yml

alerting:
  alertmanagers:
    - static_configs:
        - targets: ["127.0.0.1:9093"]

scrape_configs:
  # The rules and the dashboard know the job by this name.
  - job_name: llama-watchdog
    authorization:
      credentials_file: llama-watchdog.token
    static_configs:
      # `watchdogctl web` on each machine. Not llama-server's own port: scraping that wakes its model.
      - targets: ["127.0.0.1:9757"]
