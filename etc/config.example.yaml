## llama-watchdog's configuration. Every key is optional; remove the single # before those that you want.
## Save it as ~/.config/llama-watchdog/config.yaml or /etc/llama-watchdog/config.yaml.
## Relative paths start from this file's folder. Check it with `watchdogctl config check`.

## How often to sample while a server works. When all is idle, only the cheapest reads keep up.
# interval: 2s

## Where the database lives. The default follows XDG and systemd's StateDirectory.
# state_dir: ~/.local/state/llama-watchdog

## Find llama-server processes by itself.
# discover: true

## Servers that should be running. One that stays unreachable is an alert.
# servers:
##     What messages call it. The default is its host and port.
#   - name: main
##     Where it listens.
#     url: http://127.0.0.1:8080
##     Its log: a file, journal:UNIT or docker:NAME.
#     log: /var/log/llama-server.log
##     Its API key. That of a local process is found by itself.
#     api_key: my-key
##     A file whose first line is the key, in place of api_key.
#     api_key_file: llama.key
##     Read /slots and /metrics at every interval although the server's process cannot be seen. This keeps a server
##     with --sleep-idle-seconds awake.
#     poll_slots: true

## Your own rule files or folders, read after the shipped rules.
# rule_paths: [rules]

## Where alerts go, beside the log. The default is the desktop, if there is one.
# notify:
##     `desktop`, or any apprise URL. ${NAME} in it is taken from the environment.
#   - url: json://127.0.0.1:9000/hook
##     A file whose first line is the URL, in place of url.
#     url_file: discord.url
##     The least that it is sent: info, warning or critical.
#     min_severity: critical

## In local time. All but critical alerts wait until they are over.
# quiet_hours: 22:00-07:00

## How often a standing alert is sent again, or `never`.
# remind_every: 7d

## A summary at 09:00: daily, or weekly on Mondays. The default is none.
# digest: weekly

## What a kWh costs, in any currency. The digest then prices the GPUs' energy.
# price_per_kwh: 0.3

## Above this, the oldest history is deleted early.
# max_history_size: 256MiB

## Fetched once a minute while the daemon is well, for a dead man's switch.
# heartbeat_url: https://monitor.example.com/ping/llama

## The peak memory bandwidth of cards by their names, and of the RAM as `cpu`.
# bandwidths: {RTX 4070: 480GB/s, cpu: 90GB/s}

## For containers that mount the host's /sys elsewhere.
# sysfs_root: /sys
