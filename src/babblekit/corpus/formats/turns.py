"""Read speaker turns from RTTM, LENA's `.its` and CHAT's media bullets."""

import io
import re
from itertools import takewhile
from xml.etree import ElementTree

from babblekit.corpus.formats import chat
from babblekit.corpus.formats.tables import compute_end_time
from babblekit.corpus.records import Labels, Turn
from babblekit.corpus.speaker_codes import AMBIGUOUS_CHILD_CODE, LENA_NON_VOICE_CODES
from babblekit.corpus.text_io import (
    CORRECT_LINE_REMEDY,
    MAX_QUOTED_CHARACTERS,
    parse_number,
    read_bytes,
    read_fields,
    read_text,
)
from babblekit.errors import FileError

_RTTM_LINE_TYPES = frozenset({
    "SEGMENT", "NOSCORE", "NO_RT_METADATA", "LEXEME", "NON-LEX", "NON-SPEECH", "FILLER", "EDIT", "IP", "SU", "CB",
    "A/P", "SPEAKER", "SPKR-INFO",
})  # fmt: skip
_RTTM_FIELDS = ("SPEAKER", "RECORDING", "CHANNEL", "START", "DURATION", "<NA>", "<NA>", "NAME")
_RTTM_TRAILING_FIELD_COUNT = 2  # confidence and lookahead time
_NUMBER = re.compile(r"[-+]?[\d.,]+(?:[eE][-+]?\d+)?")
_LENA_TIME = re.compile(r"PT?(?:(\d+)H)?(?:(\d+)M)?(\d+(?:\.\d+)?)S")
_EXPORT_AGAIN_REMEDY = "Export it again from LENA"


def read_rttm(path: str) -> dict[str, Labels]:
    """Return the turns by recording name. Lines of types other than SPEAKER are ignored."""
    labels: dict[str, Labels] = {}
    for line_number, fields in read_fields(path, comment_prefixes=(";;", "#")):
        line_type = fields[0].upper()
        if line_type not in _RTTM_LINE_TYPES or len(fields) < len(_RTTM_FIELDS):
            raise FileError(path, f"line {line_number} is not `{' '.join(_RTTM_FIELDS)}`", CORRECT_LINE_REMEDY)
        if line_type == "SPEAKER":
            _, recording, _channel, start_text, duration_text, _, _, *last_fields = _join_recording_name(fields)
            name_parts = takewhile(lambda field: field != "<NA>", last_fields[:-_RTTM_TRAILING_FIELD_COUNT])
            speaker = " ".join(name_parts) or last_fields[0]
            start = parse_number(start_text, path, line_number)
            end = compute_end_time(start, parse_number(duration_text, path, line_number))
            labels.setdefault(recording, Labels(path)).turns.append(Turn(start, end, speaker))
    return labels


def list_rttm_recordings(path: str) -> set[str]:
    """Return the recordings that a malformed RTTM file names, or an empty set if the list may be incomplete."""
    try:
        text = read_text(path)
    except FileError:
        return set()
    names = set()
    for line in text.splitlines():
        match _join_recording_name(line.split()):
            case [line_type, recording, *_] if line_type.upper() in _RTTM_LINE_TYPES:
                names.add(recording)
    may_be_truncated = len(names) > 1 and not text.endswith(("\n", "\r"))
    return set() if may_be_truncated else names


def _join_recording_name(fields: list[str]) -> list[str]:
    """Rejoin a recording name that has spaces. It ends before the channel, two numbers and a field of text."""
    for channel_index in range(2, len(fields) - len(_RTTM_FIELDS) + 3):
        start, duration, orthography = map(_NUMBER.fullmatch, fields[channel_index + 1 : channel_index + 4])
        if start and duration and not orthography:
            return [fields[0], " ".join(fields[1:channel_index]), *fields[channel_index:]]
    return fields


def read_chat_turns(path: str) -> Labels:
    """Return a turn for each utterance of a CHAT file that has a media bullet, and the target child's code and age."""
    header = chat.read_chat_header(path)
    target_codes = [code for code, role in header.roles.items() if role == "Target_Child"]
    labels = Labels(path, key_child_codes=(AMBIGUOUS_CHILD_CODE, *target_codes), age_months=header.age_months)
    untimed_count = 0
    for start, end, speaker, _ in chat.read_chat(path):
        if start is None or end is None:
            untimed_count += 1
        elif speaker not in LENA_NON_VOICE_CODES:  # HomeBank has LENA's output as CHAT
            labels.turns.append(Turn(start, end, speaker))
    if untimed_count:
        labels.note = f"utterances without a media bullet give no turns ({untimed_count})"
    return labels


def read_its(path: str) -> Labels:
    """Return the turns of a LENA file, with its codes as speakers: FAN, MAN, CHN, CXN, OLN, TVN and their far forms."""
    labels = Labels(path)
    try:
        for _, element in ElementTree.iterparse(io.BytesIO(read_bytes(path))):
            if element.tag == "Segment" and element.attrib["spkr"] not in LENA_NON_VOICE_CODES:
                start = _parse_lena_time(path, element.attrib["startTime"])
                end = _parse_lena_time(path, element.attrib["endTime"])
                labels.turns.append(Turn(start, end, element.attrib["spkr"]))
            root_tag = element.tag  # the root element ends last
            element.clear()
    except (ElementTree.ParseError, LookupError) as error:
        raise FileError(path, f"the LENA file is damaged or cut short ({error})", _EXPORT_AGAIN_REMEDY) from None
    if root_tag != "ITS":
        raise FileError(path, "the file is not LENA's ITS", _EXPORT_AGAIN_REMEDY)
    return labels


def _parse_lena_time(path: str, text: str) -> float:
    """Convert an ISO 8601 duration to seconds."""
    match = _LENA_TIME.fullmatch(text)
    if not match:
        raise FileError(path, f"{text[:MAX_QUOTED_CHARACTERS]!r} is not a time such as PT12.50S", _EXPORT_AGAIN_REMEDY)
    hours, minutes, seconds = map(float, match.groups(default="0"))
    return 3600 * hours + 60 * minutes + seconds
