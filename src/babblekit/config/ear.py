"""The config of an ear, with every hyperparameter of its front end, router and encoders.

An ear that was saved without a hyperparameter loads with its default, so a changed default changes stored models.
"""

from itertools import pairwise
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from babblekit.config.base import Config, HyperparameterGroup, SeededConfig
from babblekit.errors import BabblekitError

KEY_CHILD_LABELS = ("CHN", "CHF", "KCHI", "CHI")
"""The speaker labels that LENA and common diarisers give to the child who wears the recorder.

As the value of `own_voice`, they select the key child that the corpus identifies (`Recording.key_child_turns`).
"""
DEFAULT_ROUND_COUNT = 5

_MAX_CONTEXT_FRAMES = 45  # blockwise extraction supplies 0.5 s of context to each side

Penalty = Annotated[
    Literal["kl", "std"], Field(description="VAE regulariser: KL divergence, or the sum of the standard deviations.")
]
PenaltyWeight = Annotated[float, Field(ge=0, le=1, description="VAE: the weight of the regulariser in the loss.")]

_Fraction = Annotated[float, Field(ge=0, le=1)]
_PositiveFraction = Annotated[float, Field(gt=0, le=1)]
_Gain = Annotated[float, Field(ge=0, le=1000)]
_Std = Annotated[float, Field(ge=1e-6, le=1e6)]
_Seconds = Annotated[float, Field(ge=1, le=1e7)]
_FrequencyHz = Annotated[float, Field(ge=0, le=8000)]
_PitchHz = Annotated[float, Field(ge=20, le=2000)]
_Count = Annotated[int, Field(ge=1, le=1000)]
_Radius = Annotated[int, Field(ge=0, le=100)]
_LayerCount = Annotated[int, Field(ge=0, le=16)]
_Stride = Annotated[int, Field(ge=1, le=50)]
_HopMs = Annotated[int, Field(ge=1, le=500)]


def _require_increasing(names: str, *values: float) -> None:
    if any(first >= second for first, second in pairwise(values)):
        raise BabblekitError(f"{names} must be in strictly increasing order; got {values}.")


class VadConfig(HyperparameterGroup):
    """Voice activity detection (VAD). A frame is 32 ms."""

    onset_threshold: float = Field(
        default=0.8, ge=0, lt=1, description="Speech probability that an utterance must exceed."
    )
    offset_threshold: _Fraction = Field(
        default=0.05, description="Speech probability at or below which an utterance ends."
    )
    amplitude_threshold: _Fraction = Field(
        default=0.01, description="Peak of a loud frame, as a fraction of full scale."
    )
    pause_frames: _Count = Field(default=32, description="Shortest pause that separates two utterances, in frames.")
    padding_frames: _Radius = Field(default=2, description="Frames added to each end of an utterance.")
    min_utterance_frames: _Count = Field(default=6, description="Shortest utterance, in frames.")
    max_utterance_frames: int = Field(default=320, ge=2, le=10_000, description="Longest unsplit utterance, in frames.")
    include_faint_turns: bool = Field(default=False, description="Use LENA's faint classes FAF, MAF, CXF and FUZ.")

    @model_validator(mode="after")
    def _validate_relations(self) -> Self:
        if self.offset_threshold > self.onset_threshold:
            raise BabblekitError(
                f"vad.offset_threshold must be at most vad.onset_threshold ({self.onset_threshold}); "
                f"got {self.offset_threshold}."
            )
        if self.max_utterance_frames < (minimum := max(2 * self.pause_frames, self.min_utterance_frames)):
            raise BabblekitError(
                "vad.max_utterance_frames must be at least twice vad.pause_frames and at least "
                f"vad.min_utterance_frames ({minimum}); got {self.max_utterance_frames}."
            )
        return self


class SeparationConfig(HyperparameterGroup):
    """Interaural time differences (ITDs), pitch and source separation. A frame is 16 ms and a bin 15.625 Hz."""

    margin_seconds: float = Field(
        default=0.5, ge=0, le=10, description="Seconds analysed to each side of an utterance."
    )

    max_itd_seconds: float = Field(
        default=1e-3, ge=1e-5, le=0.03, description="Largest ITD in seconds; a head gives 0.0007."
    )
    itd_step_count: int = Field(default=100, ge=10, le=2000, description="Candidate ITDs to each side of zero.")
    phat_exponent: _Fraction = Field(
        default=0.8, description="Cross-spectrum whitening, from 0 (none) to 1 (GCC-PHAT)."
    )
    itd_smoothing_steps: int = Field(
        default=2, ge=0, le=10, description="Radius of the ITD histogram's smoothing, in steps."
    )
    min_itd_gap_seconds: _Fraction = Field(
        default=1.5e-4, description="Smallest ITD difference of two sources, in seconds."
    )
    min_second_peak_ratio: _Fraction = Field(
        default=0.15, description="A second source's histogram peak over the first's."
    )
    min_speech_probability_ratio: _Fraction = Field(
        default=0.5, description="A source's speech probability over the highest."
    )

    pitch_range_hz: tuple[_PitchHz, _PitchHz] = Field(
        default=(65.0, 600.0), description="Lowest and highest f0, in Hz."
    )
    pitch_candidate_count: _Count = Field(
        default=240, description="Candidate f0 values, evenly spaced in log frequency."
    )
    compression_exponent: _PositiveFraction = Field(
        default=0.4, description="Exponent of the power spectrum, for pitch."
    )
    comb_band_hz: tuple[_FrequencyHz, _FrequencyHz, _FrequencyHz, _FrequencyHz] = Field(
        default=(40.0, 90.0, 900.0, 2500.0),
        description="Corners of the trapezoidal passband of the harmonic combs, in Hz.",
    )
    comb_start_ratio: _Fraction = Field(
        default=0.25, description="Lowest frequency of a comb, as a fraction of its f0."
    )
    comb_decay_exponent: _Gain = Field(
        default=0.15, description="A comb weights harmonic n by n to the minus this power."
    )
    comb_gain: _Gain = Field(default=1.3, description="Factor that scales harmonicity to about 1 for a periodic frame.")
    voicing_threshold: float = Field(
        default=0.22, ge=1e-3, le=1, description="Harmonicity above which a frame is voiced."
    )
    min_voiced_power_ratio: _Fraction = Field(
        default=1e-3, description="A voiced frame's power over the utterance's peak."
    )

    smoothing_size: _Count = Field(
        default=3, description="Width of the filters on power and harmonicity, in frames or bins."
    )
    noise_floor_quantile: _Fraction = Field(
        default=0.3, description="Quantile of each bin's power that is stationary noise."
    )
    noise_floor_gain: _Gain = Field(default=4.0, description="Factor on the power of stationary noise.")
    spectral_floor: _Fraction = Field(
        default=0.05, description="Fraction of power that noise subtraction leaves, for pitch."
    )
    valley_threshold: float = Field(
        default=-0.3, ge=-1, le=1, description="Comb cosine below which a bin is inharmonic."
    )
    valley_smoothing_hz: float = Field(
        default=300.0, ge=16, le=8000, description="Span of inharmonic averaging, in Hz."
    )
    soft_voicing_offset: _Gain = Field(
        default=0.5, description="Harmonicity over voicing_threshold where soft voicing starts."
    )
    inharmonic_gain: _Gain = Field(default=1.5, description="Factor on the power between harmonics.")
    transient_smoothing_bins: _Count = Field(default=32, description="Bins averaged in the detection of transients.")
    transient_radius_frames: _Radius = Field(
        default=3, description="Half the duration of the longest transient, in frames."
    )
    transient_threshold: _Gain = Field(
        default=2.0, description="Ratio of a transient's power to that of the frames around it."
    )
    transient_min_hz: _FrequencyHz = Field(
        default=3000.0, description="Frequency in Hz above which transients are removed."
    )
    transient_gain: _Gain = Field(default=2.0, description="Factor on the power of transients.")
    mask_floor: _Fraction = Field(default=0.03, description="Smallest gain of the time-frequency mask.")
    min_background_fraction: _Fraction = Field(
        default=0.2, description="Fraction of energy that a mask must remove to apply."
    )

    @model_validator(mode="after")
    def _validate_relations(self) -> Self:
        _require_increasing("separation.pitch_range_hz", *self.pitch_range_hz)
        _require_increasing("separation.comb_band_hz", *self.comb_band_hz)
        return self


class RoutingConfig(HyperparameterGroup):
    """Routing of speech to modules by rhythm. Triples are for %V (a fraction), ΔC (seconds) and nPVI (a fraction)."""

    sonority_band_hz: tuple[_FrequencyHz, _FrequencyHz] = Field(
        default=(300.0, 2500.0), description="Band whose power measures sonority, in Hz."
    )
    min_sonority_ratio: _Fraction = Field(default=0.2, description="A vocalic frame's sonority over the local maximum.")
    sonority_window_frames: _Count = Field(default=13, description="Window of that maximum, in frames of 16 ms.")
    max_consonant_seconds: float = Field(default=0.3, gt=0, description="Shortest gap that is a pause, in seconds.")
    passage_seconds: _Seconds = Field(
        default=20.0, description="Seconds of one recording's speech that are routed together."
    )
    within_speaker_stds: tuple[_Std, _Std, _Std] = Field(
        default=(0.1, 0.022, 0.27),
        description="Standard deviation of each metric over one second of a speaker's speech.",
    )
    between_speaker_stds: tuple[_Std, _Std, _Std] = Field(
        default=(0.04, 0.005, 0.04), description="Standard deviation of each metric between speakers of one language."
    )
    novelty_threshold: _Gain = Field(
        default=2.75, description="Distance of a new rhythm from every module, in deviations."
    )
    novelty_seconds: _Seconds = Field(default=40.0, description="Seconds of a new rhythm that recruit an idle module.")
    first_half_gain: float = Field(default=2.0, gt=0, description="Factor on the squared distance of their first half.")
    decay_seconds: _Seconds = Field(
        default=1800.0, description="Time constant of a module's strength, in seconds of speech."
    )
    min_active_seconds: float = Field(
        default=1.0, gt=0, description="Strength below which a module is idle, in seconds."
    )

    @model_validator(mode="after")
    def _validate_relations(self) -> Self:
        _require_increasing("routing.sonority_band_hz", *self.sonority_band_hz)
        return self


class PreferenceConfig(HyperparameterGroup):
    """Sampling weights of utterances by voice and pitch, and the grouping of utterances into voices."""

    pitch_std_octaves: _Std = Field(
        default=0.15, description="Standard deviation of one voice's median f0, in octaves."
    )
    timbre_std: _Std = Field(default=12.0, description="Standard deviation of one voice's mean MFCCs.")
    unvoiced_pitch_hz: _PitchHz = Field(
        default=30.0, description="The f0 in Hz that stands in for an unvoiced utterance's."
    )
    similarity_radius: _Std = Field(default=3.0, description="Distance in deviations at which voice similarity is 0.5.")
    max_utterance_count: int = Field(default=2000, ge=1, description="Utterances searched for the dominant speaker.")
    familiarity_weight: _Gain = Field(
        default=2.0, description="Sampling weight added for the familiar voice, to a base of 1."
    )
    infant_directed_weight: _Gain = Field(default=1.0, description="Sampling weight added for an infant-directed f0.")
    infant_directed_range_hz: tuple[_PitchHz, _PitchHz] = Field(
        default=(220.0, 330.0), description="Range of f0 in Hz over which that weight rises from none to all."
    )
    split_range_octaves: _Gain = Field(
        default=0.5, description="Range of f0 in octaves that splits a speaker into two voices."
    )
    split_quantiles: tuple[_Fraction, _Fraction] = Field(
        default=(0.1, 0.9), description="Quantiles that bound that range."
    )
    min_split_count: _Count = Field(
        default=10, description="Voiced utterances that a speaker needs in order to be split."
    )

    @model_validator(mode="after")
    def _validate_relations(self) -> Self:
        _require_increasing("preference.infant_directed_range_hz", *self.infant_directed_range_hz)
        _require_increasing("preference.split_quantiles", *self.split_quantiles)
        return self


class EncoderConfig(HyperparameterGroup):
    """The encoder's input, architecture, loss and pair mining. A frame is 10 ms, and triples are for the scales."""

    speech_level_quantile: _Fraction = Field(
        default=0.95, description="Quantile of frame power that is a voice's peak level."
    )
    speech_level_range: _Gain = Field(
        default=8.0, description="CMVN uses frames this far below it, in log power (8: 35 dB)."
    )
    initial_band_mean: float = Field(
        default=-6.0, ge=-100, le=100, description="Mean log power assumed before any training."
    )
    initial_band_std: _Std = Field(
        default=3.0, description="Standard deviation of log power assumed before any training."
    )

    context_radii: tuple[_Radius, _Radius, _Radius] = Field(default=(2, 4, 2), description="Input frames to each side.")
    context_dilations: tuple[_Stride, _Stride, _Stride] = Field(
        default=(1, 3, 8), description="Their spacing, in frames."
    )
    output_strides: tuple[_Stride, _Stride, _Stride] = Field(
        default=(1, 4, 16), description="Output spacing, in frames."
    )
    hidden_size: int = Field(default=256, ge=1, le=8192, description="Units in each hidden layer.")
    hidden_layer_counts: tuple[_LayerCount, _LayerCount, _LayerCount] = Field(
        default=(2, 1, 1), description="Hidden layers of each encoder."
    )
    decoder_hidden_layer_count: _LayerCount = Field(default=1, description="Hidden layers of every decoder.")
    autoencoder_hops_ms: tuple[_HopMs, _HopMs] = Field(
        default=(20, 100), description="Output spacing of the two convolutional autoencoders, in ms."
    )

    temperature: float = Field(
        default=0.08, ge=1e-3, le=100, description="Divisor of cosine similarities in the InfoNCE loss."
    )
    pair_jitter_frames: _Radius = Field(default=4, description="Largest shift of both members of a pair, in frames.")
    band_shift_std: _Gain = Field(
        default=0.4, description="Standard deviation of the random frequency shift, in bands."
    )
    spectral_tilt_std: _Gain = Field(
        default=0.1, description="That of each term of the random spectral tilt, in z-scores."
    )
    spectral_tilt_term_count: int = Field(
        default=4, ge=1, le=40, description="Cosine terms of the random spectral tilt."
    )
    noise_std: _Gain = Field(default=0.15, description="Standard deviation of the additive noise, in z-scores.")

    mining_cepstrum_count: int = Field(
        default=14, ge=1, le=40, description="Cepstra on which the first round mines pairs."
    )
    mining_whitening_exponent: _Fraction = Field(
        default=0.7, description="Exponent of the deviations that divide them."
    )
    mining_component_count: _Count = Field(
        default=20, description="Principal components on which later rounds mine pairs."
    )
    mining_context_radius: _Radius = Field(default=4, description="Frames compared to each side of a segment's centre.")
    mining_context_dilation: _Stride = Field(default=4, description="Their spacing, in frames.")
    mining_min_level: float = Field(
        default=-1.3, ge=-100, le=100, description="Lowest mean z-score of a query frame's bands."
    )
    mining_query_count: int = Field(default=12_000, ge=0, le=10**9, description="Most query frames in a round.")
    mining_key_stride: _Stride = Field(default=2, description="Spacing of the candidate matches, in frames.")
    mining_cross_voice_fraction: _Fraction = Field(
        default=0.6, description="Fraction of queries matched in other voices."
    )
    mining_top_fraction: _PositiveFraction = Field(
        default=0.6, description="Fraction of matches used, most similar first."
    )

    @model_validator(mode="after")
    def _validate_relations(self) -> Self:
        scales = zip(self.context_radii, self.context_dilations, strict=True)
        if (frame_count := sum(radius * dilation for radius, dilation in scales)) > _MAX_CONTEXT_FRAMES:
            raise BabblekitError(
                "The products of encoder.context_radii and encoder.context_dilations must sum to at most "
                f"{_MAX_CONTEXT_FRAMES} frames; got {frame_count}."
            )
        return self


class TrainingConfig(HyperparameterGroup):
    """Sampling of training speech, and optimisation."""

    min_speech_seconds: _Seconds = Field(
        default=30.0, description="Seconds of speech that a module needs for training."
    )
    round_seconds: _Seconds = Field(default=1200.0, description="Seconds of speech sampled for each round.")
    adaptation_seconds: _Seconds = Field(default=120.0, description="Seconds of each voice sampled for VTLN and CMVN.")
    reference_speaker_seconds: _Seconds = Field(
        default=240.0, description="Seconds sampled to model the reference speaker."
    )

    batch_size: int = Field(
        default=256, ge=2, le=16_384, description="Pairs or frames in a batch of the contrastive encoder."
    )
    learning_rate: _PositiveFraction = Field(default=2e-3, description="Peak learning rate of AdamW.")
    warmup_steps: int = Field(default=20, ge=1, description="Steps of each round over which the learning rate rises.")
    weight_decay: _Fraction = Field(default=0.05, description="Weight decay of AdamW.")
    min_frames_per_step: int = Field(default=100, ge=1, description="Frames of speech needed for each step of a round.")
    upper_scale_step_fraction: _PositiveFraction = Field(
        default=0.5, description="Longer scales' steps over the shortest's."
    )

    autoencoder_batch_size: int = Field(
        default=32, ge=3, le=4096, description="Clips in a convolutional autoencoder's batch."
    )
    adadelta_learning_rate: float = Field(default=1.0, gt=0, le=100, description="Learning rate of those autoencoders.")
    adadelta_rho: float = Field(
        default=0.95, ge=0, lt=1, description="Decay of Adadelta's running averages in each step."
    )
    adadelta_epsilon: _PositiveFraction = Field(default=1e-7, description="Term added to Adadelta's running averages.")


class EarHyperparameters(Config):
    """The hyperparameter groups of an ear, which `listen` and `grow` share."""

    vad: VadConfig = Field(default_factory=VadConfig)
    separation: SeparationConfig = Field(default_factory=SeparationConfig)
    routing: RoutingConfig = Field(default_factory=RoutingConfig)
    preference: PreferenceConfig = Field(default_factory=PreferenceConfig)
    encoder: EncoderConfig = Field(default_factory=EncoderConfig)
    training: TrainingConfig = Field(default_factory=TrainingConfig)


class EarConfig(EarHyperparameters, SeededConfig):
    """The choice of encoder, its seed and all hyperparameter groups. It is saved with the ear."""

    embedding: Literal["echo", "autoencoder", "vae"] = Field(
        "echo", description="The encoder: contrastive (echo), or the autoencoder or VAE of Strange (2019)."
    )
    dimensions: int = Field(48, ge=1, le=1024, description="Dimensions of the embedding at each time scale.")
    cochlea: Literal["mel", "gammatone"] = Field(
        "mel", description="The contrastive encoder's filterbank. The autoencoders take linear spectrograms."
    )
    inhibition: float = Field(
        0, ge=0, le=1, description="Contrastive encoder: the weight of top-down prediction from a longer time scale."
    )
    penalty: Penalty = "kl"
    penalty_weight: PenaltyWeight = 0.5
