"""Separate the spoken words of a transcript from its remarks and speaker prefixes."""

import re
from collections.abc import Collection
from typing import NamedTuple

_TIMIT_SAMPLE_RANGE = re.compile(r"^0 \d{4,} ")  # precedes the sentence in TIMIT's .txt files
_CHAT_SCOPE = re.compile(r"<([^<>\n]*)>(?= ?\[[/!=?*:<>])")  # the words that a code such as `[//]` applies to
_SQUARE_REMARK = r"\[[^\[\]\n]*\]"
_REMARK = re.compile(
    rf"""
    {_SQUARE_REMARK} | \(\([^()\n]*\)\) | \([^()\n]*\) | \{{[^{{}}\n]*\}} | <[^<>\n]*> | （[^（）\n]*） | 【[^【】\n]*】
    | (?<!\S)\*[^*\n:]+\*(?!\w)                # *laughs*
    | (?<!\S)(?:&=\S+ | !SIL\b | \+\+\w+\+\+)  # CHAT's events, and Kaldi's and Sphinx's fillers
    | \b(?i:xxx|yyy)\b                         # unintelligible speech
    | \A\s*0\s*\.(?=\s*(?:\[|\Z))              # CHAT's and ACLEW's mark of a vocalisation without words
    """,
    re.VERBOSE,
)
_PROMPT_REMARK = re.compile(_SQUARE_REMARK)
_LINE_TIMESTAMP = re.compile(r"\s*\d{1,2}:\d\d:\d\d(?:[.,]\d+)?\s")
_SPEAKER_PREFIX = re.compile(
    r"\s*(?:>>\s*)?\*?([^\W\d][\w.'-]{0,29}(?: [\w.'-]{1,30}){0,2})\s?(?::(?!\w)|：|:(?=[A-Z]))"
)
_ROLE_NAME = re.compile(
    r"(?:mother|father|mum|mom|dad|parent|child|adult|speaker|spk|interviewer|experimenter|participant)[ _-]?\w?\d*"
)
_SPEAKER_CODE = re.compile(r"[A-Z][A-Z\d]{0,3}")
# Sentences that start with one of these and a colon are spoken in full.
_DISCOURSE_WORDS = frozenset({"look", "listen", "note", "remember", "warning", "see", "yes", "no", "well", "first"})
_UNSPACED_NAME = re.compile(r"[\u3041-\u9fff]{1,4}(?<![说說道问問是])")  # excludes "he said:" in Chinese


class SpokenText(NamedTuple):
    """A transcript's text, split into what is spoken and what is not.

    Attributes:
        text: The spoken words with their punctuation, on one line.
        speakers: The distinct names in the speaker prefixes.
        removed: The remarks and the speaker prefixes, as written.
    """

    text: str
    speakers: list[str]
    removed: list[str]


def has_name_prefixes(texts: Collection[str]) -> bool:
    """Return whether at least half of a file's `texts` have a name and a colon. In fewer, those are read aloud."""
    prefixed_count = sum(bool(extract_spoken_text(text).speakers) for text in texts)
    return 2 * prefixed_count >= len(texts)


def extract_spoken_text(text: str, *, is_prompt: bool = False, has_names: bool = True) -> SpokenText:
    """Remove remarks such as `(laughs)`, and a prefix such as `Mother:` from the start of each line.

    Args:
        text: One or more lines of a transcript.
        is_prompt: Whether the speaker read `text` aloud, parentheses and all. Only `[remarks]` are then removed.
        has_names: Whether any capitalised name is a prefix, and not only a role or a code such as `MOT`.
    """
    remark_pattern = _PROMPT_REMARK if is_prompt else _REMARK
    lines = []
    speakers = []
    removed = []
    for line in _CHAT_SCOPE.sub(r"\1", _TIMIT_SAMPLE_RANGE.sub("", text)).splitlines():
        removed += [remark.strip() for remark in remark_pattern.findall(line)]
        line = remark_pattern.sub(" ", line)
        if not is_prompt and (timestamp := _LINE_TIMESTAMP.match(line)):
            removed.append(timestamp[0].strip())
            line = line[timestamp.end() :]
        if not is_prompt and (prefix := _SPEAKER_PREFIX.match(line)) and _is_speaker(prefix[1], has_names):
            speakers.append(prefix[1])
            removed.append(prefix[0].strip())
            line = line[prefix.end() :]
        lines.append(line)
    return SpokenText(" ".join(" ".join(lines).split()), list(dict.fromkeys(speakers)), removed)


def _is_speaker(name: str, has_names: bool) -> bool:
    """Return whether `name`, which precedes a colon, is a speaker and not the start of a sentence."""
    if name.lower() in _DISCOURSE_WORDS:
        return False
    if _ROLE_NAME.fullmatch(name.lower()) or _SPEAKER_CODE.fullmatch(name):
        return True
    is_capitalised = all(word[0].isupper() or word.isdecimal() for word in name.split())
    return has_names and (is_capitalised or bool(_UNSPACED_NAME.fullmatch(name)))
