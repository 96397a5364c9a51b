import pympi
import pytest
from synthetic_data import write_audio, write_textgrid

import babblekit as bk
from babblekit.runtime.context import RunContext
from babblekit.settings import CheckSettings, ListenSettings
from babblekit.studies import inputs

CHAT = """@UTF8
@Begin
@Participants:\tROS Target_Child, MOT Mother
@ID:\teng|test|ROS|1;06.00||||Target_Child|||
@ID:\teng|test|MOT|||||Mother|||
*MOT:\ta ball . \x15100_400\x15
*ROS:\t&=laughs . \x15500_900\x15
*MOT:\tyes .
@End
"""


def write_turns(directory, name, speakers):
    """Write a recording with a turn of 0.5 s for each speaker, one second apart."""
    write_audio(directory / f"{name}.wav", len(speakers))
    lines = [f"SPEAKER {name} 1 {start} 0.5 <NA> <NA> {code} <NA> <NA>\n" for start, code in enumerate(speakers)]
    (directory / f"{name}.rttm").write_text("".join(lines))


def list_selected_speakers(recording, **options):
    return [utterance.speaker for utterance in bk.Chain(scene_analysis=False, **options).overhear(recording)]


@pytest.mark.parametrize(
    ("speakers", "other_speakers", "expected"),
    [
        (["FEM", "CHI"], ["KCHI"], ["FEM", "CHI"]),
        (["FEM", "CHI"], ["MAL"], ["FEM"]),
        (["FA1", "CHI", "EE1"], ["KCHI"], ["FA1"]),
        (["CRY", "NCS", "CNS", "OTH", "MAL"], ["FEM"], ["MAL"]),
        (["FAN", "FAF", "MAF", "CXF", "CHF", "SIL", "CXN"], ["FAN"], ["FAN", "CXN"]),
        (["FAF"], ["FAN"], []),
    ],
)
def test_overhear_excludes_the_key_child_that_the_corpus_identifies(tmp_path, speakers, other_speakers, expected):
    write_turns(tmp_path, "a", speakers)
    write_turns(tmp_path, "b", other_speakers)
    recording = bk.Corpus(tmp_path)[0]
    assert list_selected_speakers(recording) == expected
    assert list_selected_speakers(recording.strip_labels()) == expected


def test_overhear_follows_own_voice_and_include_faint_turns(tmp_path):
    write_turns(tmp_path, "a", ["FAF", "CHN", "CXN"])
    options = {"own_voice": ["CXN"], "config": {"vad": {"include_faint_turns": True}}}
    assert list_selected_speakers(bk.Corpus(tmp_path)[0], **options) == ["FAF", "CHN"]


def test_select_turns_merges_the_files_of_one_set_without_duplicates(tmp_path):
    write_turns(tmp_path, "a", ["FEM", "KCHI"])
    (tmp_path / "FEM.rttm").write_text("SPEAKER a 1 0 0.5 <NA> <NA> FEM <NA> <NA>\n")
    assert bk.Corpus(tmp_path)[0].turns == [(0, 0.5, "FEM"), (1, 1.5, "KCHI")]


def test_read_rttm_accepts_spaces_in_the_names_of_recordings_and_speakers(tmp_path):
    write_turns(tmp_path, "visit 3 4", ["Aunt May"])
    assert bk.Corpus(tmp_path)[0].turns == [(0, 0.5, "Aunt May")]


def test_validate_turns_clips_a_padded_window_and_refuses_milliseconds(tmp_path):
    write_audio(tmp_path / "a.wav", 4, 1000)
    (tmp_path / "a.rttm").write_text("SPEAKER a 1 3 1.5 <NA> <NA> A <NA> <NA>\n")
    assert bk.Corpus(tmp_path)[0].turns == [(3, 4, "A")]
    (tmp_path / "a.rttm").write_text("SPEAKER a 1 300 150 <NA> <NA> A <NA> <NA>\n")
    with pytest.raises(bk.BabblekitError, match="unit of time"):
        bk.Corpus(tmp_path)


def test_read_chat_turns_gives_the_bullets_the_target_child_and_its_age(tmp_path):
    write_audio(tmp_path / "a.wav")
    (tmp_path / "a.cha").write_text(CHAT)
    corpus = bk.Corpus(tmp_path)
    assert corpus[0].turns == [(0.1, 0.4, "MOT"), (0.5, 0.9, "ROS")]
    assert (corpus[0].key_child_turns, corpus[0].age_months) == ([(0.5, 0.9, "ROS")], 18)
    assert [problem.cause for problem in corpus.problems] == ["utterances without a media bullet give no turns (1)"]


@pytest.mark.parametrize("has_phones", [False, True])
def test_read_eaf_gives_turns_from_speaker_tiers_even_without_text(tmp_path, has_phones):
    write_audio(tmp_path / "a.wav")
    eaf = pympi.Elan.Eaf()
    for name, start, text in (("CHI", 0, ""), ("FA1", 500, "hello."), ("code", 0, "random")):
        eaf.add_tier(name)
        eaf.add_annotation(name, start, start + 200, text)
    eaf.to_file(str(tmp_path / "a.eaf"))
    if has_phones:
        write_textgrid(tmp_path / "a.TextGrid")
    corpus = bk.Corpus(tmp_path)
    assert (corpus[0].turns, corpus.labelled) == ([(0, 0.2, "CHI"), (0.5, 0.7, "FA1")], has_phones)
    assert "'code'" in corpus.problems[0].cause


def test_read_corpus_refuses_a_file_without_phones_only_for_a_study_that_needs_them(tmp_path):
    write_audio(tmp_path / "a.wav")
    write_textgrid(tmp_path / "a.TextGrid", {"sentence": [(0, 1, "hello there")]})
    corpus = inputs.read_corpus(ListenSettings(corpus=tmp_path), RunContext())
    assert (len(corpus), [problem.kind for problem in corpus.problems]) == (1, ["left out"])
    with pytest.raises(bk.BabblekitError, match="no tier is named as a phone tier"):
        inputs.read_corpus(CheckSettings(corpus=tmp_path), RunContext())
