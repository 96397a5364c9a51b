"""Caveats that the reports of several commands share."""

SPECTROGRAMS_OMITTED = (
    "Spectrograms of the recordings and their reconstructions are left out, since speech can be recovered from them. "
    "Add --include-audio to see them."
)
UNVALIDATED_CLASSIFIER = (
    "The vocalisation classifier has not been validated on real babble. It was tested on adults' words, infants' cries "
    "and sustained vowels, also shifted to an infant's pitch and formants. It has no category for crying or laughing."
)
