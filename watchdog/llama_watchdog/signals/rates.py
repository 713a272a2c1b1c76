"""Which of a request's rates say something about speed. Over a few tokens, fixed costs swamp it."""

from llama_watchdog.signals.samples import Values

TOKENS_OF = {"prefill": "request.prompt_tokens", "decode": "request.generated_tokens"}

# The fewest tokens of each phase. A plot can bear more noise than a figure.
FOR_FIGURES = {"prefill": 256, "decode": 16}
FOR_PLOTS = {"prefill": 64, "decode": 16}


def measured_rate(request: Values, phase: str, fewest: dict[str, int] = FOR_FIGURES) -> float | None:
    """Without --metrics or a log there may be no count; then the rate was seen over a whole interval."""
    rate = request.get(f"request.{phase}_rate")
    return float(rate) if rate and float(request.get(TOKENS_OF[phase], fewest[phase])) >= fewest[phase] else None
