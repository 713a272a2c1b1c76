# For etc/example.rec. Build 9222 with a small random-weight model and -b 4 -ub 4, on one CPU core.
warnings: [small-batch]
speed: slow
