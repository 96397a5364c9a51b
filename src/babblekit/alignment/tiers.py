"""Assemble aligned utterances into the word and phone tiers of a recording."""

from collections import defaultdict
from collections.abc import Iterable

from babblekit.alignment.utterances import Utterance
from babblekit.corpus.phone_set import UNLABELLED
from babblekit.corpus.records import Interval

_TIME_DECIMALS = 4


def build_tiers(utterances: Iterable[Utterance], duration: float) -> dict[str, list[Interval]]:
    """Return `words` and `phones`, or `SPEAKER - words` and `SPEAKER - phones` if there are several speakers.

    Each tier covers 0 to `duration` seconds. Silence has an empty label, and an utterance without an alignment has
    the one phone `spn`, so that it is not taken for silence.
    """
    tiers: dict[tuple[str, str], list[Interval]] = defaultdict(list)
    for utterance in utterances:
        span = utterance.span
        alignment = None if utterance.cause else utterance.alignment
        words = alignment.words if alignment else []
        phones = alignment.phones if alignment else [(0, span.end - span.start, UNLABELLED)]
        for role, intervals in (("words", words), ("phones", phones)):
            tiers[span.speaker, role] += [
                (span.start + start, min(span.start + end, span.end), label) for start, end, label in intervals
            ]
    has_one_speaker = len({speaker for speaker, _ in tiers}) == 1
    return {
        role if has_one_speaker else f"{speaker} - {role}": _fill_gaps(intervals, duration)
        for (speaker, role), intervals in tiers.items()
    }


def _fill_gaps(intervals: list[Interval], duration: float) -> list[Interval]:
    """Round the times of ordered intervals, and add empty ones between them and at both ends."""

    def round_time(seconds: float) -> float:
        return duration if duration - seconds < 10**-_TIME_DECIMALS else round(seconds, _TIME_DECIMALS)

    filled = []
    position = 0.0
    for start, end, label in [*intervals, (duration, duration, "")]:
        for limit, text in ((round_time(start), ""), (round_time(end), label)):
            if limit > position:
                filled.append((position, limit, text))
                position = limit
    return filled
