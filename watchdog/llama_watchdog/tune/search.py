"""Goes through the knobs, keeps what is faster, and at the end holds the winner against the owner's settings."""

import math
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from statistics import fmean, median, stdev

from llama_watchdog.model.tuning import Changes, Rates, Trial, Workload
from llama_watchdog.tune.bench import Bench, GivenUpError, Run
from llama_watchdog.tune.knobs import KNOBS, Ground, advised, rescue, smaller_cache
from llama_watchdog.tune.program import TrialError, TuneError
from llama_watchdog.tune.workload import Size

_LEAST_GAIN = 1.03
_CLEAR_GAIN = 1.15  # a smaller one is measured again, on both sides, before it is believed
_FAR_SLOWER, _MUCH_DEEPER = 3.0, 1.3
_MOST_FAILED_STARTS = 4
_FEWEST_PAIRS, USUAL_PAIRS = 2, 3
_STUDENT = {2: 12.71, 3: 4.30, 4: 3.18, 5: 2.78, 6: 2.57}  # by the number of pairs; chance passes one time in 40
_FINAL_SHARE = 0.5  # of the budget, at most


def exceeds_noise(speedups: list[float]) -> bool:
    logs = list(map(math.log, speedups))
    if len(logs) < _FEWEST_PAIRS:
        return False
    return fmean(logs) > max(math.log(_LEAST_GAIN), _STUDENT[len(logs)] * stdev(logs) / math.sqrt(len(logs)))


def typical(runs: list[Run]) -> Rates:
    return Rates(*map(median, zip(*(run.rates for run in runs), strict=True)))


class Search:
    """Whenever it is stopped, its attributes hold what is known so far."""

    def __init__(
        self,
        bench: Bench,
        ground: Ground,
        work: Workload,
        deadline: float,
        flags_of: Callable[[Changes], str],
        on_step: Callable[[str], None],
    ) -> None:
        self.trials: list[Trial] = []
        self.best: Changes = {}
        self.originals: list[Run] = []
        self.pairs: list[tuple[Run, Run]] = []  # the owner's settings and the best, one right after the other
        self.offer: tuple[Changes, float] | None = None
        self.size: Size | None = None
        self.is_through = False
        self._bench, self._ground, self._work, self._flags_of, self._on_step = bench, ground, work, flags_of, on_step
        self._deadline, self._budget = deadline, deadline - time.monotonic()
        self._near_misses: list[Changes] = []
        self._runs: dict[frozenset[tuple[str, str]], list[Run]] = defaultdict(list)  # at the present size

    @property
    def best_runs(self) -> list[Run]:
        return self._runs_of(self.best)

    @property
    def unmeasured(self) -> set[str]:
        """The flags of which the machine has spoiled every trial."""
        return {each.flags for each in self.trials} - {each.flags for each in self.trials if not each.is_void}

    @property
    def speedups(self) -> list[float]:
        return [self._work.seconds(before.rates) / self._work.seconds(after.rates) for before, after in self.pairs]

    def run(self) -> None:
        """Raises TimeoutError at the deadline, and TuneError."""
        if first := self._sample({}, self._deadline):
            self.originals.append(first)
            self._ground.first = first.judgement.values
            self._adopt({})
        with suppress(TimeoutError):  # the rest of the time is the final's
            self._explore(advised(first.judgement.advice) if first else rescue(self._ground))
        if self.best and self.originals:
            self._final()

    def _explore(self, advice: Changes) -> None:
        self._pays(advice)
        for knob in KNOBS.values():
            for ladder in knob(self._ground, self.best):
                all(map(self._pays, ladder))
        self.is_through = True
        for change in self._near_misses:
            self._look_again(change)
        self._offer_a_smaller_cache()

    def _offer_a_smaller_cache(self) -> None:
        small = smaller_cache(self._ground, self.best)
        offered = self._ground.settled(self.best | small) if small and self.best_runs else None
        run = self._sample(offered, self._search_deadline(), "offer") if offered else None
        if offered and run and (speedup := self._speedup(offered)) > _CLEAR_GAIN:
            self.offer = offered, speedup

    def _pays(self, change: Changes) -> bool:
        changes = self._ground.settled(self.best | change)
        if changes is None or frozenset(changes.items()) in self._runs:
            return changes == self.best
        if not self._sample(changes, self._search_deadline()):
            if not self.best_runs and len(self.trials) >= _MOST_FAILED_STARTS:
                raise TuneError("No start has succeeded.")
            return False
        if _LEAST_GAIN < self._speedup(changes) < _CLEAR_GAIN:
            for again in (self.best, changes):
                self._sample(again, self._search_deadline())
        if self._speedup(changes) <= _LEAST_GAIN:
            self._near_misses += [change] if self._speedup(changes) > 1 / _CLEAR_GAIN else []
            return False
        self._adopt(changes)
        return True

    def _look_again(self, change: Changes) -> None:
        """With the time that is left, since one unlucky run can hide a gain."""
        changes = self._ground.settled(self.best | change)
        if changes is None or changes == self.best:
            return
        for each in (changes, self.best, changes):
            self._sample(each, self._search_deadline())
        if self._runs_of(changes) and self._speedup(changes) > _LEAST_GAIN:
            self._adopt(changes)

    def _adopt(self, changes: Changes) -> None:
        """Faster settings may have time for deeper requests, at which other settings win."""
        self.best, last = changes, self._runs_of(changes)[-1]
        self.size, self._ground.best, self._ground.prompt = last.size, last.judgement.values, last.size.prompt
        size = self._bench.size_at(last.rates)
        is_deeper = changes and sum(size) > _MUCH_DEEPER * sum(last.size)
        if is_deeper and (run := self._trial(changes, size, self._search_deadline(), "search", math.inf)):
            for runs in self._runs.values():
                runs.clear()
            self.best_runs.append(run)
            self.size, self._ground.prompt = size, size.prompt

    def _runs_of(self, changes: Changes) -> list[Run]:
        return self._runs[frozenset(changes.items())]

    def _speedup(self, changes: Changes) -> float:
        theirs = self._work.seconds(typical(self._runs_of(changes)))
        return self._work.seconds(typical(self.best_runs)) / theirs if self.best_runs else math.inf

    def _search_deadline(self) -> float:
        if not (self.best and self.originals):  # there is no final to leave time for
            return self._deadline
        pair = self.originals[0].seconds + self.best_runs[-1].seconds
        deadline = self._deadline - min(_FINAL_SHARE * self._budget, (USUAL_PAIRS + 0.5) * pair)
        if time.monotonic() + self.best_runs[-1].seconds > deadline:
            raise TimeoutError
        return deadline

    def _final(self) -> None:
        """On fresh runs alone, since the winner's earlier ones were picked for being fast. Sides take turns to lead."""
        first = self.originals[0]
        size = first.size if sum(self.best_runs[-1].size) > _FAR_SLOWER * sum(first.size) else self.size
        for number in range(max(_STUDENT)):
            order = [self.best, {}] if number % 2 else [{}, self.best]
            runs = {bool(each): self._trial(each, size, self._deadline, "final", math.inf) for each in order}
            if (before := runs[False]) and (after := runs[True]):
                self.pairs.append((before, after))
            is_hopeless = self.pairs and math.prod(self.speedups) <= 1
            if len(self.pairs) >= USUAL_PAIRS and (is_hopeless or exceeds_noise(self.speedups)):
                return

    def _sample(self, changes: Changes, deadline: float, stage: str = "search") -> Run | None:
        runs = self._runs_of(changes)
        patience = 1 + _FAR_SLOWER * self.best_runs[-1].request_seconds if self.best_runs else math.inf
        if run := self._trial(changes, self.size, deadline, stage, patience):
            runs.append(run)
        return run

    def _trial(self, changes: Changes, size: Size | None, deadline: float, stage: str, patience: float) -> Run | None:
        """One that the machine has spoiled is tried once more. The owner's own settings count even if they spill."""
        flags = self._flags_of(changes)
        run: Run | None
        for is_last_try in (False, True):
            self._on_step(f"{stage}: {flags or 'your settings'}")
            try:
                run = self._bench.run(changes, size, deadline, patience)
                spoiled, error = run.judgement.spoiled, None
            except TrialError as failure:
                run, error = None, str(failure)
                spoiled = failure.judgement.spoiled if isinstance(failure, GivenUpError) else {}
            cause = (spoiled.get("settings") if changes else None) or spoiled.get("machine")
            is_void = cause is not None and cause is spoiled.get("machine")
            error = f"it does not count, for {cause.rule}" if cause else error
            self.trials.append(Trial(changes, flags, stage, run.rates if run else None, error, is_void))
            if not cause:
                return run
            if not is_void:
                return None
            if is_last_try and not (changes or self.originals):
                raise TuneError(
                    f"Nothing can be measured while {cause.rule} stands. See: watchdogctl explain {cause.rule}"
                )
        return None
