"""Read CHAT transcripts (`.cha`), the format of CHILDES and HomeBank."""

import re
from typing import Any, NamedTuple

from babblekit.corpus.text_io import CORRECT_LINE_REMEDY, MAX_QUOTED_CHARACTERS, read_text
from babblekit.errors import FileError

_TARGET_CHILD_ROLE = "Target_Child"
_TARGET_CHILD_CODE = "CHI"
_MILLISECONDS_PER_SECOND = 1000

# pylangacq reads only the first bullet of an utterance, and none in the older `%snd:"file"_0_900` form or after
# copying from CLAN's window, which shows the delimiter U+0015 as a dot.
_BULLET = re.compile(r'[\x15•·](?:%(?:snd|mov):"[^"]*"_)?(\d+)_(\d+)-?[\x15•·]|(?<=\s)(\d+)_(\d+)$')
_PICTURE_OR_TEXT_BULLET = re.compile(r"\x15%(?:pic|txt):[^\x15]*\x15")
_TIER_START = re.compile(r"@|[*%][^\s:]+:")
# What remains of CHAT's codes in pylangacq's audible text: events, another speaker's interposed word, untranscribed
# speech, long events and parts of speech.
_NON_WORD = re.compile(r"(?<!\S)(?:[&*{}]\S*|(?:xxx|yyy|www)(?!\w)\S*|0\S*)|\$[a-z:]+")
_OVERLAP_INDEX = re.compile(r"(?<=[⌈⌉⌊⌋])\d")  # pylangacq would leave it as a numeral
_COMPOUND_JOINER = re.compile(r"[+_]")
_PROSODIC_MARK = re.compile("[↑↓≠∙∾°◉▁▔☺♋⁇∬Ϋ∮§∆∇⁎ˈˌ]")


class ChatUtterance(NamedTuple):
    """One main line of a CHAT file.

    Attributes:
        start: Seconds from the start of the recording, or None if the line has no media bullet.
        end: The same for the utterance's end.
        speaker: The speaker's code, such as `MOT`.
        text: The spoken words, with retracings and fillers and without codes. It is empty for a line without
            transcribed words, such as `&=laughs .` or `xxx .`.
    """

    start: float | None
    end: float | None
    speaker: str
    text: str


class ChatHeader(NamedTuple):
    """The header lines of a CHAT file.

    Attributes:
        roles: The role of each speaker code, such as `Mother` for `MOT`.
        target_child: The code of the only `Target_Child`, or else `CHI` if it is declared, or else None.
        age_months: That child's age, or None.
        media_name: The recording's name in `@Media`, without an extension, or None.
    """

    roles: dict[str, str]
    target_child: str | None
    age_months: float | None
    media_name: str | None


def read_chat(path: str) -> list[ChatUtterance]:
    """Return the utterances of a CHAT file in its order. One with several bullets spans them all.

    Raises:
        FileError: The file is not CHAT, or a line or a media bullet is malformed.
    """
    utterances = []
    for utterance in _parse_chat(path).utterances():
        if utterance.participant is not None:  # otherwise it is a header such as @Comment
            start, end = _parse_bullets(utterance.annotated, path)
            utterances.append(ChatUtterance(start, end, utterance.participant, _extract_words(utterance.audible)))
    return utterances


def read_chat_header(path: str) -> ChatHeader:
    """Return the participants, the target child and the media name of a CHAT file.

    Raises:
        FileError: The file is not CHAT, or a line is malformed.
    """
    (header,) = _parse_chat(path).headers()
    participants = header.participants
    children = [participant for participant in participants if participant.role == _TARGET_CHILD_ROLE]
    if len(children) != 1:
        children = [participant for participant in participants if participant.code == _TARGET_CHILD_CODE]
    child = children[0] if children else None
    return ChatHeader(
        roles={participant.code: participant.role for participant in participants},
        target_child=child.code if child else None,
        age_months=child.age.in_months() if child and child.age else None,
        media_name=header.media["filename"] if header.media else None,
    )


def _parse_chat(path: str) -> Any:
    """Validate the lines, since pylangacq skips or joins malformed ones silently, and return its reader."""
    import pylangacq

    lines = re.split(r"\r\n?|\n", read_text(path))
    if not any(line.startswith(("@", "*")) for line in lines):
        raise FileError(path, "the file is not a CHAT transcript", "Restore it, or save it again from CLAN")
    for line_number, line in enumerate(lines, 1):
        is_continuation = line[:1].isspace() and not line.lstrip().startswith("*")
        if line.strip() and not is_continuation and not _TIER_START.match(line):
            cause = f"line {line_number} starts with neither `@`, `*CODE:`, `%tier:` nor a continuation's tab"
            raise FileError(path, cause, CORRECT_LINE_REMEDY)
    text = _OVERLAP_INDEX.sub("", "\n".join(lines))
    return pylangacq.CHAT.from_strs([text], parallel=False, strict=False, mor_tier=None, gra_tier=None)


def _parse_bullets(main_line: str, path: str) -> tuple[float, float] | tuple[None, None]:
    """Return the first start and the last end of the media bullets in `main_line`, in seconds."""
    main_line = _PICTURE_OR_TEXT_BULLET.sub("", main_line).strip()
    spans = [[int(time) for time in times if time] for times in _BULLET.findall(main_line)]
    if "\x15" in _BULLET.sub("", main_line) or any(end < start for start, end in spans):
        excerpt = main_line[-MAX_QUOTED_CHARACTERS:].replace("\x15", "•")
        cause = f"the media bullet in {excerpt!r} is not `START_END` in increasing milliseconds"
        raise FileError(path, cause, CORRECT_LINE_REMEDY)
    if not spans:
        return None, None
    return spans[0][0] / _MILLISECONDS_PER_SECOND, max(end for _, end in spans) / _MILLISECONDS_PER_SECOND


def _extract_words(audible_text: str) -> str:
    text = _PROSODIC_MARK.sub("", _NON_WORD.sub("", _BULLET.sub("", audible_text)))
    return " ".join(word for word in _COMPOUND_JOINER.sub(" ", text).split() if any(map(str.isalnum, word)))
