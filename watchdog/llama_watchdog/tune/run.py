"""One tuning from start to end."""

import time
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean

from llama_watchdog.collect.server.model_file import read_model
from llama_watchdog.config.settings import Server, Settings
from llama_watchdog.derive.demand import amount
from llama_watchdog.engine.rules.rule import Rule
from llama_watchdog.gguf.header import DamagedModelError
from llama_watchdog.gguf.sizing import ModelShape
from llama_watchdog.model.labels import label_of
from llama_watchdog.model.observation import Observation
from llama_watchdog.model.subjects import HOST
from llama_watchdog.model.tuning import Changes, Command, Offer, Rates, Tuning, Verdict, Workload
from llama_watchdog.model.units import MIB
from llama_watchdog.model.wording import printable, shortened
from llama_watchdog.runtimes.llama_server import flags
from llama_watchdog.runtimes.llama_server.masking import masked
from llama_watchdog.runtimes.registry import runtime_named
from llama_watchdog.tune.bench import Bench
from llama_watchdog.tune.knobs import Ground
from llama_watchdog.tune.program import Program, TuneError
from llama_watchdog.tune.search import USUAL_PAIRS, Search, exceeds_noise, typical
from llama_watchdog.tune.watcher import Watcher, others_in, refuse_work_beside

REQUEST_SHARE = 0.007  # of the budget, which leaves time for some 30 trials
_CLOSING_SECONDS = 1.5
_NO_MODEL = 256 * MIB  # a server that holds less VRAM has no model there


@dataclass(frozen=True)
class Job:
    command: Command
    work: Workload
    began: float  # monotonic
    budget: float
    machine: Observation  # as it was before any trial


def tune(
    job: Job, settings: Settings, servers: list[Server], rules: Sequence[Rule], on_step: Callable[[str], None]
) -> Tuning:
    """Raises TuneError if it has measured nothing."""
    refuse_work_beside(job.machine, has_caught_up=False)
    program = Program(job.command)
    shape = _shape(program)
    _refuse_held_memory(job.machine, program, shape)
    has_vision = "repository" in program.options or bool({"-mm", "--mmproj"} & set(program.launch.argv))
    ground = Ground(program.options, shape, program.devices, runtime_named(program.launch.launcher).lacks, has_vision)
    ground.best = job.machine.values[HOST]
    with closing(Watcher(settings, servers, program.server, rules)) as watcher:
        bench = Bench(program, watcher, job.work, prose_of(rules), job.budget * REQUEST_SHARE)
        search = Search(bench, ground, job.work, job.began + job.budget - _CLOSING_SECONDS, program.flags_of, on_step)
        stopped = _run(search)
    if not search.best_runs:
        failures = [f"With {each.flags or 'your settings'}, {each.error}" for each in search.trials]
        raise TuneError("\n".join(["Nothing was measured.", *filter(None, [stopped]), *failures]))
    return _result(job, program, search, stopped, [*_notes(search, bench, ground, job.work), *_unknown(program)])


def prose_of(rules: Sequence[Rule]) -> str:
    """The longest English text that is at hand."""
    return " ".join([__doc__, *(rule.spec.description for rule in rules)])


def _shape(program: Program) -> ModelShape | None:
    options = program.options
    if flags.config_signals(options, complete=False).get("config.pooling"):
        raise TuneError("tune times replies, and a server for embeddings or reranking writes none.")
    if "repository" in options:
        return None
    if "model" not in options:
        raise TuneError("The command names no model. Give one with -m or -hf; a router's models are tuned one by one.")
    try:
        return read_model(Path(program.folder or "", options["model"]))
    except (DamagedModelError, OSError) as error:
        raise TuneError(f"{options['model']}: {getattr(error, 'strerror', None) or error}") from None


def _refuse_held_memory(machine: Observation, program: Program, shape: ModelShape | None) -> None:
    available = machine.values[HOST].get("host.memory_available")
    lacks_ram = bool(shape and available and not program.devices and float(available) < shape.size)
    for subject, values in others_in(machine).items():
        has_model = "server.pid" in values and "model.name" in values and values.get("server.state") != "sleeping"
        # Where the driver does not tell, a server that may use the GPUs is taken to.
        layers = values.get("server.gpu_layers", values.get("config.gpu_layers", 1))
        holds_vram = amount(values, "server.vram") >= _NO_MODEL if "server.vram" in values else bool(layers)
        if has_model and (lacks_ram or (program.devices and holds_vram)):
            what = "RAM" if lacks_ram else "VRAM"
            raise TuneError(f"{label_of(subject, values)} holds {what} that the trials need. Stop it, and tune again.")


def _run(search: Search) -> str | None:
    """Returns why it stopped early."""
    try:
        with suppress(TimeoutError):
            search.run()
    except KeyboardInterrupt:
        return "It was interrupted."
    except TuneError as error:
        return str(error)
    return None if search.is_through else "The budget ran out before all was tried."


def outcome_of(search: Search, work: Workload) -> tuple[Verdict, Changes, Rates | None, Rates, float | None]:
    """With the settings to take, the speeds before and after, and the gain."""
    after = typical(search.best_runs)
    if search.best and not search.originals:  # the owner's settings do not start
        return "faster", search.best, None, after, None
    before = typical(search.originals) if search.best else after
    if search.pairs:
        before, after = (typical(list(side)) for side in zip(*search.pairs, strict=True))
    if exceeds_noise(search.speedups):
        return "faster", search.best, before, after, geometric_mean(search.speedups)
    if len(search.pairs) < USUAL_PAIRS and work.seconds(after) < work.seconds(before):
        return "unconfirmed", search.best, before, after, None
    # The owner's settings are as good as any only if they have met the others.
    has_met = not search.unmeasured and (search.is_through or any(each.settings for each in search.trials))
    return "same" if has_met else "unconfirmed", {}, before, before, None


def _result(job: Job, program: Program, search: Search, stopped: str | None, notes: list[str]) -> Tuning:
    verdict, changes, before, after, speedup = outcome_of(search, job.work)
    offer = None
    if search.offer:
        offer = Offer(*_in_owners_terms(program, search.offer[0]), program.flags_of(search.offer[0]), search.offer[1])
    command, where = _in_owners_terms(program, changes)
    return Tuning(
        time=time.time(),
        model=job.command.model or flags.model_name(program.options) or "the model",
        verdict=verdict,
        settings=changes,
        flags=program.flags_of(changes),
        command=command,
        is_for_a_unit=program.launch.home is not None,
        where=where,
        before=before,
        after=after,
        speedup=speedup,
        workload=job.work,
        trials=search.trials,
        offer=offer,
        stopped=stopped,
        notes=notes,
        elapsed=time.monotonic() - job.began,
    )


def _in_owners_terms(program: Program, changes: Changes) -> tuple[list[str] | None, str | None]:
    launch = program.launch
    runtime = runtime_named(launch.launcher)
    command = runtime.fixed_command(launch, changes)
    where = runtime.where_it_goes(launch, changes) if changes else None
    return command and list(masked([*program.before, *command])), where


def _unknown(program: Program) -> list[str]:
    names = printable(shortened(", ".join(program.unknown), 200))
    return [f"Trials ran without {names}, which tune does not know. Your own speed may differ."] if names else []


def _notes(search: Search, bench: Bench, ground: Ground, work: Workload) -> list[str]:
    assert search.size
    size, notes = search.size, []
    clients = f", {bench.clients} at once" * (bench.clients > 1)
    notes.append(f"Trials read {size.prompt:,} tokens and wrote {size.reply}, at a depth of {sum(size):,}{clients}.")
    if sum(size) < work.depth / 2:
        notes[-1] += f" That work runs at {work.depth:,.0f}; a larger --budget comes nearer, if the context allows."
    if work.is_parallel and bench.clients == 1:
        notes.append("It has one slot, so requests ran one at a time. More slots (-np) would divide the context.")
    if ground.first.get("config.draft_model"):
        notes.append("Drafting was timed on English prose. On your own text it may pay more, or less.")
    return notes
