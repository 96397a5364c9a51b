"""Select the tiers of a TextGrid or an ELAN file that hold an orthographic transcript, and identify their speakers."""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple
from xml.etree import ElementTree

from babblekit.corpus.formats import elan, textgrid
from babblekit.corpus.phone_set import is_word
from babblekit.corpus.records import Interval, Tier
from babblekit.corpus.text_io import read_bytes
from babblekit.errors import FileError

# Each pattern matches one word of a tier's name.
_UTTERANCE_ROLE = re.compile(r"utt(erances?|s)?|transcri\w+|trs|te?xt|tx|sentences?|orth\w*|phrases?|ipus?|speech")
_WORD_ROLE = re.compile(r"words?|wrd|wd|ort|tokens?")
_OTHER_ROLE = re.compile(
    r"phon\w*|phn|mau|ipa|sampa|syll\w*|tones?|tobi|breaks?|misc|comments?|notes?|remarks?|noises?|events?"
    r"|gestures?|gaze|transl\w+|ft[a-z]?|gloss\w*|gls|morph\w*|pos|ref|segnum|title|silences|vcm|lex|mwu|xds"
    r"|code|context|sampling|remember|off"
)
_NAME_WORD = re.compile(r"[^\W_]+")
_ANONYMOUS_NAME = re.compile(r"default|(tier)? ?\d*", re.IGNORECASE)


class UtteranceTiers(NamedTuple):
    """The transcript in a file with tiers.

    Attributes:
        tiers: The non-empty intervals of each selected tier. A speaker is "" if the tier names none.
        unused_names: The names of the other interval tiers that have text.
    """

    tiers: list[Tier]
    unused_names: list[str]


class _Candidate(NamedTuple):
    tier_number: int
    name: str
    participant: str = ""
    is_dependent: bool = False


def read_textgrid_utterances(path: str) -> UtteranceTiers:
    """Read the utterance tiers of a TextGrid. As in the Montreal Forced Aligner, a tier's name may be its speaker."""
    named_tiers = [(name, _drop_empty(intervals or [])) for name, intervals in textgrid.read_tiers(path)]
    intervals_by_candidate = {
        _Candidate(tier_number, name): intervals
        for tier_number, (name, intervals) in enumerate(named_tiers, 1)
        if intervals
    }
    return _read_selected_tiers(list(intervals_by_candidate), intervals_by_candidate.__getitem__)


def read_eaf_utterances(path: str) -> UtteranceTiers:
    """Read the utterance tiers of an ELAN file. A dependent tier counts only if its name says that it has the text."""
    try:
        elements = ElementTree.fromstring(read_bytes(path)).findall("TIER")
    except (ElementTree.ParseError, LookupError) as error:
        cause = f"the ELAN file is damaged or cut short ({error})"
        raise FileError(path, cause, "Restore it, or save it again from ELAN") from None
    candidates = [
        _Candidate(number, element.get("TIER_ID", ""), element.get("PARTICIPANT", ""), "PARENT_REF" in element.attrib)
        for number, element in enumerate(elements, 1)
        if any((value.text or "").strip() for value in element.iter("ANNOTATION_VALUE"))
    ]

    def read_intervals(candidate: _Candidate) -> list[Interval]:
        intervals = elan.read_eaf(path, candidate.name).phones[0].intervals
        # `read_eaf` labels a turn without text with the name of its tier.
        return _drop_empty([(start, end, text) for start, end, text in intervals if text != candidate.name])

    return _read_selected_tiers(candidates, read_intervals)


def _read_selected_tiers(
    candidates: Sequence[_Candidate], read_intervals: Callable[[_Candidate], list[Interval]]
) -> UtteranceTiers:
    """Read the selected tiers, except one with mostly the same times as an earlier one, as a translation has."""
    tiers = {}
    used_spans: set[tuple[float, float]] = set()
    for candidate in _select_candidates(candidates):
        intervals = read_intervals(candidate)
        spans = {(start, end) for start, end, _ in intervals}
        if 2 * len(spans & used_spans) <= len(spans):
            tiers[candidate] = _build_tier(candidate, intervals)
            used_spans |= spans
    return UtteranceTiers(list(tiers.values()), [candidate.name for candidate in candidates if candidate not in tiers])


def _select_candidates(candidates: Sequence[_Candidate]) -> list[_Candidate]:
    """Select the tiers that are named as utterances; failing that, as words; failing that, by speaker alone."""
    candidates = [candidate for candidate in candidates if not _has_role(candidate.name, _OTHER_ROLE)]
    return (
        [candidate for candidate in candidates if _is_utterance_tier(candidate.name)]
        or [
            candidate
            for candidate in candidates
            if _has_role(candidate.name, _WORD_ROLE) and not candidate.is_dependent
        ]
        or [candidate for candidate in candidates if not candidate.is_dependent]
    )


def _is_utterance_tier(tier_name: str) -> bool:
    return _has_role(tier_name, _UTTERANCE_ROLE) and not _has_role(tier_name, _WORD_ROLE)  # FLEx has `word-txt`


def _has_role(tier_name: str, role_pattern: re.Pattern[str]) -> bool:
    """Return whether a word of `tier_name` is a role. In `role@speaker` and `speaker - role`, the speaker is not."""
    role_part = tier_name.partition("@")[0].rpartition(" - ")[2]
    return any(role_pattern.fullmatch(word) for word in _NAME_WORD.findall(role_part.lower()))


def _build_tier(candidate: _Candidate, intervals: list[Interval]) -> Tier:
    """Name the tier's speaker, and join the adjacent words of a word tier into utterances."""
    if _has_role(candidate.name, _WORD_ROLE) and not any(" " in text for _, _, text in intervals):
        runs: list[list[Interval]] = []
        for interval in intervals:
            if runs and runs[-1][-1][1] == interval[0]:
                runs[-1].append(interval)
            else:
                runs.append([interval])
        intervals = [(run[0][0], run[-1][1], " ".join(text for _, _, text in run)) for run in runs]
    return Tier(candidate.participant.strip() or _parse_speaker(candidate.name), intervals)


def _parse_speaker(tier_name: str) -> str:
    """Return what remains of `tier_name` without its role, as `anna` does of `anna - utterances` and `tx@anna`."""

    def remove_role(word: re.Match[str]) -> str:
        return "" if _has_role(word[0], _UTTERANCE_ROLE) or _has_role(word[0], _WORD_ROLE) else word[0]

    speaker = tier_name.partition("@")[2].strip() or _NAME_WORD.sub(remove_role, tier_name).strip(" -–_:.")
    return "" if _ANONYMOUS_NAME.fullmatch(speaker) else speaker


def _drop_empty(intervals: Sequence[Interval]) -> list[Interval]:
    return sorted((start, end, text.strip()) for start, end, text in intervals if is_word(text))
