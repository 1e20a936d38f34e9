"""The samplers that learn nothing and need no library."""

from tuneline.tuning.algorithms.axes import Numbered
from tuneline.tuning.algorithms.history import History, Suggestion
from tuneline.tuning.spec import SearchSpec


class Random:
    def suggest(self, history: History) -> Suggestion:
        return Suggestion(history.first_new([]))


class Grid:
    """In order if the budget covers the space. Else shuffled, so as not to spend it in one corner."""

    def __init__(self, spec: SearchSpec) -> None:
        self._points, self._size, self._next = Numbered(spec.space), spec.size or 0, 0
        self._in_order = (spec.max_trials or self._size) >= self._size and spec.max_total_steps is None

    def suggest(self, history: History) -> Suggestion:
        if not self._in_order:
            return Suggestion(history.shuffled())
        while self._next < self._size:
            if history.is_new(point := self._points[self._next]):
                return Suggestion(point)
            self._next += 1
        return Suggestion(None)
