import json

import numpy as np
import pytest
import soundfile
from ear.signals import RATE, list_recordings, mix_two_speakers, read_speech

import babblekit as bk
from babblekit.config.ear import EarHyperparameters, EncoderConfig, PreferenceConfig, SeparationConfig
from babblekit.ear import preference, vad
from babblekit.ear.encoder import TrainingUtterance
from babblekit.ear.frontend import describe_utterance

# The values with which every ear of format 1 was trained. They are not in its files, so they must remain the defaults.
FORMAT_1_HYPERPARAMETERS = {
    "vad": {
        "onset_threshold": 0.8, "offset_threshold": 0.05, "amplitude_threshold": 0.01, "pause_frames": 32,
        "padding_frames": 2, "min_utterance_frames": 6, "max_utterance_frames": 320,
    },
    "separation": {
        "margin_seconds": 0.5, "max_itd_seconds": 1e-3, "itd_step_count": 100, "phat_exponent": 0.8,
        "itd_smoothing_steps": 2, "min_itd_gap_seconds": 1.5e-4, "min_second_peak_ratio": 0.15,
        "min_speech_probability_ratio": 0.5, "pitch_range_hz": (65, 600), "pitch_candidate_count": 240,
        "compression_exponent": 0.4, "comb_band_hz": (40, 90, 900, 2500), "comb_start_ratio": 0.25,
        "comb_decay_exponent": 0.15, "comb_gain": 1.3, "voicing_threshold": 0.22, "min_voiced_power_ratio": 1e-3,
        "smoothing_size": 3, "noise_floor_quantile": 0.3, "noise_floor_gain": 4, "spectral_floor": 0.05,
        "valley_threshold": -0.3, "valley_smoothing_hz": 300, "soft_voicing_offset": 0.5, "inharmonic_gain": 1.5,
        "transient_smoothing_bins": 32, "transient_radius_frames": 3, "transient_threshold": 2,
        "transient_min_hz": 3000, "transient_gain": 2, "mask_floor": 0.03, "min_background_fraction": 0.2,
    },
    "routing": {
        "sonority_band_hz": (300, 2500), "min_sonority_ratio": 0.2, "sonority_window_frames": 13,
        "max_consonant_seconds": 0.3, "passage_seconds": 20, "within_speaker_stds": (0.1, 0.022, 0.27),
        "between_speaker_stds": (0.04, 0.005, 0.04), "novelty_threshold": 2.75, "novelty_seconds": 40,
        "first_half_gain": 2, "decay_seconds": 1800, "min_active_seconds": 1,
    },
    "preference": {
        "pitch_std_octaves": 0.15, "timbre_std": 12, "unvoiced_pitch_hz": 30, "similarity_radius": 3,
        "max_utterance_count": 2000, "familiarity_weight": 2, "infant_directed_weight": 1,
        "infant_directed_range_hz": (220, 330), "split_range_octaves": 0.5, "split_quantiles": (0.1, 0.9),
        "min_split_count": 10,
    },
    "encoder": {
        "speech_level_quantile": 0.95, "speech_level_range": 8, "initial_band_mean": -6, "initial_band_std": 3,
        "context_radii": (2, 4, 2), "context_dilations": (1, 3, 8), "output_strides": (1, 4, 16), "hidden_size": 256,
        "hidden_layer_counts": (2, 1, 1), "decoder_hidden_layer_count": 1, "autoencoder_hops_ms": (20, 100),
        "temperature": 0.08, "pair_jitter_frames": 4, "band_shift_std": 0.4, "spectral_tilt_std": 0.1,
        "spectral_tilt_term_count": 4, "noise_std": 0.15, "mining_cepstrum_count": 14,
        "mining_whitening_exponent": 0.7, "mining_component_count": 20, "mining_context_radius": 4,
        "mining_context_dilation": 4, "mining_min_level": -1.3, "mining_query_count": 12_000, "mining_key_stride": 2,
        "mining_cross_voice_fraction": 0.6, "mining_top_fraction": 0.6,
    },
    "training": {
        "min_speech_seconds": 30, "round_seconds": 1200, "adaptation_seconds": 120, "reference_speaker_seconds": 240,
        "batch_size": 256, "learning_rate": 2e-3, "warmup_steps": 20, "weight_decay": 0.05, "min_frames_per_step": 100,
        "upper_scale_step_fraction": 0.5, "autoencoder_batch_size": 32, "adadelta_learning_rate": 1,
        "adadelta_rho": 0.95, "adadelta_epsilon": 1e-7,
    },
}  # fmt: skip

# Values that each change the outcome on their own. Many are at a bound of their field.
SEPARATION_CHANGES = {
    "margin_seconds": 0, "max_itd_seconds": 1e-4, "itd_step_count": 11, "phat_exponent": 0,
    "min_itd_gap_seconds": 1, "min_second_peak_ratio": 1, "min_speech_probability_ratio": 1,
    "pitch_range_hz": (150, 400), "pitch_candidate_count": 1, "compression_exponent": 1,
    "comb_band_hz": (0, 500, 600, 8000), "comb_start_ratio": 1, "comb_decay_exponent": 1, "comb_gain": 0,
    "voicing_threshold": 1, "min_voiced_power_ratio": 0.5, "smoothing_size": 1, "noise_floor_quantile": 1,
    "noise_floor_gain": 0, "spectral_floor": 1, "valley_threshold": -1, "valley_smoothing_hz": 16,
    "soft_voicing_offset": 0, "inharmonic_gain": 0, "transient_smoothing_bins": 1, "transient_radius_frames": 0,
    "transient_threshold": 0, "transient_min_hz": 0, "transient_gain": 0, "mask_floor": 0,
    "min_background_fraction": 1,
}  # fmt: skip
PREFERENCE_CHANGES = {
    "pitch_std_octaves": 1, "timbre_std": 1, "unvoiced_pitch_hz": 100, "similarity_radius": 1,
    "max_utterance_count": 1, "familiarity_weight": 0, "infant_directed_weight": 0,
    "infant_directed_range_hz": (100, 400), "split_range_octaves": 5, "split_quantiles": (0, 0.01),
    "min_split_count": 100,
}  # fmt: skip
ENCODER_CHANGES = {
    "speech_level_quantile": 0, "speech_level_range": 0, "initial_band_mean": 0, "initial_band_std": 1,
    "context_radii": (0, 0, 0), "context_dilations": (2, 1, 1), "output_strides": (3, 3, 3), "hidden_size": 1,
    "hidden_layer_counts": (0, 0, 0), "decoder_hidden_layer_count": 0, "temperature": 1, "pair_jitter_frames": 0,
    "band_shift_std": 0, "spectral_tilt_std": 0, "spectral_tilt_term_count": 1, "noise_std": 0,
    "mining_cepstrum_count": 1, "mining_whitening_exponent": 0, "mining_component_count": 1,
    "mining_context_radius": 0, "mining_context_dilation": 1, "mining_min_level": 100, "mining_query_count": 0,
    "mining_key_stride": 50, "mining_cross_voice_fraction": 0, "mining_top_fraction": 1,
}  # fmt: skip
OPTIMISATION_CHANGES = {
    "batch_size": 2, "learning_rate": 0.1, "warmup_steps": 1, "weight_decay": 1, "min_frames_per_step": 10_000,
    "upper_scale_step_fraction": 1,
}  # fmt: skip


def train_small_ear(encoder=None, training=None):
    ear = bk.Ear(
        dimensions=4,
        encoder={"hidden_size": 8} | (encoder or {}),
        training={"batch_size": 16} | (training or {}),
    )
    examples = []
    for voice, speaker in enumerate(["man", "woman"]):
        waveform = read_speech(speaker, 1)
        examples.append(TrainingUtterance(waveform, voice, ear.adapt([waveform], RATE)))
    for is_warm_start in (False, True):
        ear.train_encoder(0, examples, 2, np.random.default_rng(0), is_warm_start=is_warm_start)
    return ear


def embed_speech(ear):
    return ear.embed(read_speech("man", 2), RATE, scale=2).values


def test_ear_load_gives_a_format_1_ear_the_hyperparameters_that_it_was_trained_with(stored_directory):
    config = bk.Ear.load(stored_directory / "format-1/listen").config
    assert config.model_dump(include=set(EarHyperparameters.model_fields)) == FORMAT_1_HYPERPARAMETERS


def test_ear_save_and_load_preserve_changed_hyperparameters_and_their_effects(tmp_path):
    changes = {
        "vad": {"padding_frames": 0},
        "separation": SEPARATION_CHANGES,
        "routing": {"decay_seconds": 1},
        "preference": PREFERENCE_CHANGES,
        "encoder": ENCODER_CHANGES,
        "training": OPTIMISATION_CHANGES,
    }
    ear = bk.Ear(dimensions=4, **changes)
    ear.save(tmp_path)

    loaded_ear = bk.Ear.load(tmp_path)

    assert json.loads((tmp_path / "ear.json").read_text())["design"]["encoder"]["temperature"] == 1
    assert loaded_ear.config.model_dump() == ear.config.model_dump()
    assert loaded_ear.scales == (0.025, 0.025, 0.025)
    np.testing.assert_array_equal(embed_speech(loaded_ear), embed_speech(ear))
    waveform = np.pad(read_speech("man", 1), RATE)
    assert loaded_ear.find_speech(waveform) == ear.find_speech(waveform) != bk.Ear().find_speech(waveform)


@pytest.mark.slow
def test_train_encoder_depends_on_every_encoder_and_optimisation_hyperparameter():
    assert EncoderConfig.model_fields.keys() - ENCODER_CHANGES.keys() == {"autoencoder_hops_ms"}
    baseline = embed_speech(train_small_ear())
    np.testing.assert_array_equal(embed_speech(train_small_ear()), baseline)
    for name, value in ENCODER_CHANGES.items():
        assert not np.array_equal(embed_speech(train_small_ear(encoder={name: value})), baseline), name
    for name, value in OPTIMISATION_CHANGES.items():
        assert not np.array_equal(embed_speech(train_small_ear(training={name: value})), baseline), name


@pytest.mark.slow
def test_chain_depends_on_every_separation_hyperparameter(tmp_path):
    mixture, _ = mix_two_speakers()
    mixture = np.pad(mixture, [(0, 0), (RATE, RATE)])
    mixture += np.random.default_rng(0).normal(0, 0.01, mixture.shape)
    soundfile.write(tmp_path / "mixture.wav", mixture.T, RATE)
    recording = bk.Corpus(tmp_path)[0]

    def run_chain(**changes):
        chain = bk.Chain(config={"separation": {"min_background_fraction": 0} | changes})
        utterances = chain.overhear(recording)
        return utterances, chain.read_utterance(recording, utterances[0]).tobytes()

    assert SeparationConfig.model_fields.keys() - SEPARATION_CHANGES.keys() == {"itd_smoothing_steps"}  # test_binaural
    baseline = run_chain()
    assert run_chain() == baseline
    assert [name for name, value in SEPARATION_CHANGES.items() if run_chain(**{name: value}) == baseline] == []


def test_chain_applies_the_amplitude_threshold_to_the_amplitude_detector():
    recording = list_recordings("man")[1]
    assert bk.Chain(detector=vad.detect_by_amplitude).overhear(recording)
    assert not bk.Chain(detector=vad.detect_by_amplitude, config={"vad": {"amplitude_threshold": 1}}).overhear(
        recording
    )


def test_preferences_depend_on_every_preference_hyperparameter():
    template = describe_utterance(read_speech("man", 1), vad.Span(0, 2, "home"))
    pitches_hz = [0, *range(100, 340, 20)]
    utterances = [template._replace(pitch_hz=pitch_hz, timbre=[index]) for index, pitch_hz in enumerate(pitches_hz)]

    def compute_preferences(**changes):
        config = PreferenceConfig(**changes)
        weights = preference.compute_sampling_weights(
            utterances, preference.find_dominant_speaker(utterances, config), config
        )
        return weights.tolist(), preference.assign_voice_names(utterances, config)

    assert PREFERENCE_CHANGES.keys() == PreferenceConfig.model_fields.keys()
    for name, value in PREFERENCE_CHANGES.items():
        assert compute_preferences(**{name: value}) != compute_preferences(), name


@pytest.mark.parametrize(
    "changes",
    [
        {"routing": {"sonority_band_hz": (100, 400)}},
        {"routing": {"min_sonority_ratio": 0.8}},
        {"routing": {"sonority_window_frames": 1}},
        {"routing": {"max_consonant_seconds": 0.05}},
        {"routing": {"decay_seconds": 1}},
        {"separation": {"voicing_threshold": 1}},
    ],
)
def test_route_and_update_depends_on_the_config(changes):
    def get_router_state(**config):
        ear = bk.Ear(encoder={"hidden_size": 1}, **config)
        for index in (1, 2):
            ear.route_and_update(read_speech("man", index))
        return ear.router.rhythms.tolist(), ear.router.strengths.tolist()

    assert get_router_state(**changes) != get_router_state()


def test_fit_applies_the_front_end_and_training_hyperparameters():
    ear = bk.Ear(vad={"min_utterance_frames": 300}, training={"min_speech_seconds": 1.5})
    with pytest.raises(bk.BabblekitError, match=r"0\.0 seconds were found, and 1\.5 are needed"):
        ear.fit(list_recordings("man")[:1])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"vad": {"offset_threshold": 0.9}}, r"vad\.offset_threshold .* got 0\.9"),
        ({"vad": {"pause_frames": 200}}, r"vad\.max_utterance_frames .* got 320"),
        ({"separation": {"pitch_range_hz": (600, 65)}}, r"separation\.pitch_range_hz .* increasing"),
        ({"routing": {"within_speaker_stds": (1, 1, 0)}}, r"routing\.within_speaker_stds"),
        ({"encoder": {"context_dilations": (1, 3, 50)}}, r"encoder\.context_dilations .* got 114"),
        ({"encoder": {"temperature": 0}}, r"encoder\.temperature"),
        ({"training": {"batchsize": 8}}, r"training\.batch_size"),
    ],
)
def test_ear_rejects_an_invalid_hyperparameter_by_name(changes, message):
    with pytest.raises(bk.BabblekitError, match=message):
        bk.Ear(**changes)
