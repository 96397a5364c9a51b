import shutil

import numpy as np
import pytest
import soundfile

import babblekit as bk
from babblekit.corpus.formats.textgrid import format_textgrid

BALL_SENTENCE = "Look at the big red ball."
DUCK_SENTENCE = "Where did the little duck go?"


def align_and_open(corpus_directory, output_directory, **options):
    """Align a corpus, save the run, and open that run as a labelled corpus."""
    bk.runs.save(bk.studies.align(corpus_directory, **options), output_directory)
    return bk.Corpus(output_directory)


def write_recordings(demo_corpus, directory, texts):
    """Write a copy of the sentence about the ball for each item of `texts`, which maps names to transcripts."""
    for name, text in texts.items():
        shutil.copyfile(demo_corpus / "man/sentence_01.flac", directory / f"{name}.flac")
        (directory / f"{name}.txt").write_text(text, encoding="utf-8")


def list_phone_labels(recording):
    return [segment.phone for segment in recording.segments if segment.phone != "sil"]


def list_word_onsets(recording):
    return np.array([word.start for word in recording.words])


def test_align_boundaries_agree_with_independent_labels(shared_directory, tmp_path):
    speech_directory = shared_directory / "speech"
    shutil.copyfile(speech_directory / "arctic/slt/arctic_a0009.flac", tmp_path / "arctic_a0009.flac")
    (aligned,) = align_and_open(tmp_path, tmp_path / "out", transcripts=speech_directory / "arctic/prompts.tsv")
    shutil.copyfile(speech_directory / "label_formats/hts/arctic_a0009_phone.lab", tmp_path / "arctic_a0009.lab")
    reference_onsets = np.array([segment.start for segment in bk.Corpus(tmp_path)[0].segments])
    errors = [np.abs(reference_onsets - segment.start).min() for segment in aligned.segments]
    assert np.median(errors) < 0.02


def test_align_accepts_a_sentence_that_needs_a_wide_search(shared_directory, tmp_path):
    shutil.copyfile(shared_directory / "speech/arctic/bdl/arctic_a0223.flac", tmp_path / "arctic_a0223.flac")
    result = bk.studies.align(tmp_path, transcripts=shared_directory / "speech/arctic/prompts.tsv")
    assert result.tables["aligned"]["words"].tolist() == [7]


def test_align_lists_generated_pronunciations_and_replaces_them_from_a_dictionary(demo_corpus, tmp_path):
    input_directory = tmp_path / "in"
    for speaker, text in (("man", "“Look” [laughs] at the BIG, red-ball!"), ("woman", "Look at the big red bawwl.")):
        (input_directory / speaker).mkdir(parents=True)
        shutil.copyfile(demo_corpus / speaker / "sentence_01.flac", input_directory / speaker / "a.flac")
        (input_directory / speaker / "a.lab").write_text(text, encoding="utf-8")
    result = bk.studies.align(input_directory)
    assert result.tables["generated_pronunciations"].iloc[:, :3].to_numpy().tolist() == [["bawwl", 1, "woman/a"]]
    assert "bawwl" in result.findings[1]

    dictionary_path = tmp_path / "words"
    dictionary_path.write_text("<unk>\tspn\nBAWWL  S IY1\nBAWWL(1)  B AO1 L\n")
    man, woman = align_and_open(input_directory, tmp_path / "out", dictionary=dictionary_path)
    assert [word.word for word in man.words] == ["look", "at", "the", "big", "red", "ball"]
    assert woman.speaker == "woman"
    assert [segment.phone for segment in woman.segments if segment.phone != "sil"][-3:] == ["B", "AO", "L"]


@pytest.mark.slow
def test_align_gives_concatenated_sentences_the_word_onsets_of_the_separate_sentences(demo_corpus, tmp_path):
    sentences = bk.Corpus(demo_corpus / "woman").recordings[:20]
    soundfile.write(tmp_path / "story.wav", np.concatenate([sentence.read(16_000) for sentence in sentences]), 16_000)
    lines = [" ".join(word.word for word in sentence.words) for sentence in sentences]
    (tmp_path / "story.txt").write_text("\n".join(lines))

    (story,) = align_and_open(tmp_path, tmp_path / "out")

    offsets = np.cumsum([0] + [sentence.duration for sentence in sentences[:-1]])
    expected = np.concatenate(
        [offset + list_word_onsets(sentence) for offset, sentence in zip(offsets, sentences, strict=True)]
    )
    assert story.duration > 40  # long enough to be aligned in several windows
    assert np.quantile(np.abs(list_word_onsets(story) - expected), 0.9) < 0.04


@pytest.mark.parametrize(
    ("transcript", "message"),
    [
        (None, "no recording has a transcript"),
        ("look " * 99, "could not be fitted"),
        (DUCK_SENTENCE, "the fit score is"),
        ("猫", "lacks 猫"),
    ],
    ids=["no_transcript", "too_many_words", "wrong_words", "unknown_word"],
)
def test_align_raises_the_cause_if_no_recording_is_aligned(demo_corpus, tmp_path, transcript, message):
    shutil.copyfile(demo_corpus / "man/sentence_01.flac", tmp_path / "a.flac")
    if transcript:
        (tmp_path / "a.txt").write_text(transcript, encoding="utf-8")
    with pytest.raises(bk.BabblekitError, match=message):
        bk.studies.align(tmp_path)


def test_align_is_invariant_to_the_level_of_float_audio(demo_corpus, tmp_path):
    waveform, rate = soundfile.read(demo_corpus / "man/sentence_01.flac")
    for index, gain in enumerate((1, 32_767, 1e-4)):
        soundfile.write(tmp_path / f"{index}.wav", gain * waveform, rate, "FLOAT")
        (tmp_path / f"{index}.txt").write_text("Look at the big red ball.")
    expected, loud, quiet = map(list_word_onsets, align_and_open(tmp_path, tmp_path / "out"))
    np.testing.assert_allclose([loud, quiet], [expected, expected], atol=0.021)


def test_align_leaves_out_a_wrong_sentence_but_not_an_isolated_word(demo_corpus, tmp_path):
    write_recordings(demo_corpus, tmp_path, {"right": BALL_SENTENCE, "word": "juice", "wrong": DUCK_SENTENCE})
    result = bk.studies.align(tmp_path)
    fit = result.tables["fit"].set_index("recording")
    assert fit["aligned"].to_dict() == {"right": True, "word": True, "wrong": False}
    assert fit["tested"].to_dict() == {"right": True, "word": False, "wrong": True}
    assert fit["fit_score"]["right"] > 0.8
    assert result.tables["problems"]["file"].tolist() == ["wrong.flac"]
    assert "wrong.TextGrid" not in result.files


def test_align_takes_each_language_from_recordings_csv_unless_one_is_given(demo_corpus, tmp_path):
    write_recordings(demo_corpus, tmp_path, {"a": "bola", "b": "ball", "c": "ball"})
    (tmp_path / "recordings.csv").write_text("recording,language\na,Spanish\nb,\nc,bilingual\n")
    assert bk.studies.align(tmp_path, language="es").tables["aligned"]["language"].tolist() == ["es"] * 3
    assert "'bilingual'" in bk.studies.align(tmp_path).tables["problems"]["cause"].item()

    spanish, english = align_and_open(tmp_path, tmp_path / "out")

    assert list_phone_labels(spanish) == ["b", "o", "l", "a"]
    assert list_phone_labels(english) == ["B", "AO", "L"]


@pytest.mark.parametrize(
    ("language", "text", "entry", "expected"),
    [
        ("en", BALL_SENTENCE, "ball b ɔ l", "B AO L"),
        ("en", "ball", "ball b ɔ l", "b ɔ l"),
        ("es", "bola", "bola B AO L", "b ɔ l"),
    ],
)
def test_align_writes_a_language_in_one_alphabet(demo_corpus, tmp_path, language, text, entry, expected):
    write_recordings(demo_corpus, tmp_path, {"a": text})
    (tmp_path / "dictionary").write_text(entry, encoding="utf-8")
    (aligned,) = align_and_open(tmp_path, tmp_path / "out", language=language, dictionary=tmp_path / "dictionary")
    assert list_phone_labels(aligned)[-3:] == expected.split()


def test_align_gives_timed_utterances_their_speakers_and_marks_a_wrong_one(demo_corpus, tmp_path):
    sources = [bk.Corpus(demo_corpus / speaker)[0] for speaker in ("man", "woman")]
    samples = np.zeros(15 * 16_000)
    for start, source in ((1, sources[0]), (5, sources[1]), (10, sources[0])):
        samples[start * 16_000 :][: source.audio.frames] = source.read(16_000)
    soundfile.write(tmp_path / "a.wav", samples, 16_000)
    tiers = {
        "Bob": [(0, 1, ""), (1, 4, BALL_SENTENCE), (4, 10, ""), (10, 13, DUCK_SENTENCE), (13, 15, "")],
        "Ann": [(0, 5, ""), (5, 8, BALL_SENTENCE), (8, 15, "")],
    }
    (tmp_path / "a.TextGrid").write_text(format_textgrid(15, tiers))

    result = bk.studies.align(tmp_path)
    bk.runs.save(result, tmp_path / "out")

    (aligned,) = bk.Corpus(tmp_path / "out")
    for speaker, start, source in (("Bob", 1, sources[0]), ("Ann", 5, sources[1])):
        onsets = [word.start for word in aligned.words if word.speaker == speaker]
        np.testing.assert_allclose(onsets, start + list_word_onsets(source), atol=0.1)
    assert not [segment for segment in aligned.segments if segment.speaker == "Bob" and 10 <= segment.start < 13]
    assert result.tables["utterances"]["aligned"].tolist() == [True, True, False]
    assert "1 of its 3 utterances" in " ".join(result.tables["problems"]["cause"])
