"""The config of an infant.

A step is 50 ms, in which the pattern generator emits one pose (an articulatory configuration). A frame is 10 ms. Poses
are in control units, in which most articulators range from -1 to 1. Spectral levels are z-scores of the log mel bands.
"""

import itertools
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from babblekit.config.base import HyperparameterGroup, SeededConfig
from babblekit.config.tract import TractConfig
from babblekit.errors import BabblekitError

WEEKS_PER_MONTH = 4


def _require_increasing(values: tuple[float, ...]) -> tuple[float, ...]:
    if any(first >= second for first, second in itertools.pairwise(values)):
        raise ValueError("each value must be greater than the one before it")
    return values


_Increasing = AfterValidator(_require_increasing)
_Fraction = Annotated[float, Field(ge=0, le=1)]
_PositiveFraction = Annotated[float, Field(gt=0, le=1)]
_Weight = Annotated[float, Field(ge=0, le=1000)]
_Gain = Annotated[float, Field(ge=0.01, le=100)]
_PoseStd = Annotated[float, Field(ge=0, le=2)]
_ZScore = Annotated[float, Field(ge=-10, le=10)]
_Temperature = Annotated[float, Field(ge=0, le=100)]
_LearningRate = Annotated[float, Field(gt=0, le=0.1)]
_LayerSize = Annotated[int, Field(ge=1, le=2048)]
_BatchSize = Annotated[int, Field(ge=1, le=8192)]
_UpdateCount = Annotated[int, Field(ge=1, le=10_000)]
_SampleCount = Annotated[int, Field(ge=1, le=100_000)]
_Week = Annotated[int, Field(ge=0, le=1000)]
_TrialSteps = Annotated[int, Field(ge=2, le=60)]
_BandIndex = Annotated[int, Field(ge=0, le=39)]
_LevelDb = Annotated[float, Field(ge=-120, le=0)]


class ScheduleConfig(HyperparameterGroup):
    """What depends on age, and how long gestures last."""

    unlock_weeks: tuple[_Week, _Week, _Week, _Week, _Week, _Week] = Field(
        default=(0, 8, 10, 12, 14, 16),
        description="Age in weeks that unlocks larynx, jaw (which ends cooing), velum, tongue support, tongue, lips.",
    )
    initial_noise_std: _PoseStd = Field(
        default=0.45, description="SD of exploration noise at unlocking, in control units."
    )
    final_noise_std: _PoseStd = Field(default=0.14, description="SD to which that noise is annealed, in control units.")
    noise_decay_weeks: float = Field(
        default=10.0, ge=0.1, le=1000, description="Time constant of the annealing, in weeks."
    )
    cooing_larynx_noise_fraction: _Fraction = Field(
        default=0.5, description="Fraction of that SD on the larynx in cooing."
    )
    larynx_noise_std: _PoseStd = Field(
        default=0.03, description="SD of the larynx's noise after cooing, in control units."
    )
    larynx_range_quantiles: Annotated[tuple[_Fraction, _Fraction], _Increasing] = Field(
        default=(0.25, 0.75), description="Quantiles of the last successful coos between which the larynx then stays."
    )
    trial_steps: tuple[_TrialSteps, _TrialSteps, _TrialSteps] = Field(
        default=(4, 5, 11), description="Duration of a trial at the phone, syllable and word scale, in 50 ms steps."
    )
    breath_steps: int = Field(
        default=18, ge=3, le=200, description="Duration of a spontaneous vocalisation, in 50 ms steps."
    )
    breath_onset_frames: int = Field(
        default=2, ge=1, le=100, description="Rise time of lung pressure, in 10 ms frames."
    )
    breath_release_frames: int = Field(
        default=5, ge=1, le=100, description="Fall time of lung pressure, and the silence after it, in 10 ms frames."
    )

    @model_validator(mode="after")
    def _check_breath_steps(self) -> Self:
        if self.breath_steps <= max(self.trial_steps):
            raise BabblekitError(
                f"schedule.breath_steps must exceed each of schedule.trial_steps {self.trial_steps}, since "
                f"somatosensory goals are cut from one breath; got {self.breath_steps}."
            )
        return self


class CurriculumConfig(HyperparameterGroup):
    """Which goals exist, and their sampling by learning progress."""

    hyperplane_count: int = Field(
        default=2, ge=0, le=6, description="Number n of hyperplanes that cut goals into 2^n regions."
    )
    uniform_sampling_probability: _Fraction = Field(
        default=0.25, description="Probability that a draw ignores progress."
    )
    progress_ema_decay: _Fraction = Field(
        default=0.7, description="Weekly decay factor of the moving average of progress."
    )
    somatosensory_weight: float = Field(
        default=0.1, ge=1e-6, le=1000, description="Sampling weight of somatosensory goals; auditory goals have 1."
    )
    shorter_scale_weight: _Weight = Field(
        default=0.2, description="Sampling weight of mastered scales; the newest has 1."
    )
    plateau_window_weeks: int = Field(
        default=12, ge=2, le=1000, description="Window of the test for mastery, in weeks."
    )
    min_error_decrease: float = Field(
        default=0.06,
        ge=0,
        le=10,
        description="Fall in error between that window's halves below which a scale is mastered.",
    )
    audible_level: _ZScore = Field(
        default=-1.0, description="Level above which a frame of speech is audible, as a z-score."
    )
    min_audible_fraction: _Fraction = Field(
        default=0.6, description="Fraction of an auditory goal that must be audible."
    )
    peak_window_frames: int = Field(
        default=15, ge=1, le=1000, description="Window in which a longer goal's centre is the loudest, in 10 ms frames."
    )
    peak_tolerance: float = Field(
        default=0.05, ge=0, le=10, description="How far below that peak it may be, as a z-score."
    )


class FeedbackConfig(HyperparameterGroup):
    """Auditory and somatosensory feedback, and the caregiver's responses."""

    level_floor: _ZScore = Field(
        default=-2.5, description="Floor on each band, in place of background noise, as a z-score."
    )
    salience_range_db: Annotated[tuple[_LevelDb, _LevelDb], _Increasing] = Field(
        default=(-60.0, -40.0), description="Levels at which a vocalisation's salience is 0 and 1, in dB re full scale."
    )
    calibration_gesture_count: int = Field(
        default=64,
        ge=1,
        le=2000,
        description="Number of gestures from which the ear adapts to the infant's voice each week.",
    )
    calibration_level_quantile: float = Field(
        default=0.5, ge=0, le=1, description="Quantile of level above which their frames count as vowels."
    )
    vowel_band_indices: Annotated[tuple[_BandIndex, _BandIndex, _BandIndex, _BandIndex], _Increasing] = Field(
        default=(0, 8, 26, 39), description="Indices of the bands at which vowel_levels are given."
    )
    vowel_levels: tuple[_ZScore, _ZScore, _ZScore, _ZScore] = Field(
        default=(0.3, 0.6, 0.5, -0.1),
        description="Expected level of a vowel in those bands, as z-scores of adult speech.",
    )
    tilt_polynomial_degree: int = Field(
        default=2, ge=0, le=8, description="Degree of the fit to the infant's spectral tilt."
    )
    proprioception_gain: _Gain = Field(
        default=0.5, description="Factor on each articulator's sensed distance from rest."
    )
    caregiver_weight: _Weight = Field(
        default=3.0, description="Training weight of a caregiver's response; a goal has 1."
    )
    caregiver_min_phonation: _Fraction = Field(
        default=0.3, description="Mean phonation, 0 to 1, that a response requires."
    )
    caregiver_similarity_quantile: _Fraction = Field(
        default=0.5, description="Quantile of similarity to speech that a vocalisation must reach to get a response."
    )
    caregiver_candidate_count: _SampleCount = Field(
        default=6000, description="Number of speech segments to respond from."
    )


class GeneratorConfig(HyperparameterGroup):
    """The pattern generator, and its use in babbling and imitation."""

    history_length: int = Field(default=3, ge=1, le=20, description="Number of its previous poses that it receives.")
    hidden_size: _LayerSize = Field(default=192, description="Number of units in each of the two shared hidden layers.")
    key_size: _LayerSize = Field(default=32, description="Number of dimensions in which motor primitives are scored.")
    key_hidden_size: _LayerSize = Field(
        default=64, description="Number of hidden units that map a primitive to its key."
    )
    residual_hidden_size: _LayerSize = Field(
        default=96, description="Number of hidden units that adjust the chosen primitive."
    )
    self_transition_logit: float = Field(
        default=6.0, ge=-100, le=100, description="Initial log odds of repeating a primitive, against any one other."
    )
    pose_gain: _Gain = Field(default=3.0, description="Factor on poses at the input; the adjustment is divided by it.")
    somatosensory_gain: _Gain = Field(default=3.0, description="Factor on a somatosensory goal at the input.")
    context_gain: _Gain = Field(default=3.0, description="Factor on the one-hot scale and module at the input.")
    training_steps: _UpdateCount = Field(
        default=350, description="Number of updates each week, at the full number of trials."
    )
    batch_size: _BatchSize = Field(default=256, description="Number of steps of gestures in each update.")
    learning_rate: _LearningRate = Field(default=3e-3, description="Peak learning rate of AdamW.")
    warmup_steps: _UpdateCount = Field(default=5, description="Number of updates over which the learning rate rises.")
    weight_decay: _Fraction = Field(default=0.05, description="Weight decay coefficient of AdamW.")
    history_noise_std: _PoseStd = Field(
        default=0.28, description="SD of training noise on previous poses, in control units."
    )
    pose_loss_weight: _Weight = Field(
        default=2.0, description="Weight of the squared pose error; the cross-entropy has 1."
    )
    babble_temperature: _Temperature = Field(
        default=0.04, description="Softmax temperature in spontaneous vocalisations."
    )
    babble_goal_count: _SampleCount = Field(
        default=600, description="Number of last week's outcomes that babble draws from."
    )
    babble_min_phonation: _Fraction = Field(
        default=0.7, description="Peak phonation, 0 to 1, that such an outcome requires."
    )
    drift_smoothing_steps: float = Field(
        default=2.5, ge=0.5, le=100, description="SD of the Gaussian filter on articulator drift, in 50 ms steps."
    )
    imitation_pause_db: float = Field(
        default=35.0, ge=0, le=200, description="Depth of a pause below the peak level, in dB."
    )
    imitation_pause_frames: int = Field(
        default=20, ge=1, le=1000, description="Shortest pause in which imitation stops the breath, in 10 ms frames."
    )


class BottleneckConfig(HyperparameterGroup):
    """The motor bottleneck and its primitives."""

    latent_size: int = Field(default=6, ge=1, le=256, description="Number of dimensions of the bottleneck.")
    hidden_size: _LayerSize = Field(
        default=96, description="Number of units in each hidden layer of its three networks."
    )
    training_steps: _UpdateCount = Field(
        default=100, description="Number of updates each week, at the full number of trials."
    )
    batch_size: _BatchSize = Field(default=256, description="Number of poses in each update.")
    learning_rate: _LearningRate = Field(default=5e-3, description="Peak learning rate of AdamW.")
    warmup_steps: _UpdateCount = Field(default=5, description="Number of updates over which the learning rate rises.")
    latent_noise_std: float = Field(
        default=0.15, ge=0, le=10, description="SD of training noise on latents, which span ±1."
    )
    pose_reconstruction_weight: _Weight = Field(
        default=1.0, description="Weight of the pose error; the sensory error has 1."
    )
    pose_gain: _Gain = Field(
        default=3.0, description="Factor on poses, which gives them about the variance of embeddings."
    )
    somatosensory_gain: _Gain = Field(
        default=6.0, description="Factor on contact, phonation and effort as training targets."
    )
    cluster_sample_count: int = Field(
        default=4000, ge=512, le=100_000, description="Number of poses that k-means clusters."
    )
    cluster_iterations: int = Field(default=25, ge=1, le=1000, description="Maximum number of k-means iterations.")
    initial_pose_std: _PoseStd = Field(
        default=0.3, description="SD of the primitives around rest at birth, in control units."
    )


class PracticeConfig(HyperparameterGroup):
    """Trials, exploration and consolidation."""

    round_count: int = Field(default=3, ge=1, le=50, description="Number of rounds of trials for each goal.")
    trials_per_round: int = Field(default=4, ge=3, le=50, description="Number of trials in each round.")
    temperature: _Temperature = Field(
        default=1.0, description="Softmax temperature of the pattern generator in trials."
    )
    perturbation_probability: _Fraction = Field(
        default=0.5, description="Probability that a trial perturbs a given control."
    )
    constant_noise_fraction: _Fraction = Field(
        default=0.5, description="Fraction of noise variance that is constant in time."
    )
    recall_sample_count: _SampleCount = Field(
        default=12_000, description="Number of this month's poses that recall searches."
    )
    effort_weight: _Weight = Field(
        default=0.3, description="Weight of effort in a trial's error and in the reward for play."
    )
    segment_error_weight: _Fraction = Field(
        default=0.5,
        description="Fraction of a longer auditory goal's error that comes from the embedding of the whole.",
    )
    neighbour_error_weight: float = Field(
        default=0.25,
        ge=0,
        le=0.5,
        description="Weight of each adjacent step's error when the best steps are recombined.",
    )
    selection_fraction: _PositiveFraction = Field(
        default=0.75, description="Fraction of goals whose best trial is trained on."
    )
    hindsight_sample_weight: _Weight = Field(
        default=15.0,
        description="Extra training weight of the newest week's relabelled trials, per week of the month so far.",
    )
    cooing_effort_weight: _Weight = Field(
        default=3.0, description="Weight of effort in cooing; phonation and salience have 1."
    )
    cooing_constant_noise_fraction: _Fraction = Field(default=1.0, description="As constant_noise_fraction, in cooing.")
    cooing_selection_fraction: _PositiveFraction = Field(
        default=0.25, description="Fraction of coos that are trained on."
    )
    play_gesture_count: int = Field(
        default=64, ge=1, le=2000, description="Number of breaths of vocal play in each week."
    )
    play_noise_std: _PoseStd = Field(default=0.3, description="SD of articulator drift in play, in control units.")
    play_selection_fraction: _PositiveFraction = Field(
        default=0.75, description="Fraction of those breaths that supply somatosensory goals."
    )
    base_training_fraction: _Fraction = Field(
        default=0.25, description="Fraction of training_steps that is always run."
    )
    tries_per_full_training: int = Field(
        default=8000,
        ge=1,
        le=1_000_000,
        description="Number of monthly trials that would add 1 to that fraction, up to 1.",
    )


class ExposureConfig(HyperparameterGroup):
    """The speech that the ear is trained on and adapts to, from recordings and from a live stream."""

    total_speech_ratio: float = Field(
        default=4 / 3,
        ge=1,
        le=100,
        description="Limit on a month's new and earlier training speech, as a factor of minutes.",
    )
    min_module_seconds: float = Field(
        default=5.0, ge=1, le=3600, description="Seconds of speech that a module needs to train."
    )
    live_round_seconds: float = Field(
        default=30.0, ge=1, le=3600, description="Seconds of live speech per training round."
    )
    live_round_count: int = Field(
        default=16, ge=1, le=1000, description="Number of rounds whose speech stays in memory."
    )
    live_step_fraction: _PositiveFraction = Field(default=0.25, description="Fraction of ear_steps in each live round.")
    stream_interval_seconds: float = Field(
        default=2.0, ge=1, le=60, description="Seconds of live audio between runs of voice activity detection."
    )
    stream_pause_seconds: float = Field(
        default=1.1,
        ge=0,
        le=60,
        description="Seconds of pause that end a live utterance; keep it above vad.pause_frames.",
    )
    stream_lead_seconds: float = Field(
        default=0.5, ge=0, le=10, description="Seconds retained before an unfinished utterance."
    )
    stream_buffer_seconds: float = Field(
        default=12.0,
        ge=1,
        le=600,
        description="Seconds of buffered audio at which all its utterances count as finished.",
    )
    min_adaptation_seconds: float = Field(
        default=1.5,
        ge=0.1,
        le=3600,
        description="Seconds that imitation needs to adapt to a voice, not only to its level.",
    )
    max_adaptation_seconds: float = Field(
        default=60.0, ge=1, le=3600, description="Seconds of a voice that it adapts to."
    )
    adaptation_level_quantile: _Fraction = Field(
        default=0.6, description="Quantile of frame levels taken as a word's level."
    )


class InfantConfig(SeededConfig):
    """The config of an infant. The fields that are not groups are also options of `babblekit grow`."""

    deaf: bool = Field(False, description="Remove all auditory input. Somatosensory feedback remains.")
    caregiver: bool = Field(True, description="Whether a caregiver responds to speech-like vocalisations.")
    presence: float = Field(0.5, ge=0, le=1, description="The fraction of practice at which the caregiver is present.")
    learning: bool = Field(True, description="Whether practice trains the motor system.")
    articulators: Literal["staged", "free"] = Field(
        "staged", description="Unlock the articulators group by group, or all at birth."
    )
    scales: Literal["mastery", "random"] = Field(
        "mastery", description="Lengthen the goals when the shorter ones are mastered, or draw their length at random."
    )
    warping: bool = Field(True, description="Whether the ear applies VTLN to the infant's own voice.")
    run_on: float = Field(
        0.85, ge=0, le=1, description="The fraction of trials that follow the previous trial without a pause."
    )
    tries: int = Field(6000, ge=200, le=200_000, description="The number of practice trials in each month.")
    units: int = Field(48, ge=4, le=512, description="The number of motor primitives.")
    ear_steps: int = Field(150, ge=0, le=100_000, description="The number of training steps of the ear in each month.")
    schedule: ScheduleConfig = Field(default_factory=ScheduleConfig)
    curriculum: CurriculumConfig = Field(default_factory=CurriculumConfig)
    feedback: FeedbackConfig = Field(default_factory=FeedbackConfig)
    generator: GeneratorConfig = Field(default_factory=GeneratorConfig)
    bottleneck: BottleneckConfig = Field(default_factory=BottleneckConfig)
    practice: PracticeConfig = Field(default_factory=PracticeConfig)
    exposure: ExposureConfig = Field(default_factory=ExposureConfig)
    tract: TractConfig = Field(default_factory=TractConfig)

    @model_validator(mode="after")
    def _check_trial_count(self) -> Self:
        min_tries = WEEKS_PER_MONTH * self.practice.round_count * self.practice.trials_per_round
        if self.tries < min_tries:
            raise BabblekitError(
                f"tries must be at least {min_tries}, for one goal a week with practice.round_count="
                f"{self.practice.round_count} and practice.trials_per_round={self.practice.trials_per_round}; "
                f"got {self.tries}."
            )
        return self
