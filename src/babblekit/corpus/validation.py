"""Validate intervals against their audio and one another. Small rounding errors are repaired and reported."""

from collections.abc import Sequence

from babblekit.corpus import limits
from babblekit.corpus.phone_set import is_word
from babblekit.corpus.records import Interval, Problem, Turn
from babblekit.errors import FileError

_ROUNDING_TOLERANCE_SECONDS = 0.0005  # the error of times in whole milliseconds, which is not reported
_MIN_MEAN_INTERVAL_SECONDS = 0.001
_MIN_MEAN_PHONE_SECONDS = 0.025
_MIN_COVERAGE = 0.25
_MIN_TIMIT_COVERAGE = 0.75  # labels at 16 kHz cover 73% of the same audio at 22.05 kHz
_TIME_UNIT_REMEDY = "Check the unit of time: .lab counts 100 ns or seconds with decimals, .phn counts samples"


def validate_intervals(
    path: str,
    intervals: list[Interval],
    duration: float,
    problems: list[Problem],
    *,
    may_overlap: bool = False,
    overrun_limit: float = limits.MAX_OVERRUN_SECONDS,
) -> list[Interval]:
    """Return the intervals sorted and clipped to the audio, without those of zero length.

    Args:
        path: The label file, for messages.
        intervals: The intervals of one tier, in seconds.
        duration: The duration of the audio in seconds.
        problems: Receives a problem of the kind "clipped" for each type of repair.
        may_overlap: Whether overlaps are valid, as they are for words and turns.
        overrun_limit: The seconds by which intervals may pass either end of the audio.

    Raises:
        FileError: An interval is reversed, an overrun or overlap exceeds its limit, or the time unit is implausible.
    """
    if not _are_well_formed(intervals, duration):
        intervals = _repair_intervals(path, intervals, duration, problems, may_overlap, overrun_limit)
    _validate_time_unit(path, intervals)
    return intervals


def validate_phones(path: str, intervals: list[Interval], duration: float, problems: list[Problem]) -> list[Interval]:
    """Return `validate_intervals` of a phone tier, unless it is compressed into the start of the audio.

    Raises:
        FileError: As in `validate_intervals`, or the times are in a larger unit than the format's.
    """
    intervals = validate_intervals(path, intervals, duration, problems)
    if not intervals or intervals[-1][1] >= _MIN_TIMIT_COVERAGE * duration:
        return intervals
    _, last_end, last_label = intervals[-1]
    cause = f"the labels end at {last_end:g} s, but the audio lasts {duration:g} s"
    if last_end < _MIN_COVERAGE * duration and last_end < _MIN_MEAN_PHONE_SECONDS * len(intervals):
        raise FileError(path, f"{cause}, so their unit of time is wrong", _TIME_UNIT_REMEDY)
    if path.lower().endswith(".phn") and not is_word(last_label):  # TIMIT's final silence reaches the end of the audio
        raise FileError(path, cause, "Check their unit: they must count samples at the rate of this audio file")
    return intervals


def validate_turns(path: str, turns: Sequence[Turn], duration: float, problems: list[Problem]) -> list[Turn]:
    """Return `validate_intervals` of speaker turns, which may overlap and may pass the end of the audio further."""
    limit = min(limits.MAX_TURN_OVERRUN_SECONDS, limits.MAX_TURN_OVERRUN_FRACTION * duration)
    limit = max(limit, limits.MAX_OVERRUN_SECONDS)
    intervals = validate_intervals(path, list(turns), duration, problems, may_overlap=True, overrun_limit=limit)
    return [Turn(*interval) for interval in intervals]


def _are_well_formed(intervals: list[Interval], duration: float) -> bool:
    """Return whether the intervals are sorted, disjoint, of positive length and within the audio."""
    previous_end = 0.0
    for start, end, _ in intervals:
        if not previous_end <= start < end <= duration:
            return False
        previous_end = end
    return True


def _repair_intervals(
    path: str,
    intervals: list[Interval],
    duration: float,
    problems: list[Problem],
    may_overlap: bool,
    overrun_limit: float,
) -> list[Interval]:
    """Sort the intervals, trim small overruns and overlaps, and drop intervals of zero length."""
    repaired: list[Interval] = []
    dropped_descriptions = []
    max_overrun = 0.0
    max_overlap = 0.0
    for start, end, text in sorted(intervals):
        if not start <= end:
            cause = f"{text!r} ends at {end:g} s, before it starts at {start:g} s"
            raise FileError(path, cause, "Correct the times of that interval")
        max_overrun = max(max_overrun, -start, end - duration)
        if max_overrun > overrun_limit:
            raise _create_overrun_error(path, intervals, duration)
        start = max(start, 0.0)
        end = min(end, duration)
        if repaired and not may_overlap:
            _, previous_end, previous_text = repaired[-1]
            if start < end and start < previous_end:
                max_overlap = max(max_overlap, min(previous_end, end) - start)
                if previous_end - start > limits.MAX_OVERLAP_SECONDS:
                    cause = f"{previous_text!r} and {text!r} overlap by {1000 * max_overlap:.0f} ms at {start:g} s"
                    raise FileError(path, cause, "Move the boundary, or give each speaker a tier of their own")
                start = previous_end
        if start < end:
            repaired.append((start, end, text))
        elif text.strip():
            dropped_descriptions.append(f"{text!r} at {start:g} s")

    if max_overrun > _ROUNDING_TOLERANCE_SECONDS:
        problems.append(Problem("clipped", path, f"labels pass an end of the audio by {1000 * max_overrun:.0f} ms"))
    if max_overlap > _ROUNDING_TOLERANCE_SECONDS:
        problems.append(Problem("clipped", path, f"intervals overlap by up to {1000 * max_overlap:.0f} ms"))
    if dropped_descriptions:
        cause = f"intervals of no length are dropped ({len(dropped_descriptions)}, first {dropped_descriptions[0]})"
        problems.append(Problem("clipped", path, cause))
    return repaired


def _create_overrun_error(path: str, intervals: list[Interval], duration: float) -> FileError:
    first_start = min(start for start, _, _ in intervals)
    last_end = max(end for _, end, _ in intervals)
    cause = f"the labels run from {first_start:g} to {last_end:g} s, but the audio lasts {duration:g} s"
    return FileError(path, cause, "Check that they belong to this recording, and their unit of time")


def _validate_time_unit(path: str, intervals: list[Interval]) -> None:
    """Raise a `FileError` if the sorted intervals are so short that their times must be in another unit."""
    if len(intervals) < 2:
        return
    first_start, _, _ = intervals[0]
    _, last_end, _ = intervals[-1]
    if last_end - first_start < _MIN_MEAN_INTERVAL_SECONDS * len(intervals):
        raise FileError(path, "its intervals last under a millisecond each", _TIME_UNIT_REMEDY)
