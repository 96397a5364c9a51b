"""What the report needs from the phone study besides its settings and tables."""

from collections.abc import Sequence
from dataclasses import dataclass

from babblekit.corpus.phonetics import Phone
from babblekit.corpus.records import Problem


@dataclass(frozen=True, kw_only=True)
class SpeakerSummary:
    """The amount of one speaker's labelled speech. The last three fields are None unless it was trained on."""

    name: str
    cut_count: int
    minutes: float
    train_frame_count: int | None = None
    test_frame_count: int | None = None
    test_cut_count: int | None = None


@dataclass(frozen=True, kw_only=True)
class CorpusSummary:
    """The corpus of one run.

    Attributes:
        recording_count: The number of recordings, labelled or not.
        duration_seconds: Their total duration.
        speaker_count: The number of speakers, labelled or not.
        phones: The phone set, silence included, in display order.
        labelled_speakers: The speakers whose labelled frames the study read.
        problems: The problems with the input files.
        digest: The hash of the corpus's content.
    """

    recording_count: int
    duration_seconds: float
    speaker_count: int
    phones: Sequence[Phone]
    labelled_speakers: Sequence[SpeakerSummary]
    problems: Sequence[Problem]
    digest: str


@dataclass(frozen=True, kw_only=True)
class PhoneTree:
    """One learner's hierarchical clustering of the phones `labels`, as a SciPy linkage matrix and in Newick format."""

    train_speaker: str
    learner: str
    labels: list[str]
    linkage: list[list[float]]
    newick: str
