"""Selection of a given amount of speech."""

from collections.abc import Callable, Iterable
from typing import TypeVar

Item = TypeVar("Item")


def take_until_total(target_total: float, items: Iterable[Item], get_size: Callable[[Item], float]) -> list[Item]:
    """Return the shortest non-empty prefix of `items` whose sizes sum to at least `target_total`, or all of them.

    >>> take_until_total(4, ["ab", "cde", "f"], len)
    ['ab', 'cde']
    """
    prefix = []
    total = 0.0
    for item in items:
        prefix.append(item)
        total += get_size(item)
        if total >= target_total:
            break
    return prefix
