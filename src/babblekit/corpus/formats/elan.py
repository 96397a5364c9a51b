"""Read ELAN's `.eaf` files.

pympi is not used because it refuses some valid files, such as one whose licence has no URL, and does not resolve times.
"""

import unicodedata
from collections.abc import Mapping
from pathlib import PureWindowsPath
from urllib.parse import unquote
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from babblekit.corpus.formats.tiers import MissingPhonesError, select_tiers
from babblekit.corpus.records import Interval, Labels, Tier
from babblekit.corpus.speaker_codes import is_speaker_code
from babblekit.corpus.text_io import read_bytes
from babblekit.errors import FileError

_Span = tuple[float | None, float | None]
"""The start and end of an annotation in seconds. An unaligned boundary is None."""


def read_eaf(path: str, tier_name: str | None) -> Labels:
    """Read the phones and words of an ELAN file, or else its turns, with times relative to the start of the recording.

    Args:
        path: The `.eaf` file.
        tier_name: The name or number of the phone tier, or None to detect it.

    Raises:
        FileError: The file is damaged, its phone tier is ambiguous, or a phone has no times of its own.
    """
    data = read_bytes(path)
    try:
        root = ElementTree.fromstring(data)
        spans = _resolve_spans(root, _get_time_origin_ms(path, root))
        elements = root.findall("TIER")
        tiers = [(element.attrib["TIER_ID"], _list_intervals(element, spans)) for element in elements]
    except FileError:
        raise
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        cause = f"the ELAN file is damaged or cut short ({error})"
        raise FileError(path, cause, "Restore it, or save it again from ELAN") from None
    # `select_tiers` returns the same list objects, so their identity leads back to the XML elements.
    elements_by_list_id = {id(intervals): element for (_, intervals), element in zip(tiers, elements, strict=True)}

    def get_element(tier: Tier) -> Element:
        return elements_by_list_id[id(tier.intervals)]

    def is_fully_aligned(tier: Tier) -> bool:
        return len(tier.intervals) == len(get_element(tier).findall("ANNOTATION"))

    for name, intervals in tiers:
        if is_speaker_code(name):  # unlike a TextGrid's empty interval, an annotation without text is still a turn
            intervals[:] = [(start, end, text.strip() or name) for start, end, text in intervals]
    labels = select_tiers(path, tiers, tier_name)
    for tier in labels.phones:
        if not is_fully_aligned(tier):
            cause = f"tier {get_element(tier).get('TIER_ID')!r} has annotations without times of their own"
            raise MissingPhonesError(path, cause, "Align them in ELAN, or choose another tier with --tier")
    speakers = {tier.speaker: tier.speaker or get_element(tier).get("PARTICIPANT", "") for tier in labels.phones}
    labels.phones = [Tier(speakers[tier.speaker], tier.intervals) for tier in labels.phones]
    labels.words = [Tier(speakers[tier.speaker], tier.intervals) for tier in labels.words if is_fully_aligned(tier)]
    return labels


def _get_time_origin_ms(path: str, root: Element) -> int:
    """Return the time in the recording at which ELAN's time axis starts.

    Each linked media file has its own origin. Those with the stem of `path` are preferred, and then audio files.
    """
    media = root.findall("HEADER/MEDIA_DESCRIPTOR")
    stem = _normalise_stem(path)
    media = [file for file in media if _normalise_stem(unquote(file.get("MEDIA_URL", ""))) == stem] or media
    media = [file for file in media if file.get("MIME_TYPE", "").startswith("audio")] or media
    origins = {int(file.get("TIME_ORIGIN", 0)) for file in media}
    if len(origins) > 1:
        cause = "its linked media have different offsets, and it is unclear which is the recording"
        raise FileError(path, cause, "Link the recording in ELAN, under the name that it has here")
    return max(origins, default=0)


def _normalise_stem(path: str) -> str:
    return unicodedata.normalize("NFC", PureWindowsPath(path).stem).casefold()  # splits at either kind of slash


def _resolve_spans(root: Element, origin_ms: int) -> dict[str, _Span]:
    """Return the span of each annotation by its ID. A reference annotation inherits the span of its parent."""
    times: dict[str, float | None] = {}
    for slot in root.iter("TIME_SLOT"):
        milliseconds = slot.get("TIME_VALUE")
        times[slot.attrib["TIME_SLOT_ID"]] = (origin_ms + int(milliseconds)) / 1000 if milliseconds else None
    spans = {
        element.attrib["ANNOTATION_ID"]: (
            times[element.attrib["TIME_SLOT_REF1"]],
            times[element.attrib["TIME_SLOT_REF2"]],
        )
        for element in root.iter("ALIGNABLE_ANNOTATION")
    }
    parent_ids = {
        element.attrib["ANNOTATION_ID"]: element.attrib["ANNOTATION_REF"] for element in root.iter("REF_ANNOTATION")
    }
    # Each pass resolves one more level of references.
    while inherited_spans := {
        child_id: spans[parent_id]
        for child_id, parent_id in parent_ids.items()
        if parent_id in spans and child_id not in spans
    }:
        spans |= inherited_spans
    return spans


def _list_intervals(tier: Element, spans: Mapping[str, _Span]) -> list[Interval]:
    """Return an interval for each distinct aligned span. Unaligned or subdivided annotations make the list shorter."""
    texts_by_span = {
        spans[annotation.attrib["ANNOTATION_ID"]]: annotation.findtext("ANNOTATION_VALUE", "")
        for annotation in tier.iterfind("ANNOTATION/*")
    }
    return [(start, end, text) for (start, end), text in texts_by_span.items() if start is not None and end is not None]
