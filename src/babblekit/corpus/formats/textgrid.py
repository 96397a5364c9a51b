"""Read and write Praat's TextGrids.

The long and short text formats are parsed here, because Praat's reader silently drops the interval after one of zero
length, and trusts an interval count that an edit has made wrong. The binary and chronological formats, which only
Praat writes, are converted by Praat.
"""

import functools
import os
import re
import tempfile
import warnings
from collections.abc import Mapping, Sequence

from babblekit.corpus.formats.tiers import NamedTier, select_tiers
from babblekit.corpus.records import Interval, Labels
from babblekit.corpus.text_io import decode_unicode, read_bytes
from babblekit.errors import FileError

# The tokens of a TextGrid are its quoted strings and free-standing numbers. Everything else is a comment.
_KEYWORD_TEXT = r"[ \r\nA-Za-z=:]*+"  # most of a file, and twice as fast to skip as with the general class below
_TOKEN = re.compile(
    rf"""
    {_KEYWORD_TEXT}
    (?:
        (?: \[[^\]\r\n"]{{0,20}}+\]     # an index in brackets
          | ![^\r\n]*+                  # a comment to the end of the line
          | [^"!\[\d.+-]                # a character that can't start a token
          | (?<=[^\s=])[\d.+-]++        # digits within a word
          | \[                          # an unmatched bracket
        )
        {_KEYWORD_TEXT}
    )*+
    ( [\d.+-][^\s"!]*+                  # a number
    | "[^"]*+(?:""[^"]*+)*+"            # a string, in which a quotation mark is doubled
    | "                                 # an unmatched quotation mark
    | $
    )""",
    re.VERBOSE,
)
# The file header is: file type, object class, xmin, xmax, tier count.
_TIER_COUNT_INDEX = 4
# A tier header is: class, name, xmin, xmax, item count.
_TIER_NAME_OFFSET = 1
_TIER_END_OFFSET = 3
_ITEM_COUNT_OFFSET = 4
_TIER_HEADER_LENGTH = 5
_INTERVAL_TIER = '"IntervalTier"'
_TOKENS_PER_ITEM = {_INTERVAL_TIER: 3, '"TextTier"': 2}  # (xmin, xmax, text) and (time, mark)

_SIGNATURE_CHARACTERS = 60
_SAVE_AGAIN_REMEDY = "Restore the file, or mend it and save it again from Praat"


def read_textgrid(path: str, tier_name: str | None) -> Labels:
    """Read the phone and word tiers of a TextGrid.

    Args:
        path: A TextGrid in any of Praat's formats.
        tier_name: The name or number of the phone tier, or None to detect it.
    """
    notes: list[str] = []
    labels = select_tiers(path, read_tiers(path, notes), tier_name)
    labels.note = "; ".join(filter(None, [*notes, labels.note]))
    return labels


def read_tiers(path: str, notes: list[str] | None = None) -> list[NamedTier]:
    """Return every tier of a TextGrid. A description of each wrong interval count is appended to `notes`."""
    return _parse_textgrid(path, _read_as_text(path), [] if notes is None else notes)


def format_textgrid(duration: float, tiers: Mapping[str, Sequence[Interval]]) -> str:
    """Return a TextGrid in the long text format. Each tier's intervals must cover 0 to `duration` seconds."""
    lines = [
        'File type = "ooTextFile"',
        'Object class = "TextGrid"',
        "",
        "xmin = 0",
        f"xmax = {duration!r}",
        "tiers? <exists>",
        f"size = {len(tiers)}",
        "item []:",
    ]
    for tier_number, (name, intervals) in enumerate(tiers.items(), 1):
        lines += [
            f"    item [{tier_number}]:",
            '        class = "IntervalTier"',
            f"        name = {_quote_string(name)}",
            "        xmin = 0",
            f"        xmax = {duration!r}",
            f"        intervals: size = {len(intervals)}",
        ]
        for interval_number, (start, end, text) in enumerate(intervals, 1):
            lines += [
                f"        intervals [{interval_number}]:",
                f"            xmin = {start!r}",
                f"            xmax = {end!r}",
                f"            text = {_quote_string(text)}",
            ]
    return "\n".join(lines) + "\n"


def _read_as_text(path: str) -> str:
    """Return a TextGrid's content in the long or short text format."""
    data = read_bytes(path)
    if data.startswith(b"ooBinaryFile"):
        return _convert_with_praat(path, data)
    try:
        text = decode_unicode(data)
    except UnicodeDecodeError:
        text = data.decode("latin-1")  # Praat's rule for a file that is not valid Unicode
    if "chronological TextGrid" in text[:_SIGNATURE_CHARACTERS]:
        return _convert_with_praat(path, data)
    return text


def _parse_textgrid(path: str, text: str, notes: list[str]) -> list[NamedTier]:
    tokens = _TOKEN.findall(text)
    while tokens and not tokens[-1]:
        tokens.pop()
    if len(tokens) < 2 or "ooTextFile" not in tokens[0] or not tokens[1].startswith('"TextGrid'):
        cause = "the file is not a TextGrid" if text.strip() else "the file is empty"
        raise FileError(path, cause, _SAVE_AGAIN_REMEDY)
    if len(tokens) == _TIER_COUNT_INDEX and "<absent>" in text:
        return []

    tiers = []
    index = _TIER_COUNT_INDEX + 1
    location = "the header"
    try:
        for tier_number in range(1, int(tokens[_TIER_COUNT_INDEX]) + 1):
            location = f"tier {tier_number}"
            tier, index = _parse_tier(path, tokens, index, notes)
            tiers.append(tier)
    except FileError:
        raise
    except IndexError:
        raise FileError(path, f"the file is cut short: it ends in {location}", _SAVE_AGAIN_REMEDY) from None
    except (KeyError, ValueError):
        cause = f"{location} is damaged: a time, a quotation mark or a count of intervals is wrong"
        raise FileError(path, cause, _SAVE_AGAIN_REMEDY) from None
    if index < len(tokens):
        raise FileError(path, "the file holds more tiers than it declares", _SAVE_AGAIN_REMEDY)
    return tiers


def _parse_tier(path: str, tokens: list[str], header_index: int, notes: list[str]) -> tuple[NamedTier, int]:
    """Parse the tier whose header starts at `tokens[header_index]`. Return it and the index of the next token."""
    tier_class = tokens[header_index]
    item_length = _TOKENS_PER_ITEM[tier_class]
    name = _unquote_string(tokens[header_index + _TIER_NAME_OFFSET])
    declared_count = int(tokens[header_index + _ITEM_COUNT_OFFSET])
    index = header_index + _TIER_HEADER_LENGTH
    item_tokens = tokens[index : index + item_length * declared_count]
    if len(item_tokens) != item_length * declared_count:
        extent = f"{len(item_tokens) // item_length} of the {declared_count} intervals that tier {name!r} declares"
        raise FileError(path, f"the file is cut short: it ends after {extent}", _SAVE_AGAIN_REMEDY)
    index += len(item_tokens)

    # The next tier starts with a string, so a number here starts an item beyond the declared count.
    extra_count = 0
    ignored_count = 0
    while index < len(tokens) and not tokens[index].startswith('"'):
        item_start, tier_end = _parse_times([tokens[index], tokens[header_index + _TIER_END_OFFSET]])
        if item_start < tier_end:
            item_tokens += [tokens[index + offset] for offset in range(item_length)]  # IndexError if truncated
        else:
            ignored_count += 1
        extra_count += 1
        index += item_length
    if extra_count:
        handling = f"{ignored_count} past the tier's own end went unused" if ignored_count else "all are read"
        actual_count = declared_count + extra_count
        notes.append(f"tier {name!r} declares {declared_count} intervals and holds {actual_count}; {handling}")

    if tier_class != _INTERVAL_TIER:
        return (name, None), index
    starts = _parse_times(item_tokens[0::item_length])
    ends = _parse_times(item_tokens[1::item_length])
    texts = map(_unquote_string, item_tokens[2::item_length])
    return (name, list(zip(starts, ends, texts, strict=True))), index


def _parse_times(tokens: list[str]) -> list[float]:
    try:
        return list(map(float, tokens))  # faster than replacing a decimal comma in each token
    except ValueError:
        return [float(token.replace(",", ".")) for token in tokens]


def _quote_string(text: str) -> str:
    return '"' + text.replace('"', '""') + '"'


@functools.lru_cache(maxsize=4096)
def _unquote_string(token: str) -> str:
    if token[0] != '"' or len(token) < 2:
        raise ValueError(f"token must be a quoted string; got {token!r}")
    return token[1:-1].replace('""', '"')


def _convert_with_praat(path: str, data: bytes) -> str:
    """Convert the content `data` of a TextGrid to the short text format."""
    import parselmouth

    with tempfile.TemporaryDirectory() as directory, warnings.catch_warnings():
        warnings.simplefilter("error", parselmouth.PraatWarning)  # Praat only warns when it skips content
        copy_path = os.path.join(directory, "copy.TextGrid")  # Praat can't open every file name
        with open(copy_path, "wb") as file:
            file.write(data)
        try:
            parselmouth.read(copy_path).save_as_short_text_file(copy_path)
        except (parselmouth.PraatError, parselmouth.PraatFatal, parselmouth.PraatWarning, UnicodeError) as error:
            reason = str(error).replace(copy_path, os.path.basename(path)).splitlines()[0].rstrip(".")
            raise FileError(path, f"Praat can't read it ({reason})", _SAVE_AGAIN_REMEDY) from None
        return decode_unicode(read_bytes(copy_path), errors="replace")
