"""Read files that may label many recordings: CSV or TSV tables of segments or turns.

Labels are returned by the recording name in the file. A table without a recording column has the key "".
"""

from collections import defaultdict
from collections.abc import Iterable
from itertools import chain, islice

from babblekit.corpus.formats.label_content import Content, build_labels, detect_content
from babblekit.corpus.formats.tiers import select_tiers
from babblekit.corpus.records import Interval, Labels, Tier
from babblekit.corpus.speaker_codes import is_speaker_code
from babblekit.corpus.text_io import MISSING_VALUES, parse_number, read_table
from babblekit.errors import FileError

RECORDING_ALIASES = ("file", "filename", "file_name", "id", "utterance", "utt", "audio", "wav", "path", "recording_id")
SPEAKER_ALIASES = (
    "talker", "participant", "speaker_id", "spk", "speaker_name", "talker_id", "participant_id", "spk_id",
)  # fmt: skip
_TIME_DECIMALS = 9

_IntervalsBySpeakerAndTier = dict[tuple[str, str], list[Interval]]


def _list_time_aliases(*names: str) -> tuple[str, ...]:
    units = ("", "_s", "_sec", "_seconds")
    return tuple(name + infix + unit for name in names for infix in ("", "_time", "time") for unit in units)


_COLUMN_ALIASES = {
    "recording": (*RECORDING_ALIASES, "uid", "uri"),
    "speaker": SPEAKER_ALIASES,
    "start": _list_time_aliases("start", "begin", "onset", "tmin", "xmin"),
    "end": _list_time_aliases("end", "stop", "offset", "tmax", "xmax"),
    "duration": _list_time_aliases("duration", "dur"),
    "phone": ("phones", "phoneme", "ph"),
    "label": (),
    "tier": (),
    "type": (),
    "text": (),
}


def compute_end_time(start: float, duration: float) -> float:
    """Return `start + duration`, rounded so that floating-point error does not make adjacent intervals overlap."""
    return round(start + duration, _TIME_DECIMALS)


def shift_intervals(intervals: Iterable[Interval], offset: float) -> list[Interval]:
    """Return `intervals` with `offset` seconds added to their times."""
    return [(compute_end_time(offset, start), compute_end_time(offset, end), text) for start, end, text in intervals]


def read_segments(path: str, tier_name: str | None) -> dict[str, Labels] | None:
    """Read a table with a row for each segment. Return None if it lacks the columns of such a table.

    Args:
        path: A CSV or TSV file.
        tier_name: The name or number of the phone tier, or None to detect it. Ignored if the table has no tiers.
    """
    rows = read_table(path, _COLUMN_ALIASES, _is_segment_header)
    if rows is None:
        return None
    first_rows = list(islice(rows, 1))
    first_row = next((row for _, row in first_rows), {})
    is_turn_table = bool(first_row) and not _has_labels(set(first_row))
    if is_turn_table and not is_speaker_code(first_row["speaker"]):  # any table of measurements may have these columns
        return None
    intervals_by_recording: dict[str, _IntervalsBySpeakerAndTier] = defaultdict(lambda: defaultdict(list))
    for line_number, row in chain(first_rows, rows):
        if row.get("recording") == "":
            raise FileError(path, f"line {line_number} names no recording", "Fill in that cell")
        interval = _parse_interval(row, path, line_number)
        speaker = "" if row.get("speaker", "") in MISSING_VALUES else row["speaker"]
        intervals_by_recording[row.get("recording", "")][speaker, _get_tier_name(row)].append(interval)
    content: Content = "speakers" if is_turn_table else "phones"
    if "label" in first_row and "phone" not in first_row:
        unnamed_tiers = (
            intervals for tiers in intervals_by_recording.values() for (_, name), intervals in tiers.items() if not name
        )
        content = detect_content(list(chain.from_iterable(unnamed_tiers)))
    return {name: _build_labels(path, tiers, tier_name, content) for name, tiers in intervals_by_recording.items()}


def _has_labels(columns: set[str]) -> bool:
    return not columns.isdisjoint({"phone", "label"}) or {"tier", "text"} <= columns


def _is_segment_header(columns: set[str]) -> bool:
    has_times = "start" in columns and not columns.isdisjoint({"end", "duration"})
    return has_times and (_has_labels(columns) or "speaker" in columns)


def _parse_interval(row: dict[str, str], path: str, line_number: int) -> Interval:
    start = parse_number(row["start"], path, line_number)
    if "end" in row:
        end = parse_number(row["end"], path, line_number)
    else:
        end = compute_end_time(start, parse_number(row["duration"], path, line_number))
    if "phone" in row:
        return start, end, row["phone"]
    if "label" in row:
        return start, end, row["label"]
    return start, end, row["text"] if "tier" in row and "text" in row else row["speaker"]


def _get_tier_name(row: dict[str, str]) -> str:
    if "tier" in row:
        return row["tier"]
    # The Montreal Forced Aligner calls its tier column "Type". Other tables use that name for a phone's class.
    return row["type"] if row.get("type") in ("words", "phones") else ""


def _build_labels(path: str, tiers: _IntervalsBySpeakerAndTier, tier_name: str | None, content: Content) -> Labels:
    """Select one recording's phone and word tiers. In a table without tier names, all rows are of `content`."""
    if content == "speakers" or not any(name for _, name in tiers):
        return build_labels(path, [Tier(speaker, intervals) for (speaker, _), intervals in tiers.items()], content)
    named_tiers = [
        (f"{speaker} - {name}" if speaker else name, intervals) for (speaker, name), intervals in tiers.items()
    ]
    return select_tiers(path, named_tiers, tier_name)
