"""A shared run directory reveals no recording, no unrelated file and no absolute path."""

import shutil

import pytest

import babblekit as bk

PRIVATE_NAME = "Jane Doe"
PRIVATE_DIRECTORY_NAME = "private-user"
OPTIONS_BY_STUDY = {
    "check": {},
    "listen": {"rounds": 1, "steps": 1},
    "grow": {"months": 1, "tries": 200, "ear_steps": 1, "vocalisations": 10},
    "phones": {"only": "same_speaker", "features": "mfcc"},
    "embed": {"clips": 4, "test_clips": 10},
    "search": {"population": 4, "generations": 1, "cooing": 1},
    "classify": {},
}
SLOW_STUDIES = ("listen", "grow", "phones", "embed")


@pytest.fixture(scope="module")
def private_corpus(demo_corpus, tmp_path_factory):
    """A corpus under a private path, with a broken recording and with unrelated files that name a person."""
    directory = tmp_path_factory.mktemp(PRIVATE_DIRECTORY_NAME) / "family/home"
    directory.mkdir(parents=True)
    for path in sorted((demo_corpus / "man").glob("sentence_[01]*")):
        shutil.copy(path, directory)
    for template in ("Consent - {}.pdf", "Visits to {}.csv", ".{}.docx", "Notes on {}.txt"):
        (directory / template.format(PRIVATE_NAME)).write_text("date,place\n")
    (directory / f"Letter to {PRIVATE_NAME}.csv").write_bytes(b"caf\xe9")
    (directory / "broken.wav").write_bytes(b"RIFF")
    for subdirectory in ("first", "second"):  # duplicate label files, whose problem's cause contains a path
        (directory / subdirectory).mkdir()
        shutil.copy(directory / "sentence_01.TextGrid", directory / subdirectory)
    return directory


def assert_no_private_text(run_directory):
    """Check every file except settings.toml, which needs its absolute paths to repeat the run."""
    paths = [path for path in run_directory.rglob("*.*") if path.name != "settings.toml"]
    assert run_directory / "report.html" in paths
    for path in paths:
        content = path.read_bytes()
        assert PRIVATE_NAME.encode() not in content, path
        assert PRIVATE_DIRECTORY_NAME.encode() not in content, path


@pytest.mark.parametrize(
    "study",
    [pytest.param(study, marks=pytest.mark.slow) if study in SLOW_STUDIES else study for study in OPTIONS_BY_STUDY],
)
def test_save_writes_no_unrelated_file_name_and_no_absolute_path(study, private_corpus, tmp_path):
    result = getattr(bk.studies, study)(private_corpus, skip_bad=True, **OPTIONS_BY_STUDY[study])
    assert_no_private_text(bk.runs.save(result, tmp_path / "run").parent)
    listed_files = " ".join(result.tables["problems"]["file"])
    assert "broken.wav" in listed_files
    assert "not named" in listed_files
    assert "reconstructions" not in [figure.name for figure in result.figures]


@pytest.mark.slow
def test_run_experiment_writes_no_absolute_path(private_corpus, tmp_path):
    corpus_copy = shutil.copytree(private_corpus, private_corpus.parents[1] / "other/home")
    grid = f"[grid]\ncorpus = ['{private_corpus}', '{corpus_copy}']\nskip_bad = [true, false]"
    experiment_path = tmp_path / "experiment.toml"
    experiment_path.write_text(f'study = "search"\npopulation = 4\ngenerations = 1\ncooing = 1\n{grid}')
    result, run_directory = bk.runs.run_experiment(experiment_path, tmp_path / "run")
    assert result.tables["cells"]["corpus"].nunique() == 2
    assert result.headline["failed"] == 2
    assert_no_private_text(run_directory)


@pytest.mark.slow
@pytest.mark.parametrize(("include_audio", "player_count"), [(False, 1), (True, 2)])
def test_imitate_embeds_the_original_only_with_include_audio(include_audio, player_count, demo_corpus):
    result = bk.studies.imitate(demo_corpus / "man/word_baby.flac", include_audio=include_audio)
    assert result.html().count("<audio") == player_count
    assert ("Original" in result.figures[0].draw.keywords["waveforms"]) == include_audio


@pytest.mark.slow
@pytest.mark.parametrize("study", ["listen", "embed"])
def test_listen_and_embed_draw_spectrograms_with_include_audio(study, private_corpus):
    result = getattr(bk.studies, study)(private_corpus, skip_bad=True, include_audio=True, **OPTIONS_BY_STUDY[study])
    assert "reconstructions" in result.render_images()
