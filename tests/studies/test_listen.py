import shutil

import numpy as np
import pandas as pd
import pytest
import soundfile

import babblekit as bk
from babblekit.ear.router import MODULE_COUNT, Router
from babblekit.ear.selection import iterate_passages, sum_seconds
from babblekit.runtime.checkpoint import CheckpointStore
from babblekit.runtime.context import RunContext
from babblekit.settings import ListenSettings
from babblekit.studies.utterance_selection import select_and_split

RATE = 16_000


@pytest.fixture(scope="module")
def waveform(demo_corpus):
    samples, _ = soundfile.read(demo_corpus / "man/sentence_02.flac")
    return samples


@pytest.fixture(scope="module")
def run_directory(demo_corpus, tmp_path_factory):
    result = bk.studies.listen(demo_corpus, rounds=2, steps=60, unheard=0.3)
    return bk.runs.save(result, tmp_path_factory.mktemp("listen") / "run").parent


@pytest.fixture(scope="module")
def small_corpus(demo_corpus, tmp_path_factory):
    """Just enough speech to train on, without labels, and with spaces in the file names."""
    directory = tmp_path_factory.mktemp("small_corpus")
    for path in sorted((demo_corpus / "woman").glob("sentence*.flac"))[:16]:
        shutil.copyfile(path, directory / f"my {path.name}")
    return directory


@pytest.mark.slow
def test_listen_writes_the_selected_utterances_as_rttm_and_includes_no_audio(run_directory):
    turns = pd.read_csv(run_directory / "attended.rttm", sep=" ", usecols=[1, 4], names=["recording", "seconds"])
    recordings = pd.read_csv(run_directory / "tables/recordings.csv")
    assert set(turns["recording"]) == set(recordings["recording"])
    assert turns["seconds"].sum() == pytest.approx(recordings["attended_seconds"].sum(), abs=0.1)
    assert "<audio" not in (run_directory / "report.html").read_text(encoding="utf-8")


@pytest.mark.slow
def test_listen_holds_out_the_same_sentences_for_every_speaker(run_directory):
    recordings = pd.read_csv(run_directory / "tables/recordings.csv")
    sentences = recordings["recording"].str.split("/").str[1]
    assert recordings.groupby(sentences)["learned_from"].nunique().max() == 1
    assert len(bk.Ear.load(run_directory).training_digests) == recordings["learned_from"].sum() < len(recordings)


@pytest.mark.slow
def test_listen_resumes_to_the_same_weights_without_labels_and_on_one_core(
    run_directory, demo_corpus, tmp_path, monkeypatch
):
    corpus = shutil.copytree(demo_corpus, tmp_path / "unlabelled", ignore=shutil.ignore_patterns("*.TextGrid"))
    settings = bk.runs.read_experiment(run_directory).cells[0].settings.model_copy(update={"corpus": corpus})
    train_encoder = bk.Ear.train_encoder
    warm_start_flags = []

    def interrupt_second_call(*args, **kwargs):
        warm_start_flags.append(kwargs["is_warm_start"])
        if len(warm_start_flags) == 2:
            raise KeyboardInterrupt
        return train_encoder(*args, **kwargs)

    monkeypatch.setattr(bk.Ear, "train_encoder", interrupt_second_call)
    with pytest.raises(KeyboardInterrupt):
        bk.runs.run_to_directory(settings, tmp_path / "run", jobs=1)
    bk.runs.run_to_directory(settings, tmp_path / "run", jobs=1)

    assert warm_start_flags == [False, True, True]  # only the interrupted round is repeated
    expected = (run_directory / "ear/weights.safetensors").read_bytes()
    assert (tmp_path / "run/ear/weights.safetensors").read_bytes() == expected


@pytest.mark.slow
def test_listen_ear_with_inhibition_is_less_affected_by_a_noise_burst(run_directory, waveform):
    ear = bk.Ear.load(run_directory)
    noisy_waveform = waveform.copy()
    noisy_waveform[12_000:12_300] += np.random.default_rng(0).normal(0, 0.2, 300)

    def compute_largest_change():
        return np.linalg.norm(ear.embed(noisy_waveform, RATE).values - ear.embed(waveform, RATE).values, axis=1).max()

    change_without_inhibition = compute_largest_change()
    ear.modules[0].inhibition = 0.5
    assert compute_largest_change() < 0.9 * change_without_inhibition


@pytest.mark.parametrize(("is_silent", "seconds_pattern"), [(True, r"0\.0"), (False, r"[1-4]\.\d")])
def test_listen_reports_the_duration_of_insufficient_speech(tmp_path, waveform, is_silent, seconds_pattern):
    soundfile.write(tmp_path / "a.wav", np.zeros(RATE) if is_silent else waveform, RATE)
    with pytest.raises(bk.BabblekitError, match=f"{seconds_pattern} seconds were found, and 30 are needed"):
        bk.studies.listen(tmp_path)


def test_listen_names_an_unavailable_device(small_corpus):
    with pytest.raises(bk.BabblekitError, match="cuda:99"):
        bk.studies.listen(small_corpus, device="cuda:99")


@pytest.mark.slow
def test_listen_trains_a_vae_with_the_front_end_and_router_off(small_corpus, waveform, tmp_path):
    front_end = {"ears": "mixed", "scene": "off", "attention": "loud", "router": "off"}
    result = bk.studies.listen(small_corpus, embedding="vae", dimensions=1, rounds=1, steps=2, **front_end)
    ear = bk.Ear.load(bk.runs.save(result, tmp_path / "run").parent)

    frames = ear.embed(waveform[:8000], RATE)
    _, reconstruction = ear.reconstruct(waveform[:8000], RATE, scale=1)

    assert frames.values.shape == (26, 1)
    assert frames.step == 0.02
    assert ear.scales == (0.3, 0.5)
    assert reconstruction.shape == (241, 20)


@pytest.mark.slow
def test_listen_applies_and_saves_hyperparameter_groups(small_corpus, tmp_path):
    result = bk.studies.listen(
        small_corpus,
        recording=[f"my sentence_0{index}" for index in range(1, 5)],
        rounds=1,
        steps=50,
        unheard=0.25,
        vad={"pause_frames": 8, "max_utterance_frames": 50},
        preference={"familiarity_weight": 0, "infant_directed_weight": 0},
        encoder={"temperature": 100, "context_radii": (1, 4, 2)},
        training={"min_speech_seconds": 2, "round_seconds": 3, "batch_size": 8},
    )
    ear = bk.Ear.load(bk.runs.save(result, tmp_path / "run").parent)

    utterances = result.tables["utterances"]
    assert utterances["seconds"].max() < 1.61
    assert set(utterances["appeal"]) == {1}
    assert not utterances["learned_from"].all()
    contrastive_losses = result.tables["losses"].query("scale == 0")["loss"]
    assert len(contrastive_losses) <= 4  # a step for each second of the round's sample
    np.testing.assert_allclose(contrastive_losses, np.log(8), atol=0.02)  # uniform logits over the batch
    assert ear.config.encoder.temperature == 100
    assert ear.scales[0] == 0.045


@pytest.mark.slow
def test_listen_lists_a_skipped_file_of_the_familiar_voice(small_corpus, demo_corpus, tmp_path):
    shutil.copyfile(demo_corpus / "man/sentence_02.flac", tmp_path / "good.flac")
    (tmp_path / "broken.wav").write_bytes(b"RIFF")
    result = bk.studies.listen(small_corpus, familiar=tmp_path, skip_bad=True, rounds=1, steps=1)
    assert "broken.wav" in " ".join(result.notes)
    assert "broken" in set(result.tables["problems"]["kind"])


@pytest.mark.slow
def test_abx_with_an_ear_scores_only_held_out_recordings(run_directory, demo_corpus):
    result = bk.studies.abx(demo_corpus, ear=run_directory)
    training_recordings = pd.read_csv(run_directory / "tables/recordings.csv").query("learned_from")["recording"]
    assert not result.tables["items"]["recording"].isin(training_recordings).any()
    assert list(result.headline["across"]) == ["mfcc", "warped", "context", "untrained", "ear"]
    with pytest.raises(bk.BabblekitError, match="--ear"):
        bk.studies.abx(demo_corpus, features="ear")


@pytest.mark.slow
def test_phones_with_an_ear_beats_mfccs_on_a_new_speaker(run_directory, demo_corpus, fast_settings):
    result = bk.studies.phones(
        demo_corpus, ear=run_directory, features="mfcc", only="new_speaker", train_speaker="man", **fast_settings
    )
    accuracy = result.tables["accuracy"].query("learner == 'mbl' and input == 'raw'").set_index("features")["accuracy"]
    assert accuracy["ear"] > accuracy["mfcc"] + 0.1
    assert any("The ear was trained on" in note for note in result.notes)


@pytest.mark.slow
def test_router_assigns_90_percent_of_arctic_to_one_module_for_ten_training_splits(shared_directory, tmp_path):
    corpus_directory = shared_directory / "speech/arctic"
    corpus = bk.Corpus(corpus_directory)
    context = RunContext(checkpoints=CheckpointStore(tmp_path))  # so that speech is detected only once
    for seed in range(10):
        settings = ListenSettings(corpus=corpus_directory, unheard=0.4, seed=seed)
        split = select_and_split(settings, corpus, context)
        training_utterances = [item for item in split.utterances if item.recording not in split.held_out]
        router = Router(settings.routing)
        module_seconds = np.zeros(MODULE_COUNT)
        for passage in iterate_passages(training_utterances, settings.routing):
            module_seconds[router.route_and_update(*passage.rhythm)] += sum_seconds(passage.utterances)
        assert module_seconds.max() > 0.9 * module_seconds.sum(), f"seed {seed}"


@pytest.mark.slow
def test_listen_on_arctic_lowers_the_abx_error_below_mfccs_and_the_untrained_ear(shared_directory, tmp_path):
    corpus = shared_directory / "speech/arctic"
    bk.runs.save(bk.studies.listen(corpus, unheard=0.4, rounds=2), tmp_path / "run")

    result = bk.studies.abx(corpus, ear=tmp_path / "run", features="mfcc")

    assert result.headline["across"]["ear"] < 0.4 * result.headline["across"]["mfcc"]
    assert (result.tables["differences"].query("features == 'ear' and against == 'untrained'")["high"] < 0).all()
