"""A period in figures: requests, speeds, where the time went, what it was lost to, and energy."""

import sqlite3
from collections import Counter
from dataclasses import dataclass, replace

from llama_watchdog.model.account import PART_KEYS, PART_NAMES, TOLD_PARTS, Account
from llama_watchdog.model.marks import ABOUT, COUNT, Cost, Marks, merged
from llama_watchdog.model.units import SECONDS, TOKEN_RATE, format_value
from llama_watchdog.model.wording import about, plural, printable
from llama_watchdog.pipeline.wording import cost_words, offer_of_run
from llama_watchdog.store.alerts import load_claims
from llama_watchdog.store.charges import load_costs_by_rule
from llama_watchdog.store.energy import load_energy
from llama_watchdog.store.labels import load_last
from llama_watchdog.store.sums import Work, load_account, load_clients, load_unlogged, load_work

_PER_TOKEN = "energy_per_thousand_tokens"
_COSTLIEST, _MOST_CLIENTS = 3, 5
_KWH = 3.6e6  # joules


@dataclass(frozen=True)
class ModelWork(Marks):
    model: str
    requests: int
    prompt_tokens: int | None
    generated_tokens: int | None
    prefill_rate: float | None
    decode_rate: float | None


@dataclass(frozen=True)
class Cause(Cost):
    rule: str
    alerts: int
    client: str | None = None

    @property
    def name(self) -> str:
        return f"{self.rule} for {self.client}" if self.client else self.rule


@dataclass(frozen=True)
class ClientWork(Marks):
    client: str
    requests: int
    duration: float
    repeated: float | None  # the seconds of that in which text was read again


@dataclass(frozen=True)
class Digest(Marks):
    models: list[ModelWork]
    clients: list[ClientWork]  # the one that waited longest first
    causes: list[Cause]  # the costliest first
    account: Account
    notes: list[str]
    energy: float | None = None  # in joules, as are the next two
    idle_energy: float | None = None
    energy_per_thousand_tokens: float | None = None  # that were generated; None unless all were counted
    energy_price: float | None = None


def build_digest(connection: sqlite3.Connection, since: float, until: float, price_per_kwh: float | None) -> Digest:
    models = list(map(_work, load_work(connection, since, until)))
    account, marks = load_account(connection, since, until)
    notes = offer_of_run(
        load_last(connection, each, "server.launcher") for each in load_unlogged(connection, since, until)
    )
    clients = [_client(*row) for row in load_clients(connection, since, until)]
    digest = Digest(models, clients, costly_causes(connection, since, until), account, notes, **vars(marks))
    if not (gpus := load_energy(connection, since, until).values()):
        return digest
    energy, idle = map(sum, zip(*gpus, strict=True))
    price = None if price_per_kwh is None else energy / _KWH * price_per_kwh
    return _with_energy_per_token(replace(digest, energy=energy, idle_energy=idle, energy_price=price), energy - idle)


def _with_energy_per_token(digest: Digest, joules: float) -> Digest:
    tokens, marks = sum(work.generated_tokens or 0 for work in digest.models), merged(digest.models)
    if not tokens or "generated_tokens" in marks.at_least:
        return digest
    estimated = digest.estimated + [_PER_TOKEN] * ("generated_tokens" in marks.estimated)
    return replace(digest, energy_per_thousand_tokens=1000 * joules / tokens, estimated=estimated)


def costly_causes(connection: sqlite3.Connection, since: float, until: float) -> list[Cause]:
    lost = load_costs_by_rule(connection, since, until)
    claims = (claim for claim in load_claims(connection, since) if claim.since < until)
    keys = (((each.finding.rule, each.finding.client or ""), each.causes) for each in claims)
    counts = Counter(key for key, its_causes in keys if not its_causes or lost.get(key, Cost()).time_lost)
    causes = [Cause(key[0], count, key[1] or None, **vars(lost.get(key, Cost()))) for key, count in counts.items()]
    return sorted(causes, key=lambda cause: -(cause.time_lost or 0))


def _work(work: Work) -> ModelWork:
    marks = work.marks.of((COUNT, "prompt_tokens", "generated_tokens"), ("prefill_rate", "decode_rate"))
    read, written = (None if each is None else round(each) for each in (work.prompt_tokens, work.generated_tokens))
    rates = work.prefill_rate, work.decode_rate
    return ModelWork(work.model or "an unnamed model", work.requests, read, written, *rates, **vars(marks))


def _client(client: str, requests: int, duration: float, repeated: float | None, marks: Marks) -> ClientWork:
    own = marks.of((COUNT, "duration", PART_KEYS["repeated"]))
    estimated, at_least = ([key.removeprefix("account.") for key in keys] for keys in (own.estimated, own.at_least))
    return ClientWork(client, requests, duration, repeated, estimated=estimated, at_least=at_least)


def _client_line(work: ClientWork) -> str:
    count, took = work.mark(COUNT) + plural(work.requests, "request"), format_value(work.duration, SECONDS)
    again = f", {work.mark('repeated')}{format_value(work.repeated or 0, SECONDS)} of it {PART_NAMES['repeated']}"
    return f"From {work.client}: {count} in {work.mark('duration')}{took}{again * ((work.repeated or 0) >= 1)}."


def _work_line(work: ModelWork) -> str:
    speeds = {"prefill": work.prefill_rate, "decode": work.decode_rate}
    rates = [
        f"{key} {work.mark(f'{key}_rate')}{format_value(rate, TOKEN_RATE)}" for key, rate in speeds.items() if rate
    ]
    counts = [work.mark(COUNT) + plural(work.requests, "request")]
    if work.generated_tokens:
        counts.append(f"{work.mark('generated_tokens')}{plural(work.generated_tokens, 'token')} generated")
    return f"{printable(work.model)}: {', '.join(counts)}{'; typically ' if rates else ''}{', '.join(rates)}."


def _account_line(digest: Digest) -> str:
    """The shares are of the time that was seen, so they are no lower bounds."""
    account, names = digest.account, dict(PART_NAMES)
    names["other"] += " or unknown" * any(PART_KEYS[part] in digest.at_least for part in TOLD_PARTS)
    shares = {part: seconds / account.total for part, seconds in account._asdict().items() if seconds}
    parts = [
        f"{ABOUT * (PART_KEYS[part] in digest.estimated)}{share:.0%} {names[part]}"
        for part, share in sorted(shares.items(), key=lambda item: -item[1])
        if share >= 0.005
    ]
    return f"Requests took {digest.mark('duration')}{format_value(account.total, SECONDS)}: {', '.join(parts)}."


def _energy_line(digest: Digest) -> str:
    def watt_hours(joules: float | None) -> str:
        return f"{about((joules or 0) / _KWH)} kWh" if (joules or 0) >= _KWH else f"{about((joules or 0) / 3600)} Wh"

    price = "" if digest.energy_price is None else f", which costs {digest.energy_price:,.2f}"
    each = digest.energy_per_thousand_tokens
    per_token = f", and at work {digest.mark(_PER_TOKEN)}{watt_hours(each)} for each thousand tokens" if each else ""
    return f"The GPUs drew {watt_hours(digest.energy)}{price}: {watt_hours(digest.idle_energy)} while idle{per_token}."


def digest_lines(digest: Digest) -> list[str]:
    lines = list(map(_work_line, digest.models))
    lines += map(_client_line, digest.clients[:_MOST_CLIENTS])
    lines += [_account_line(digest)] if digest.account.total else []
    for cause in digest.causes[:_COSTLIEST]:
        cost = "its cost was not measured" if cause.time_lost is None else f"it cost {cost_words(cause)}"
        lines.append(f"{cause.name}: {plural(cause.alerts, 'alert')}; {cost}.")
    if others := digest.causes[_COSTLIEST:]:
        lines.append(f"Also: {', '.join(cause.name for cause in others)}.")
    lines += [] if digest.causes or not lines else ["There were no alerts."]
    return lines + ([_energy_line(digest)] if lines and digest.energy else []) + digest.notes
