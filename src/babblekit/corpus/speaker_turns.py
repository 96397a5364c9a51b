"""Choose one annotation set of speaker turns for each recording, and identify the key child across a corpus."""

import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

from babblekit.corpus import speaker_codes
from babblekit.corpus.records import Labels, Problem, Turn
from babblekit.corpus.validation import validate_turns

_SUFFIXES_BY_PREFERENCE = (".rttm", ".its", ".csv", ".tsv", ".eaf", ".textgrid", ".cha")
_MIN_RELATIVE_COVERAGE = 0.1  # a set with less speech, relative to the largest set, annotates only some excerpts


def validate_turn_sources(sources: Sequence[Labels], duration: float, problems: list[Problem]) -> list[Labels]:
    """Return copies of `sources` with their turns sorted and clipped to `duration` seconds."""
    return [replace(source, turns=validate_turns(source.file, source.turns, duration, problems)) for source in sources]


def select_turns(sources: Sequence[Labels], problems: list[Problem]) -> list[Turn]:
    """Return the distinct turns of one annotation set, and add the files of the other sets to `problems`.

    The files of one format in one directory are a set, as VTC writes a file for each class. Turns of no particular
    speaker remain only if there is no other.
    """
    sources_by_set: dict[tuple[int, str], list[Labels]] = defaultdict(list)
    for source in sources:
        sources_by_set[_get_format_rank(source.file), source.set_name or os.path.dirname(source.file)].append(source)
    turns_by_set = {key: _merge_turns(members) for key, members in sources_by_set.items()}
    seconds_by_set = {key: sum(end - start for start, end, _ in turns) for key, turns in turns_by_set.items()}
    min_seconds = _MIN_RELATIVE_COVERAGE * max(seconds_by_set.values())
    selected_key = min(key for key, seconds in seconds_by_set.items() if seconds >= min_seconds)

    selected_name = os.path.basename(sources_by_set.pop(selected_key)[0].file)
    cause = f"turns come from another annotation set ({selected_name}), so this one only marks the key child"
    problems += [Problem("note", source.file, cause) for members in sources_by_set.values() for source in members]
    return turns_by_set[selected_key]


def has_vtc_key_child(sources: Iterable[Labels]) -> bool:
    """Return whether any of a corpus's turns has a code that only VTC and VCM give to the key child."""
    return any(not speaker_codes.VTC_KEY_CHILD_CODES.isdisjoint(_list_codes(source)) for source in sources)


def find_key_child_turns(sources: Sequence[Labels], is_vtc_corpus: bool) -> list[Turn]:
    """Return the turns that any of a recording's `sources` attributes to the key child, sorted.

    Args:
        sources: The recording's files of turns.
        is_vtc_corpus: The result of `has_vtc_key_child` for the whole corpus. A short clip may have VTC's CHI and no
            KCHI, so one recording does not show whom CHI means.
    """
    turns = set()
    for source in sources:
        key_child_codes = speaker_codes.KEY_CHILD_CODES | {code.upper() for code in source.key_child_codes}
        if is_vtc_corpus and _list_codes(source) <= speaker_codes.VTC_CODES:
            key_child_codes |= speaker_codes.VCM_CODES
        if is_vtc_corpus and _is_vtc_output(source):
            key_child_codes -= {speaker_codes.AMBIGUOUS_CHILD_CODE}
        turns |= {turn for turn in source.turns if turn.speaker.upper() in key_child_codes}
    return sorted(turns)


def _is_vtc_output(source: Labels) -> bool:
    codes = _list_codes(source)
    return not source.key_child_codes and ("KCHI" in codes or codes <= speaker_codes.VTC_CODES)


def _list_codes(source: Labels) -> set[str]:
    return {speaker.upper() for speaker in {turn.speaker for turn in source.turns}}


def _get_format_rank(path: str) -> int:
    suffix = os.path.splitext(path)[1].lower()
    return (*_SUFFIXES_BY_PREFERENCE, suffix).index(suffix)


def _merge_turns(sources: Sequence[Labels]) -> list[Turn]:
    turns = sorted({turn for source in sources for turn in source.turns})
    return [turn for turn in turns if turn.speaker != speaker_codes.ANY_SPEECH_CODE] or turns
