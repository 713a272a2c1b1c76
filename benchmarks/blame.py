"""How often the main one of two faults comes first, and how near each cost is: python -m benchmarks.blame [FIRST LAST]

The machines are generated from these seeds by tests/support/faults.py.
"""

import sys
import tempfile
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from llama_watchdog.model.report import problems
from llama_watchdog.store.database import Database
from tests.support.faults import Scenario, two_faults

_TOLERANCE = 0.25


class Outcome(NamedTuple):
    truth: dict[str, float]
    costs: dict[str, float | None]
    first: str | None

    @property
    def is_main_first(self) -> bool:
        """Faults within a tenth of each other are both the main one."""
        return self.truth.get(self.first or "", 0) >= 0.9 * max(self.truth.values())

    @property
    def misses(self) -> list[str]:
        """A harmless fault may be charged a twentieth of what both cost. An unknown cost is a miss."""
        least = 0.05 * sum(self.truth.values())
        return [
            rule
            for rule, true in self.truth.items()
            if (cost := self.costs.get(rule)) is None or abs(cost - true) > (_TOLERANCE * true or least)
        ]


def play(seed: int) -> Outcome:
    with tempfile.TemporaryDirectory() as folder, closing(Database(Path(folder))) as database:
        scenario = Scenario(database, seed)
        first, second = two_faults(scenario.chance)
        scenario.work(7).work(scenario.chance.choice([0, 12]), first).work(20, first, second)
    findings = scenario.report.findings
    leader = next((each.rule for each in problems(findings)), None)
    return Outcome(scenario.truth, {each.rule: each.time_lost for each in findings}, leader)


def main() -> None:
    seeds = range(*map(int, sys.argv[1:] or (1000, 1200)))
    outcomes = {seed: play(seed) for seed in seeds}
    for seed, each in outcomes.items():
        if each.misses or not each.is_main_first:
            pairs = (f"{rule} {true:.0f} s, charged {each.costs.get(rule)}" for rule, true in each.truth.items())
            print(f"{seed}: {'; '.join(pairs)}; first: {each.first}")
    first = sum(each.is_main_first for each in outcomes.values())
    near = sum(2 - len(each.misses) for each in outcomes.values())
    print(f"The main cause came first in {first} of {len(seeds)}. {near} of {2 * len(seeds)} costs were within 25%.")


if __name__ == "__main__":
    main()
