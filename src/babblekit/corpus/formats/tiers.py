"""Select the phone and word tiers among a file's named tiers, or else its tiers of speaker turns."""

import functools
import re
from collections.abc import Sequence
from statistics import median
from typing import NamedTuple

from babblekit.corpus.formats.label_content import build_labels, detect_content
from babblekit.corpus.records import Interval, Labels, Tier, Turn
from babblekit.corpus.speaker_codes import AMBIGUOUS_CHILD_CODE, is_speaker_code
from babblekit.errors import FileError

NamedTier = tuple[str, list[Interval] | None]
"""A tier's name and intervals. A point tier has None, and counts when tiers are numbered, as it does in Praat."""

_PHONE_ROLES = frozenset({"phones", "phone", "phonemes", "phoneme", "phon", "phn", "ph", "mau"})
_WORD_ROLES = ("words", "word", "wrd", "wd", "ort-mau", "ort")  # in order of preference
_MAX_MEDIAN_PHONE_SECONDS = 0.25
_MAX_MEDIAN_PHONE_CHARACTERS = 3
_MAX_LISTED_TIERS = 30


class MissingPhonesError(FileError):
    """A label file is intact but gives no phones, which is an error only for a command that needs them."""


class _IntervalTier(NamedTuple):
    """An interval tier with its 1-based number, and its name parsed into a speaker and a lower-case role."""

    tier_number: int
    name: str
    speaker: str
    role: str
    intervals: list[Interval]


def select_tiers(path: str, named_tiers: Sequence[NamedTier], tier_name: str | None) -> Labels:
    """Return one phone tier for each speaker, and those speakers' word tiers.

    A file without phones gives turns, if tiers are named after speakers or a tier's labels are speaker codes.

    Args:
        path: The label file.
        named_tiers: All its tiers, in order.
        tier_name: The name or 1-based number of the phone tier. With None, the standard names are recognised, and a
            file's only tier is accepted if its intervals resemble phones.

    Raises:
        MissingPhonesError: No tier matches, or several match for one speaker.
    """
    tiers = [
        _IntervalTier(tier_number, name, *_parse_tier_name(name), intervals)
        for tier_number, (name, intervals) in enumerate(named_tiers, 1)
        if intervals is not None
    ]
    note = ""
    if tier_name is not None:
        phone_tiers = _find_requested_tiers(tiers, tier_name)
    else:
        phone_tiers = [tier for tier in tiers if tier.role in _PHONE_ROLES]
    if not phone_tiers and (turn_labels := _read_turn_tiers(path, tiers)):
        return turn_labels
    if not phone_tiers and tier_name is None and len(tiers) == 1 and _resembles_phone_tier(tiers[0]):
        phone_tiers = tiers
        note = f"its only tier, {tiers[0].name!r}, is taken to hold the phones"

    has_point_tiers = len(tiers) < len(named_tiers)
    if not phone_tiers:
        cause = "no tier is named as a phone tier" if tier_name is None else f"no tier is named {tier_name!r}"
        raise _create_selection_error(path, cause, tiers, has_point_tiers)
    speakers = [tier.speaker for tier in phone_tiers]
    if len(set(speakers)) < len(speakers):
        raise _create_selection_error(path, "more than one tier could hold the phones", tiers, has_point_tiers)
    phones = [Tier(tier.speaker, tier.intervals) for tier in phone_tiers]
    return Labels(path, phones=phones, words=_find_word_tiers(tiers, speakers), note=note)


@functools.lru_cache(maxsize=1024)
def _parse_tier_name(name: str) -> tuple[str, str]:
    """Return the speaker and role in an aligner's `anna - phones`, ELAN's `phones@anna` or a plain `phones`."""
    name = " ".join(name.split())
    if match := re.fullmatch(r"(?P<speaker>.+?)(?: [-–] ?|[-–] )(?P<role>\S+)", name):
        return match["speaker"], match["role"].casefold()
    role, _, speaker = name.partition("@")
    return speaker.strip(), role.strip().casefold()


def _find_requested_tiers(tiers: Sequence[_IntervalTier], tier_name: str) -> list[_IntervalTier]:
    """Match by exact name; failing that, by name or role in any case; failing that, by number."""
    key = tier_name.strip().casefold()
    return (
        [tier for tier in tiers if tier.name == tier_name]
        or [tier for tier in tiers if key in (tier.name.strip().casefold(), tier.role)]
        or [tier for tier in tiers if key == str(tier.tier_number)]
    )


def _find_word_tiers(tiers: Sequence[_IntervalTier], speakers: Sequence[str]) -> list[Tier]:
    intervals_by_name = {(tier.speaker, tier.role): tier.intervals for tier in tiers}
    word_tiers = []
    for speaker in speakers:
        for role in _WORD_ROLES:
            if (speaker, role) in intervals_by_name:
                word_tiers.append(Tier(speaker, intervals_by_name[speaker, role]))
                break
    return word_tiers


def _read_turn_tiers(path: str, tiers: Sequence[_IntervalTier]) -> Labels | None:
    """Return the turns in tiers such as ACLEW's CHI and FA1, or in one tier of speaker codes; or else None."""
    if speaker_tiers := [tier for tier in tiers if is_speaker_code(tier.name)]:
        turns = [
            Turn(start, end, tier.name.strip())
            for tier in speaker_tiers
            for start, end, text in tier.intervals
            if text.strip()
        ]
        # Dependent tiers, such as vcm@CHI, repeat the times of their speaker's tier.
        other_names = [
            repr(tier.name)
            for tier in tiers
            if not is_speaker_code(tier.name) and not is_speaker_code(tier.speaker) and tier.intervals
        ]
        note = f"these tiers name no known speaker and are not used: {', '.join(other_names)}" if other_names else ""
        return Labels(path, turns=turns, note=note, key_child_codes=(AMBIGUOUS_CHILD_CODE,))
    for tier in tiers:
        has_speaker_code = tier.role not in _WORD_ROLES and any(is_speaker_code(text) for _, _, text in tier.intervals)
        if has_speaker_code and detect_content(tier.intervals) == "speakers":
            return build_labels(path, [Tier("", tier.intervals)], "speakers")
    return None


def _resembles_phone_tier(tier: _IntervalTier) -> bool:
    """Return whether the labelled intervals are as short as phones, in duration and in characters."""
    intervals = [(start, end, text.strip()) for start, end, text in tier.intervals if text.strip()]
    if tier.role in _WORD_ROLES or not intervals or detect_content(intervals) != "phones":
        return False
    median_seconds = median(end - start for start, end, _ in intervals)
    median_characters = median(len(text) for _, _, text in intervals)
    return median_seconds < _MAX_MEDIAN_PHONE_SECONDS and median_characters <= _MAX_MEDIAN_PHONE_CHARACTERS


def _create_selection_error(path: str, cause: str, tiers: Sequence[_IntervalTier], has_point_tiers: bool) -> FileError:
    listing = ", ".join(f"{tier.tier_number} {tier.name!r}" for tier in tiers[:_MAX_LISTED_TIERS]) or "none"
    if has_point_tiers:
        listing += "; point tiers hold no segments"
    remedy = "Choose one with --tier NAME or --tier NUMBER"
    return MissingPhonesError(path, f"{cause} (interval tiers: {listing})", remedy)
