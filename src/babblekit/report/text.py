"""Formatting of numbers and lists for the sentences of a report."""

from collections.abc import Iterable

_SECONDS_PER_MINUTE = 60
_SECONDS_PER_HOUR = 3600
_MAX_VALUE_IN_UNIT = 90  # from 90 seconds or minutes, a duration is written in the next larger unit


def format_count(count: int, noun: str) -> str:
    """Format a count with its noun, adding "s" for the plural: `1 file`, `1,200 files`."""
    suffix = "" if count == 1 else "s"
    return f"{count:,} {noun}{suffix}"


def format_list(items: Iterable[object], max_items: int = 8) -> str:
    """Join items as `a, b and c`, or as `a, b and 7 more` if at least two are beyond `max_items`."""
    texts = [str(item) for item in items]
    if len(texts) > max_items + 1:
        texts[max_items:] = [f"{len(texts) - max_items} more"]
    return " and ".join(filter(None, [", ".join(texts[:-1]), *texts[-1:]]))


def format_duration(seconds: float) -> str:
    """Format a duration in seconds, minutes or hours, with one decimal."""
    if seconds < _MAX_VALUE_IN_UNIT:
        return f"{seconds:.1f} seconds"
    if seconds < _MAX_VALUE_IN_UNIT * _SECONDS_PER_MINUTE:
        return f"{seconds / _SECONDS_PER_MINUTE:.1f} minutes"
    return f"{seconds / _SECONDS_PER_HOUR:.1f} hours"


def format_number(value: float) -> str:
    """Format a number with three significant digits, or as an integer from 1,000 upwards. NaN becomes a dash."""
    if value != value:
        return "–"
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}"


def format_percent(fraction: float) -> str:
    """Format a fraction as a percentage with one decimal."""
    return f"{100 * fraction:.1f}%"
