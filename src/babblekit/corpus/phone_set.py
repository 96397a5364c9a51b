"""Normalise the labels of any format to phones, and apply the user's phone map."""

import functools
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Mapping

from babblekit.corpus.phonetics import ARPABET, ARPABET_VOWELS, SILENCE

UNLABELLED = "spn"
"""The phone of speech or noise without a phone label, after Kaldi's "spoken noise"."""

_SILENCE_LABELS = frozenset(
    {"", "sil", "sp", "pau", "h#", "epi", "ssil", "silence", "pause", "#", "_"}
    | {"<p:>", "<p>", "<sil>", "[sil]", "!sil", "<eps>", "<s>", "</s>", "{sl}"}
)
_NOISE_LABELS_THAT_ARE_WORDS = frozenset(
    {"laugh", "laughter", "breath", "cough", "unknown", "exclude", "cutoff", "error"}
)
_NOISE_LABELS = frozenset(
    {"spn", "nsn", "unk", "noise", "<unk>", "[unk]", "<noise>", "[noise]", "<spoken_noise>", "<usb>", "<nib>"}
    | {"+spn+", "+nsn+", "{ns}", "{br}", "{cg}", "{lg}", "{ls}"}
    | {"iver", "vocnoise", "iver-laugh", "b_third_spkr", "e_third_spkr", "brth", "oov", "xxx", "****"}
    | _NOISE_LABELS_THAT_ARE_WORDS
)
# Any other tag: DoReCo's <<fp>e>, Buckeye's {B_TRANS}, Switchboard's [laughter], Sphinx's ++um++. The minimum lengths
# exclude a phone in square brackets, and SAMPA's vowels { and }.
_NOISE_TAG = re.compile(r"<.+>|\{[a-z][^{}]+\}|\[[a-z_ -]{4,}\]|\++[a-z_]{2,}\++")
_ARPABET_NOISE_LABELS = frozenset({"br", "cg", "lg", "ls", "ns", "lau", "err"})  # in other systems these may be phones
_ERROR_TAG = re.compile(r"[^,]+,(?P<perceived>[^,]+), ?[sda]", re.IGNORECASE)  # L2-ARCTIC: CANONICAL,PERCEIVED,TYPE
_KALDI_POSITION_SUFFIX = re.compile(r"(?<=.)_[BEIS]$")
_PRAAT_TRIGRAPH = re.compile(r"\\[^_`\s]\S")  # excludes X-SAMPA, whose backslash ends a symbol or precedes _ or `
_STRESS_DIGITS = "012"
_MAX_NON_ARPABET_FRACTION = 0.2


def normalise_phone_labels(
    label_counts: Mapping[str, Counter[str]], phone_map: Mapping[str, str]
) -> dict[str, dict[str, str]]:
    """Return the phone for each label of each speaker.

    Labels of silence and noise are unified, Praat's trigraphs are converted, and Kaldi's position suffixes and
    ARPAbet's stress digits are removed. Speakers who are transcribed in ARPAbet get the more frequent letter case.
    Other labels keep their case, which is distinctive in SAMPA. `phone_map` is applied last.

    Args:
        label_counts: For each speaker, the frequency of each label as the files spell it.
        phone_map: Replacement phones. A key may be a label as the files spell it or in its normalised form.
    """
    cleaned_labels = {label: _clean_label(label) for counts in label_counts.values() for label in counts}
    arpabet_counts = {
        speaker: counts for speaker, counts in label_counts.items() if _is_arpabet(counts, cleaned_labels)
    }
    convert_case = _choose_arpabet_case(arpabet_counts.values(), cleaned_labels)
    upper_case_map = {label.upper(): phone for label, phone in phone_map.items()}

    def look_up(label: str, phone: str) -> str | None:
        return phone_map.get(label.strip()) or phone_map.get(cleaned_labels[label]) or phone_map.get(phone)

    def convert_arpabet_label(label: str) -> str:
        cleaned = cleaned_labels[label]
        code = _get_arpabet_code(cleaned)
        phone = convert_case(code) if code else cleaned
        if cleaned.casefold() in _ARPABET_NOISE_LABELS:
            phone = UNLABELLED
        mapped = look_up(label, phone) or upper_case_map.get(cleaned.upper()) or upper_case_map.get(phone.upper())
        if not mapped:
            return phone
        return convert_case(mapped) if mapped.upper() in ARPABET else mapped

    def convert_other_label(label: str) -> str:
        phone = cleaned_labels[label]
        if phone.isupper():  # in lower case, `ao1` and `er2` may be Pinyin with tone digits
            phone = _get_arpabet_code(phone) or phone
        return look_up(label, phone) or phone

    phones_by_speaker = {}
    for speaker, counts in label_counts.items():
        convert_label = convert_arpabet_label if speaker in arpabet_counts else convert_other_label
        phones_by_speaker[speaker] = {label: convert_label(label) for label in counts}
    return phones_by_speaker


def find_unmatched_labels(label_counts: Mapping[str, Counter[str]], phone_map: Mapping[str, str]) -> list[str]:
    """Return the keys of `phone_map` that equal no label, before or after normalisation, in any letter case."""
    spellings = set()
    for phones_by_label in normalise_phone_labels(label_counts, {}).values():
        spellings |= {spelling.strip().upper() for spelling in (*phones_by_label, *phones_by_label.values())}
    return [label for label in phone_map if label.upper() not in spellings]


@functools.lru_cache(maxsize=4096)
def classify_non_speech(label: str) -> str | None:
    """Return `SILENCE` or `UNLABELLED` if `label` is a conventional mark of silence or noise, and otherwise None."""
    key = label.casefold()
    if key in _SILENCE_LABELS:
        return SILENCE
    if key in _NOISE_LABELS or _NOISE_TAG.fullmatch(key):
        return UNLABELLED
    return None


def is_word(text: str) -> bool:
    """Return whether `text` is anything other than a mark of silence or noise."""
    text = text.strip()
    return text.casefold() in _NOISE_LABELS_THAT_ARE_WORDS or not classify_non_speech(text)


def remove_position_suffix(label: str) -> str:
    """Return `label` without Kaldi's mark of its position in the word."""
    return _KALDI_POSITION_SUFFIX.sub("", label)


def _clean_label(label: str) -> str:
    """Apply the steps of normalisation that don't depend on the transcription system. The result is never empty."""
    if _PRAAT_TRIGRAPH.search(label):
        label = _convert_praat_trigraphs(label)
    label = " ".join(unicodedata.normalize("NFC", label).split())
    label = remove_position_suffix(label)
    if match := _ERROR_TAG.fullmatch(label):
        perceived = match["perceived"].strip(" *")  # an asterisk marks an accented variant
        label = UNLABELLED if perceived.casefold() == "err" else perceived
    return classify_non_speech(label) or label


def _convert_praat_trigraphs(label: str) -> str:
    from parselmouth.praat import call

    grid = call("Create TextGrid", 0, 1, "phones", "")
    call(grid, "Set interval text", 1, 1, label)
    call(grid, "Convert to Unicode")
    return call(grid, "Get label of interval", 1, 1)


def _get_arpabet_code(label: str) -> str | None:
    """Return the upper-case ARPAbet code of `label` without a vowel's stress digit, or None if it is not ARPAbet."""
    code = label.upper()
    if code[-1] in _STRESS_DIGITS and code[:-1] in ARPABET_VOWELS:
        return code[:-1]
    return code if code in ARPABET else None


def _is_arpabet(counts: Counter[str], cleaned_labels: Mapping[str, str]) -> bool:
    """Return whether most of a speaker's phone tokens are ARPAbet, including at least one vowel."""
    code_counts: Counter[str | None] = Counter()
    for label, count in counts.items():
        if cleaned_labels[label].casefold() not in (SILENCE, UNLABELLED, *_ARPABET_NOISE_LABELS):
            code_counts[_get_arpabet_code(cleaned_labels[label])] += count
    has_vowel = any(code in ARPABET_VOWELS for code in code_counts)
    return has_vowel and code_counts[None] <= _MAX_NON_ARPABET_FRACTION * code_counts.total()


def _choose_arpabet_case(
    speaker_counts: Iterable[Counter[str]], cleaned_labels: Mapping[str, str]
) -> Callable[[str], str]:
    """Return `str.lower` if most ARPAbet tokens are in lower case, and otherwise `str.upper`."""
    lower_case_count = 0
    other_count = 0
    for counts in speaker_counts:
        for label, count in counts.items():
            if not _get_arpabet_code(cleaned_labels[label]):
                continue
            if cleaned_labels[label].islower():
                lower_case_count += count
            else:
                other_count += count
    return str.lower if lower_case_count > other_count else str.upper
