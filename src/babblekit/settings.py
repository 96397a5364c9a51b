"""Each study's settings, which define its options, its keywords in Python and its keys in settings.toml."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BeforeValidator, Field, field_validator

from babblekit.config.base import SeededConfig
from babblekit.config.ear import (
    DEFAULT_ROUND_COUNT,
    KEY_CHILD_LABELS,
    EarConfig,
    EarHyperparameters,
    Penalty,
    PenaltyWeight,
)
from babblekit.config.infant import InfantConfig
from babblekit.config.tract import TractConfig
from babblekit.runtime.paths import resolve_path

Test = Literal["same_speaker", "new_speaker", "consistency", "clusters", "curves"]
Features = Literal["mfcc", "normalised", "warped", "context", "ear"]

_SkipBad = Annotated[bool, Field(description="Skip broken files, and list them in the report.")]
_PhoneFeatures = Annotated[
    Path | None, Field(description="A table of `phone` and its distinctive features, in place of the built-in one.")
]
_ComparedRepresentation = Annotated[
    Literal[
        "mfcc", "adapted_mfcc", "cochleagram", "autoencoder", "ear_phone", "ear_syllable", "ear_word", "motor_controls",
        "motor_bottleneck", "motor_links", "fitted_controls", "ear_bottleneck", "ear_links", "untrained_infant",
        "random_projection",
    ]
    | Annotated[str, Field(pattern="^hf:.", strict=True)]
    | Path,
    Field(union_mode="left_to_right"),
]  # fmt: skip
_Device = Annotated[str, Field(description="The PyTorch device for training: cpu or cuda.")]
_Synthesiser = Annotated[
    Literal["tube", "praat"],
    Field(description="The fast waveguide synthesiser, or Praat's, which Strange (2019) used."),
]
_Age = Annotated[float | None, Field(ge=0, description="The age of the vocal tract in months. Default: an adult.")]
_IncludeAudio = Annotated[
    bool, Field(description="Include audio or spectrograms of the recordings. The run is then not safe to share.")
]
_OneOrMore = BeforeValidator(lambda value: [value] if isinstance(value, str | int | os.PathLike) else value)


class Settings(SeededConfig):
    """The base class of a study's settings. A subclass's docstring is its command's summary in `--help`.

    Attributes:
        study: The command's name.
        basic_names: The settings that `--help` lists first, in order. All others are advanced options.
    """

    study: ClassVar[str]
    basic_names: ClassVar[tuple[str, ...]]

    @property
    def subject(self) -> str:
        """A short name for the study's input, which is valid in a directory name."""
        raise NotImplementedError

    @property
    def inputs(self) -> dict[Path, str]:
        """Every file and directory that the study reads, with the name of its setting."""
        inputs: dict[Path, str] = {}
        for name, value in self:
            items = value if isinstance(value, list) else [value]
            inputs |= {item: name for item in items if isinstance(item, Path)}
        return inputs

    @classmethod
    def from_user_values(cls, values: Mapping[str, Any]) -> Self:
        """Validate values from a user. A `Corpus` as `corpus` is replaced by the settings that reopen it."""
        corpus: Any = values.get("corpus")
        if hasattr(corpus, "get_settings"):
            inherited = {name: value for name, value in corpus.get_settings().items() if name in cls.model_fields}
            values = {**inherited, **values, "corpus": inherited["corpus"]}
        return super().from_user_values(values)

    @field_validator("*")
    @classmethod
    def _resolve_paths(cls, value: Any) -> Any:
        """Make paths absolute, so that a saved run can be repeated from any directory."""
        if isinstance(value, list):
            return [cls._resolve_paths(item) for item in value]
        return resolve_path(value) if isinstance(value, Path) else value


class CorpusSettings(Settings):
    """The settings of every study that reads a corpus."""

    corpus: Path = Field(description="The directory of recordings, searched at any depth.")
    skip_bad: _SkipBad = False
    recording: Annotated[list[str], _OneOrMore] = Field(
        [], description="Use only the recording of this name, such as anna/one. Repeatable. Default: all."
    )

    @property
    def subject(self) -> str:
        """The name of the corpus's directory."""
        return self.corpus.name


class CheckSettings(CorpusSettings):
    """Describe a corpus and list every problem with it."""

    study: ClassVar[str] = "check"
    basic_names: ClassVar[tuple[str, ...]] = ("corpus", "tier", "map", "skip_bad")

    tier: str | None = Field(None, description="The name or number of the phone tier. Default: found by its name.")
    map: Literal["timit39"] | Path | None = Field(
        None, union_mode="left_to_right", description="A two-column file that maps labels to phones, or timit39."
    )


class AlignSettings(CorpusSettings):
    """Force-align transcripts with their audio, and write TextGrids."""

    study: ClassVar[str] = "align"
    basic_names: ClassVar[tuple[str, ...]] = ("corpus", "language", "transcripts", "dictionary", "skip_bad")

    language: str | None = Field(
        None, description="The language of all recordings, such as es. Default: as in recordings.csv, or else English."
    )
    transcripts: Path | None = Field(
        None, description="A table with the columns `recording` and `text`. Default: transcripts in the corpus."
    )
    dictionary: Path | None = Field(
        None, description="Pronunciations that replace the default ones: a word and its IPA or ARPAbet phones per line."
    )


class PhonesSettings(CheckSettings):
    """Train error-correction and exemplar models of phones, as in Milin et al. (2020)."""

    study: ClassVar[str] = "phones"
    basic_names: ClassVar[tuple[str, ...]] = (
        "corpus", "train_speaker", "test_speaker", "only", "features", "ear", "skip_bad", "seed",
    )  # fmt: skip

    train_speaker: Annotated[list[str], _OneOrMore] = Field(
        [], description="Train separate models on this speaker. Repeatable. Default: all, or a random four."
    )
    test_speaker: Annotated[list[str], _OneOrMore] = Field(
        [], description="Use this speaker in the new-speaker test. Repeatable. Default: all the others."
    )
    only: Annotated[list[Test], _OneOrMore] = Field([], description="Run only this test. Repeatable. Default: all.")
    features: Annotated[list[Features], _OneOrMore] = Field(
        [],
        description="Feature sets to compare: MFCCs, then with CMVN, VTLN, context frames and a trained ear. mfcc "
        "alone gives only the conditions of Milin et al. (2020). Repeatable. Default: all.",
    )
    ear: Path | None = Field(None, description="A run of `babblekit listen`, whose ear gives the last feature set.")
    split: Literal["seeded", "last"] = Field(
        "seeded", description="Hold out a random tenth of the recordings, or the last tenth."
    )
    learning_rate: float = Field(1e-4, gt=0, description="The fixed learning rate, reported beside a tuned one.")
    discount: float = Field(0.5, ge=0, le=1, description="The discount factor of temporal-difference learning.")
    neighbours: int = Field(7, ge=1, le=100, description="k of the exemplar model (k-NN).")
    gaussian_points: int = Field(100, ge=1, le=100_000, description="Gaussian input: samples for each phone.")
    gaussian_spread: Literal["se", "sd"] = Field(
        "se", description="Gaussian input: sample with the standard error or the standard deviation."
    )
    sessions: int = Field(5, ge=2, le=100, description="Consistency test: the number of independent learners.")
    words: int = Field(300, ge=15, le=2000, description="Consistency test: training words for each learner.")
    repeats: int = Field(1000, ge=1, le=100_000, description="Consistency test: repetitions of those words.")
    noise: float = Field(
        0.05, ge=0, le=0.2, description="Consistency test: noise on half of the frames, in standard deviations."
    )
    cluster_by: Literal["weights", "confusions"] = Field(
        "weights", description="Clustering: the vectors that represent a phone."
    )
    bootstraps: int = Field(
        1000, ge=10, le=100_000, description="Clustering: multiscale bootstrap samples of features, at each scale."
    )
    resamples: int = Field(100, ge=1, le=10_000, description="Clustering: bootstrap samples of recordings.")
    phone_features: _PhoneFeatures = None
    units: int = Field(4096, ge=16, le=65_536, description="Random features of the expanded Widrow-Hoff learner.")
    sample_minutes: float = Field(
        30, ge=0.1, description="The maximum training or test speech for feature sets and learning curves."
    )
    adapt_minutes: float = Field(5, ge=0.01, description="The maximum speech used to adapt to a new speaker.")
    note: str | None = Field(None, description="Your own sentence for the top of the report.")


class UtteranceSelectionSettings(EarHyperparameters, CheckSettings):
    """The settings that select an ear's training speech, which `listen` and `grow` share."""

    familiar: Path | None = Field(
        None, description="Audio of the voice to prefer, such as the mother's. Default: the most frequent voice."
    )
    own_voice: Annotated[list[str], _OneOrMore] = Field(
        list(KEY_CHILD_LABELS), description="The key child's label in RTTM or LENA turns. Repeatable."
    )
    faint_turns: bool = Field(False, description="Also train on LENA's faint classes FAF, MAF, CXF and FUZ.")
    unheard: float = Field(0.1, ge=0, le=0.9, description="The proportion of recordings that is held out for tests.")
    ears: Literal["both", "mixed"] = Field(
        "both", description="Use the time difference between two channels, or only their mean."
    )
    scene: Literal["split", "off"] = Field("split", description="Source separation.")
    attention: Literal["speech", "loud", "off"] = Field(
        "speech", description="Voice activity detection: keep speech, everything but silence, or everything."
    )


class ListenSettings(EarConfig, UtteranceSelectionSettings):
    """Train an ear (a speech encoder) on recordings, without labels."""

    study: ClassVar[str] = "listen"
    basic_names: ClassVar[tuple[str, ...]] = (
        "corpus", "rounds", "unheard", "familiar", "own_voice", "include_audio", "skip_bad", "seed",
    )  # fmt: skip

    router: Literal["rhythm", "off"] = Field("rhythm", description="Route speech to language modules by its rhythm.")
    rounds: int = Field(
        DEFAULT_ROUND_COUNT,
        ge=1,
        le=10_000,
        description="Training rounds, each on a new sample of up to 20 minutes of speech.",
    )
    steps: int | None = Field(
        None, ge=1, description="Optimiser steps in each round. Default: 500 for echo, and otherwise 10."
    )
    device: _Device = "cpu"
    include_audio: _IncludeAudio = False


class GrowSettings(InfantConfig, UtteranceSelectionSettings):
    """Simulate the infant of Strange (2019) month by month, from cooing to babble."""

    study: ClassVar[str] = "grow"
    basic_names: ClassVar[tuple[str, ...]] = (
        "corpus", "months", "ear", "test", "deaf", "caregiver", "skip_bad", "seed",
    )  # fmt: skip

    months: int = Field(12, ge=1, le=36, description="The number of months to simulate.")
    ear: Path | None = Field(None, description="A run of `babblekit listen`, whose ear the infant starts with.")
    minutes: float = Field(6, ge=0.1, le=120, description="The maximum speech that trains the ear in each month.")
    vocalisations: int = Field(
        200, ge=10, le=10_000, description="Vocalisations that are sampled and classified in each month."
    )
    test: Annotated[list[Path], _OneOrMore] = Field(
        [], description="A corpus to test on in each month. Repeatable. Default: the held-out recordings."
    )


class AbxSettings(CheckSettings):
    """Measure ABX phone discrimination, within and across speakers."""

    study: ClassVar[str] = "abx"
    basic_names: ClassVar[tuple[str, ...]] = ("corpus", "ear", "features", "items", "skip_bad", "seed")

    features: Annotated[list[Literal[Features, "cochleagram", "untrained"]], _OneOrMore] = Field(
        [],
        description="A representation to score. Repeatable. Default: mfcc and warped (VTLN); --ear adds the ear and "
        "its baselines.",
    )
    ear: Path | None = Field(None, description="A run of `babblekit listen`, whose ear is scored.")
    items: Path | None = Field(None, description="A ZeroSpeech .item file, in place of the corpus's labels.")
    scored: Literal["unheard", "all"] = Field(
        "unheard", description="With --ear: score only the recordings that it was not trained on, or all."
    )
    tokens: int = Field(10, ge=2, description="The maximum tokens of one triphone from one speaker.")
    x_speakers: int = Field(5, ge=1, description="The maximum speakers of X for each speaker of A and B.")


class CompareSettings(CheckSettings):
    """Test acoustic, auditory and motor representations for clusters of phones."""

    study: ClassVar[str] = "compare"
    basic_names: ClassVar[tuple[str, ...]] = (
        "corpus", "infant", "ear", "features", "minutes", "full", "skip_bad", "seed",
    )  # fmt: skip

    infant: Path | None = Field(None, description="A run of `babblekit grow`, for auditory and motor representations.")
    ear: Path | None = Field(None, description="A run of `babblekit listen`, if there is no infant.")
    features: Annotated[list[_ComparedRepresentation], _OneOrMore] = Field(
        [],
        description="A built-in representation, a directory of .npy files, or hf:MODEL:LAYER. Repeatable. Unless a "
        "built-in one is named, all built-in ones are tested too.",
    )
    frame_step: float | None = Field(None, gt=0, description=".npy files: seconds between frames. Default: inferred.")
    frame_start: float | None = Field(
        None, description=".npy files: the centre of the first frame in seconds. Default: inferred."
    )
    minutes: float = Field(5, ge=0.1, description="The maximum speech that is scored.")
    full: bool = Field(False, description="Score all held-out speech, from every speaker.")
    clusters: int = Field(48, ge=2, le=2000, description="The number of k-means clusters for every representation.")
    dimensions: int = Field(6, ge=1, description="Principal components that are clustered; the motor bottleneck has 6.")
    clips: int = Field(6400, ge=2, le=100_000, description="Training clips for the autoencoder of Strange (2019).")
    phone_features: _PhoneFeatures = None
    consistency: bool = Field(False, description="Also run the consistency test of Milin et al. (2020).")
    repeats: int = Field(100, ge=1, le=100_000, description="Consistency test: repetitions of the training words.")

    @property
    def inputs(self) -> dict[Path, str]:
        """Every file and directory that the study reads, including local pretrained models."""
        names = [name for name in self.features if isinstance(name, str) and name.startswith("hf:")]
        models = [model for model, _ in map(parse_model_name, names)]
        return super().inputs | {resolve_path(model): "features" for model in models if os.path.isdir(model)}


def parse_model_name(text: str) -> tuple[str, int | None]:
    """Return the model and the layer of `hf:MODEL` or `hf:MODEL:LAYER`."""
    match = re.fullmatch(r"hf:(.+?)(?::([+-]?\d{1,9}))?", text, re.DOTALL)
    assert match
    return match[1], None if match[2] is None else int(match[2])


class ClipSettings(CheckSettings):
    """The settings of a spectrogram autoencoder of Strange (2019), which `embed` and `search` share."""

    spectrogram: Literal["short", "long"] = Field(
        "short", description="The autoencoder's input: 81 x 18 bins for 0.3 s, or 241 x 20 for 0.5 s."
    )
    dimensions: int = Field(3, ge=1, le=1024, description="Dimensions of the autoencoder's embedding.")
    clips: int = Field(10_000, ge=2, le=100_000, description="The autoencoder's training clips.")
    epochs: int = Field(1, ge=1, le=100_000, description="The autoencoder's training epochs.")
    limit: int | None = Field(None, ge=2, description="Stop training after this many clips, counted over all epochs.")

    @property
    def passes(self) -> int:
        """The number of clips that training processes, counted over all epochs."""
        return min(self.clips * self.epochs, self.limit or self.clips * self.epochs)


class EmbedSettings(ClipSettings):
    """Train an autoencoder of Strange (2019), and probe it for clusters of phones."""

    study: ClassVar[str] = "embed"
    basic_names: ClassVar[tuple[str, ...]] = (
        "corpus", "embedding", "spectrogram", "dimensions", "clips", "epochs", "probe", "skip_bad", "seed",
    )  # fmt: skip

    embedding: Literal["autoencoder", "vae"] = Field("autoencoder", description="A plain or variational autoencoder.")
    penalty: Penalty = "kl"
    penalty_weight: PenaltyWeight = 0.5
    seconds: float | None = Field(None, ge=0.3, le=4, description="A clip's duration. Default: that of --spectrogram.")
    test_clips: int = Field(1000, ge=10, le=10_000, description="Held-out clips to evaluate on.")
    probe: Annotated[list[str], _OneOrMore] = Field(
        [], description="A phone to test for a cluster. Repeatable. Default: an open vowel and f."
    )
    device: _Device = "cpu"
    include_audio: _IncludeAudio = False


class SearchSettings(ClipSettings):
    """Fit an utterance to a clip of speech with the genetic algorithm of Strange (2019)."""

    study: ClassVar[str] = "search"
    basic_names: ClassVar[tuple[str, ...]] = (
        "corpus", "target", "fitness", "population", "generations", "voice", "age", "skip_bad", "seed",
    )  # fmt: skip

    target: int = Field(1, ge=1, le=1000, description="The number of the target clip. It does not depend on --seed.")
    fitness: Literal["loudness", "cross_correlation", "embedding", "random"] = Field(
        "cross_correlation", description="The function that the search maximises."
    )
    timepoints: Annotated[list[float], _OneOrMore] = Field(
        [], description="A time in seconds at which controls are set. Repeatable. Default: the three of Strange (2019)."
    )
    population: int = Field(100, ge=2, le=10_000, description="Individuals in each generation.")
    generations: int = Field(12, ge=1, le=100_000, description="Generations after those of --cooing.")
    crossover: bool = Field(True, description="Use two-point crossover, or only mutation.")
    cooing: int = Field(16, ge=1, le=1000, description="Initial generations that maximise loudness.")
    anneal: bool = Field(False, description="Free one group of articulators at a time, each for all the generations.")
    tract: TractConfig = Field(default_factory=TractConfig)
    voice: _Synthesiser = "tube"
    age: _Age = None
    ear: Path | None = Field(None, description="A run of `babblekit listen`, in place of a new autoencoder.")
    include_audio: _IncludeAudio = False


class AudioSettings(Settings):
    """The settings of every study that reads audio files without labels."""

    audio: Annotated[list[Path], _OneOrMore] = Field(min_length=1, description="Audio files, or directories of them.")
    skip_bad: _SkipBad = False

    @property
    def subject(self) -> str:
        """The stem of the first path, and the number of others."""
        return self.audio[0].stem + (f"+{len(self.audio) - 1}" if len(self.audio) > 1 else "")


class ClassifySettings(AudioSettings):
    """Classify each vocalisation as silent, coo, marginal or canonical."""

    study: ClassVar[str] = "classify"
    basic_names: ClassVar[tuple[str, ...]] = ("audio", "skip_bad")


class ImitateSettings(AudioSettings):
    """Resynthesise recordings with an articulatory synthesiser of any age."""

    study: ClassVar[str] = "imitate"
    basic_names: ClassVar[tuple[str, ...]] = ("audio", "age", "sex", "infant", "include_audio", "skip_bad")

    age: _Age = None
    sex: Literal["female", "male"] | None = Field(
        None, description="Affects anatomy from puberty on. Default: the mean of both."
    )
    tract_cm: float | None = Field(None, description="The vocal tract's length in cm. Default: typical of the age.")
    tract: TractConfig = Field(default_factory=TractConfig)
    voice: _Synthesiser = "tube"
    infant: Path | None = Field(
        None, description="A run of `babblekit grow`, whose infant imitates. --age selects its month."
    )
    population: int = Field(12, ge=4, le=1000, description="Praat's synthesiser: individuals in each generation.")
    generations: int = Field(5, ge=1, le=1000, description="Praat's synthesiser: generations for each chunk of speech.")
    include_audio: _IncludeAudio = False


class DemoSettings(Settings):
    """Run a short demonstration on a bundled corpus of synthetic voices."""

    study: ClassVar[str] = "demo"
    basic_names: ClassVar[tuple[str, ...]] = ("only", "seed")

    only: Literal["phones", "grow", "imitate"] | None = Field(None, description="Run only this study. Default: all.")

    @property
    def subject(self) -> str:
        """The study that is shown, or "all"."""
        return self.only or "all"
