"""The speaker codes of LENA, the Voice Type Classifier (VTC), VCM, ACLEW and CHAT. Sets are in upper case."""

import re

ANY_SPEECH_CODE = "SPEECH"
"""VTC's label for the union of all speakers' turns."""
AMBIGUOUS_CHILD_CODE = "CHI"
"""The key child in CHAT, ACLEW and ChildProject, and any other child in VTC 1 and VCM."""
VTC_KEY_CHILD_CODES = frozenset({"KCHI", "CNS", "NCS"})
"""The codes that only VTC and VCM give to the key child."""
VCM_CODES = frozenset({"CNS", "NCS", "CRY", "OTH"})
"""The vocalisation types with which VCM replaces KCHI: canonical, non-canonical, crying and other."""
VTC_CODES = VCM_CODES | {"KCHI", "CHI", "FEM", "MAL", ANY_SPEECH_CODE}
"""Every label of VTC 1 and VCM."""
KEY_CHILD_CODES = VTC_KEY_CHILD_CODES | {"CHN", "CHF", "CHI", "CHI*", "CRY", "CHILD", "INFANT", "BABY", "TARGET_CHILD"}
"""The codes that mean the key child, unless the corpus shows that CHI is VTC's."""
LENA_NON_VOICE_CODES = frozenset({"SIL", "NON", "NOF"})
"""Silence, near noise and far noise."""
LENA_FAINT_CODES = frozenset({"FAF", "MAF", "CXF", "FUZ"})
"""The faint speech of women, men and other children, and faint sound of no class."""
ELECTRONIC_CODES = frozenset({"EE1", "EE2", "EE3", "FAE", "MAE", "UAE", "FCE", "MCE", "UCE"})
"""ACLEW's voices from a television, radio, telephone or toy."""
ROLE_NOUNS = frozenset({"CHILD", "INFANT", "BABY", "MOTHER", "FATHER", "ADULT", "CAREGIVER", "SIBLING"})
"""Names for speakers that are also words."""

_NAMED_CODES = (
    (VTC_CODES | KEY_CHILD_CODES | LENA_FAINT_CODES | ELECTRONIC_CODES | ROLE_NOUNS)
    | {"OCH", "FAN", "MAN", "CXN", "OLN", "OLF", "TVN", "TVF", "NON", "NOF"}
    | {"MOT", "MOT*", "FAT", "SIS", "BRO", "SIB", "INV", "EXP", "ADU", "GRM", "GRF", "PAR"}
)
_NUMBERED_CODE = re.compile(r"[FMUO][ACI]\d|(?:SPEAKER|SPK)[ _-]?(?:\d+|[A-Z])")  # ACLEW's FA1; a diariser's SPEAKER_00


def is_speaker_code(text: str) -> bool:
    """Return whether `text`, in any case, is a conventional name for a speaker or a class of speakers."""
    code = text.strip().upper()
    return code in _NAMED_CODES or _NUMBERED_CODE.fullmatch(code) is not None
