"""The periodic jobs beside the tick."""

import time
from collections.abc import Callable, Mapping
from datetime import UTC, datetime, timedelta

from apscheduler.executors.pool import ThreadPoolExecutor
from apscheduler.schedulers.background import BackgroundScheduler

_CLOCK_STEP = 5.0
_FIRST_RUN_WITHIN = 60.0  # so that a daemon which is restarted often still gets to its rare jobs


class Jobs:
    def __init__(self, periods: Mapping[Callable[[], None], float]) -> None:
        self._periods = periods
        self._scheduler = BackgroundScheduler(
            timezone=UTC,
            executors={"default": ThreadPoolExecutor(2)},
            job_defaults={"misfire_grace_time": None, "coalesce": True},
        )
        self._clock_offset = time.time() - time.monotonic()
        self._schedule()
        self._scheduler.start()

    def follow_clock(self) -> None:
        """APScheduler goes by the wall clock: if that is set back, its jobs would pause for as long."""
        offset = time.time() - time.monotonic()
        if abs(offset - self._clock_offset) > _CLOCK_STEP:
            self._clock_offset = offset
            self._schedule()

    def close(self) -> None:
        self._scheduler.shutdown(wait=False)

    def _schedule(self) -> None:
        self._scheduler.remove_all_jobs()
        for job, seconds in self._periods.items():
            first = datetime.now(UTC) + timedelta(seconds=min(seconds, _FIRST_RUN_WITHIN))
            self._scheduler.add_job(job, "interval", seconds=seconds, next_run_time=first)
