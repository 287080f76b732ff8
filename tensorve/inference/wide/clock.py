"""How much longer a search may go on."""

import time
from math import inf

from contract import check_budget


class Clock:
    """With `max_time` it reads the time. Otherwise it adds up forecasts, so that the same call ends the same way."""

    def __init__(self, max_time: float | None, forecast_limit: float = inf) -> None:
        check_budget("max_time", max_time)
        self.is_real, self.limit = max_time is not None, forecast_limit if max_time is None else float(max_time)
        self._start, self._forecast = time.perf_counter(), 0.0

    def charge(self, seconds: float) -> None:
        self._forecast += seconds

    @property
    def spent(self) -> float:
        return time.perf_counter() - self._start if self.is_real else self._forecast

    @property
    def left(self) -> float:
        return self.limit - self.spent
