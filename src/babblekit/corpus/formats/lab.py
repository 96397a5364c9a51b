"""Read label files with one segment on each line: HTK, HTS and Festival `.lab`, and those of TIMIT and Buckeye."""

import re

from babblekit.corpus.formats.label_content import build_labels, detect_content
from babblekit.corpus.phone_set import UNLABELLED
from babblekit.corpus.records import Interval, Labels, Tier
from babblekit.corpus.text_io import CORRECT_LINE_REMEDY, Line, parse_number, read_fields
from babblekit.errors import FileError

_HTK_TICKS_PER_SECOND = 10_000_000
_HTK_ALTERNATIVE_SEPARATOR = ["///"]
_FESTIVAL_HEADER_END = ["#"]
_REQUIRED_FIELD_COUNT = 3
_MODEL_NAME_CHARACTERS = frozenset("-['\"")  # of contexts, states and quoted names

_TIME = re.compile(r"-?[\d.,]*\d(?:[eE][-+]?\d+)?")
_CONTEXT_LABEL = re.compile(r"[^-]+-(?P<phone>[^+]+)\+[^+].*")
_STATE_LABEL = re.compile(r"(?P<model>.+)\[(?P<state>\d+)\]")
_HVITE_STATE = re.compile(r"s\d+")
_HVITE_SCORE = re.compile(r"-?\d+\.\d+")
_HTK_ESCAPE = re.compile(rb"""\\(?:(?P<octal>[0-3][0-7]{2})|(?P<character>[\\'"]))""")


def read_lab(path: str) -> Labels | None:
    """Read a Festival, HTK or HTS label file. Return None if it has no times: aligners keep transcripts in `.lab`."""
    lines = _read_lines(path)
    for index, (_, fields) in enumerate(lines):
        if fields == _FESTIVAL_HEADER_END:
            return _build_detected_labels(path, _parse_festival_lines(path, lines[index + 1 :]))
        if _starts_with_times(fields):
            return _parse_htk_lines(path, lines)
    return None


def read_timit(path: str, rate: int) -> list[Interval]:
    """Read a `.phn` or `.wrd` file, and convert its sample indices to seconds at `rate` Hz."""
    lines = _read_lines(path, comment_prefixes=("#",))
    return [(start / rate, end / rate, label) for start, end, label in _parse_intervals(path, lines)]


def read_buckeye_phones(path: str) -> Labels:
    """Read a `.phones` file of the Buckeye corpus."""
    return Labels(path, phones=[Tier("", _read_buckeye_intervals(path))])


def read_buckeye_words(path: str) -> Labels:
    """Read a `.words` file of the Buckeye corpus, without the few words that it has with a negative duration."""
    intervals = _read_buckeye_intervals(path)
    valid_intervals = [(start, end, word) for start, end, word in intervals if start <= end]
    reversed_count = len(intervals) - len(valid_intervals)
    note = f"words that end before they start are dropped ({reversed_count})" if reversed_count else ""
    return Labels(path, words=[Tier("", valid_intervals)], note=note)


def _read_buckeye_intervals(path: str) -> list[Interval]:
    """Parse Festival's layout, in which a line may lack its label."""
    lines = _read_lines(path)
    header_end = next((index for index, (_, fields) in enumerate(lines) if fields == _FESTIVAL_HEADER_END), None)
    if header_end is None:
        raise FileError(path, "no line with only `#` ends its header", "Restore it or remove it")
    padded_lines = [(line_number, [*fields, UNLABELLED]) for line_number, fields in lines[header_end + 1 :]]
    intervals = []
    for start, end, label in _parse_festival_lines(path, padded_lines):
        is_split_tag = label.startswith("<") and not label.endswith(">")  # <LAUGH-you know> has a space
        intervals.append((start, end, UNLABELLED if is_split_tag else label.removesuffix("+1")))
    return intervals


def _read_lines(path: str, comment_prefixes: tuple[str, ...] = ()) -> list[Line]:
    lines = read_fields(path, comment_prefixes)
    if not lines:
        raise FileError(path, "the file is empty", "Restore it or remove it")
    return lines


def _starts_with_times(fields: list[str]) -> bool:
    return len(fields) > 1 and all(_TIME.fullmatch(field) for field in fields[:2])


def _parse_festival_lines(path: str, lines: list[Line]) -> list[Interval]:
    """Parse `END COLOUR PHONE` lines. Each interval starts where the previous one ends."""
    intervals = []
    start = 0.0
    for line_number, fields in lines:
        if len(fields) < _REQUIRED_FIELD_COUNT:
            raise FileError(path, f"line {line_number} is not `END COLOUR PHONE`", CORRECT_LINE_REMEDY)
        end_text, _colour, label, *_ = fields
        end = parse_number(end_text, path, line_number)
        phone, _, _ = label.partition(";")  # further xlabel fields follow a semicolon
        intervals.append((start, end, phone or ";"))
        start = end
    return intervals


def _parse_htk_lines(path: str, lines: list[Line]) -> Labels:
    """Parse the first transcription in an HTK or HTS label file, and reduce its model names to phones."""
    lines = [(line_number, fields) for line_number, fields in lines if not fields[0].startswith("#")]
    separator_indices = [index for index, (_, fields) in enumerate(lines) if fields == _HTK_ALTERNATIVE_SEPARATOR]
    first_transcription = lines[: separator_indices[0]] if separator_indices else lines
    intervals = _parse_intervals(path, _convert_hvite_states(first_transcription))
    # HTK writes integer ticks of 100 ns. Editors that use the same layout write seconds, with decimals.
    if all(start.is_integer() and end.is_integer() for start, end, _ in intervals):
        intervals = [
            (start / _HTK_TICKS_PER_SECOND, end / _HTK_TICKS_PER_SECOND, _unescape_htk_label(label))
            for start, end, label in intervals
        ]
    labels = _build_detected_labels(path, _convert_models_to_phones(intervals))
    if separator_indices:
        labels.note = "only the first of its alternative transcriptions is used"
    return labels


def _build_detected_labels(path: str, intervals: list[Interval]) -> Labels:
    return build_labels(path, [Tier("", intervals)], detect_content(intervals))


def _parse_intervals(path: str, lines: list[Line]) -> list[Interval]:
    """Parse `START END LABEL` lines, in the file's own time unit. Further fields are ignored."""
    for line_number, fields in lines:
        if len(fields) < _REQUIRED_FIELD_COUNT:
            raise FileError(path, f"line {line_number} is not `START END PHONE`", CORRECT_LINE_REMEDY)
    return [
        (parse_number(start, path, line_number), parse_number(end, path, line_number), label)
        for line_number, (start, end, label, *_) in lines
    ]


def _convert_hvite_states(lines: list[Line]) -> list[Line]:
    """Rewrite HVite's state alignment (`s2 SCORE a`, `s3 SCORE`) as `a[2]`, `a[3]`. Other files are unchanged."""
    converted_lines = []
    model = ""
    for line_number, fields in lines:
        if len(fields) < _REQUIRED_FIELD_COUNT:
            return lines
        start, end, state, *extra_fields = fields
        if not _HVITE_STATE.fullmatch(state):
            return lines
        model = next((field for field in extra_fields if not _HVITE_SCORE.fullmatch(field)), model)
        label = f"{model}[{state.removeprefix('s')}]" if model else state
        converted_lines.append((line_number, [start, end, label]))
    return converted_lines


def _unescape_htk_label(label: str) -> str:
    """Undo HTK's escapes: a backslash before a quotation mark or backslash, and octal codes for non-ASCII bytes."""
    if "\\" not in label:
        return label
    data = _HTK_ESCAPE.sub(lambda match: match["character"] or bytes([int(match["octal"], 8)]), label.encode())
    return data.decode(errors="backslashreplace")


def _convert_models_to_phones(intervals: list[Interval]) -> list[Interval]:
    """Take the central phone of context-dependent names (`a^b-c+d=e`), and merge the states `[2]`, `[3]` of each."""
    if _MODEL_NAME_CHARACTERS.isdisjoint("".join(label for _, _, label in intervals)):
        return intervals
    phone_intervals: list[Interval] = []
    previous_match = None
    is_context_dependent = any(_CONTEXT_LABEL.fullmatch(label) for _, _, label in intervals)
    for start, end, label in intervals:
        if len(label) > 2 and label[0] == label[-1] in "'\"":
            label = label[1:-1]
        match = _STATE_LABEL.fullmatch(label)
        model = match["model"] if match else label
        if match and previous_match and _is_later_state(match, previous_match):
            start, _, _ = phone_intervals.pop()
        previous_match = match
        phone = _get_central_phone(model) if is_context_dependent else model
        phone_intervals.append((start, end, phone))
    return phone_intervals


def _is_later_state(match: re.Match[str], previous_match: re.Match[str]) -> bool:
    return match["model"] == previous_match["model"] and int(match["state"]) > int(previous_match["state"])


def _get_central_phone(model: str) -> str:
    if match := _CONTEXT_LABEL.fullmatch(model):
        return match["phone"]
    # At a word boundary HTK writes a biphone: `c+d` or `b-c`.
    without_right_context, _, _ = model.partition("+")
    _, _, phone = without_right_context.rpartition("-")
    return phone or model
