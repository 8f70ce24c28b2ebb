"""A small cache of what was used last."""

from collections.abc import Callable, Hashable


class Recent[Value]:
    """Unlike `functools.lru_cache`, it holds on to a key alone, and not to the arguments that made the value."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._values: dict[Hashable, Value] = {}

    def get(self, key: Hashable, make: Callable[[], Value]) -> Value:
        value = self._values.pop(key) if key in self._values else make()
        self._values[key] = value
        if len(self._values) > self._size:
            del self._values[next(iter(self._values))]
        return value
