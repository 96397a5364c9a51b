import math

import pympi
import pytest

from babblekit.corpus.discovery import discover_files
from babblekit.corpus.formats.textgrid import format_textgrid
from babblekit.corpus.transcripts import find_transcripts
from babblekit.errors import FileError


def find_in_corpus(directory, texts_by_name, audio_names=("a1", "a2"), table_path=None):
    """Write a corpus with empty audio files, and return its transcripts and the causes of its problems."""
    for name, text in (dict.fromkeys((f"{name}.wav" for name in audio_names), "") | texts_by_name).items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(text, encoding="utf-8")
    layout = discover_files(str(directory), [])
    transcripts = find_transcripts(layout, layout.other_files, table_path and str(directory / table_path))
    return transcripts, "\n".join(f"{problem.kind}: {problem.cause}" for problem in layout.problems)


def get_texts(transcripts):
    return {name: utterance.text for name, (utterance,) in transcripts.items()}


@pytest.mark.parametrize(
    "text",
    [
        "(laughs) a big [noise] dog <cough>",
        "{breath} a ((door slams)) big *sighs* dog xxx",
        "Mother: a big\nDr. Smith: dog",
        "*MOT:\t<a big> [!] dog &=laughs",
        "[00:01] speaker 1: a big dog",
        "0 46797 a big dog",
    ],
)
def test_find_transcripts_removes_remarks_and_speaker_prefixes(tmp_path, text):
    assert get_texts(find_in_corpus(tmp_path, {"a1.txt": text})[0]) == {"a1": "a big dog"}


@pytest.mark.parametrize("text", ["She said: come here", "Look: a dog", "At 10:30 we left", "他说：你好"])
def test_find_transcripts_keeps_spoken_words_before_a_colon(tmp_path, text):
    transcripts, problems = find_in_corpus(tmp_path, {"a1.txt": text})
    assert (get_texts(transcripts), problems) == ({"a1": text}, "")


def test_find_transcripts_removes_a_name_from_a_table_only_if_most_rows_have_one(tmp_path):
    table = "file,text\na1,Anna: yes\na2,{}no\na3,MOT: well\na4,so\na5,then\n"
    names = [f"a{number}" for number in range(1, 6)]
    assert get_texts(find_in_corpus(tmp_path, {"t.csv": table.format("")}, names)[0])["a1"] == "Anna: yes"
    transcripts, problems = find_in_corpus(tmp_path, {"t.csv": table.format("Ben: ")}, names)
    assert get_texts(transcripts)["a1"] == "yes"
    assert "not aligned: Anna:, Ben:, MOT:" in problems


@pytest.mark.parametrize(
    ("file_name", "text"),
    [
        ("1-2.trans.txt", "a1 one dog\na2 two, dogs\n"),
        ("data/text", "a1\tone dog\na2 two, dogs <unk>\n"),
        ("etc/txt.done.data", '( a1 "one dog" )\n( a2 "two, dogs" )\n'),
        ("etc/train.transcription", "<s> one dog </s> (a1)\n<s> two, dogs </s> (a2)\n"),
        ("metadata.csv", "a1|1 dog|one dog\na2|2, dogs|two, dogs\n"),
        ("transcripts.csv", 'a1.wav,one dog\na2.wav,"two, dogs"\n'),
        ("transcripts.txt", "File\tText\na1\tone dog\na2\ttwo, dogs\n"),
    ],
)
def test_find_transcripts_reads_each_list_format(tmp_path, file_name, text):
    assert get_texts(find_in_corpus(tmp_path, {file_name: text})[0]) == {"a1": "one dog", "a2": "two, dogs"}


@pytest.mark.parametrize(
    ("file_name", "text"),
    [("speakers.txt", "a1 anna\n"), ("metadata.csv", "a1,anna\n"), ("transcribers.csv", "file,coder\na1,anna\n")],
)
def test_find_transcripts_leaves_out_other_lists_of_recordings(tmp_path, file_name, text):
    assert find_in_corpus(tmp_path, {file_name: text}) == (
        {},
        "left out: it is neither audio nor the transcript of any",
    )


def test_find_transcripts_reads_a_requested_list_of_any_name(tmp_path):
    transcripts, _ = find_in_corpus(tmp_path, {"all.txt": "a1 one\n", "a1.txt": "two"}, table_path="all.txt")
    assert get_texts(transcripts) == {"a1": "one"}
    with pytest.raises(FileError, match="lacks the columns"):
        find_in_corpus(tmp_path, {"all.txt": "b1 one\n"}, table_path="all.txt")


def test_find_transcripts_reads_common_voice_speakers_and_prompts(tmp_path):
    header = "client_id\tpath\tsentence_id\tsentence\n"
    tables = {
        "validated.tsv": header + 'c1\ta1.mp3\ts1\t"Paris: a city (in France)\n',
        "train.tsv": header + 'c1\ta1.mp3\ts1\t"Paris: a city (in France)\n',
        "invalidated.tsv": header + "c2\ta2.mp3\ts2\tMisread.\n",
    }
    transcripts, problems = find_in_corpus(tmp_path, tables, ["clips/a1", "clips/a2"])
    assert transcripts == {"clips/a1": [('"Paris: a city (in France)', None, None, "c1")]}
    assert problems == "left out: Common Voice's reviewers rejected its clips"


KALDI_FILES = {
    "data/text": "u2 two\nu1 one\nu3 three\n",
    "data/segments": "u1 r1 0.5 1.5\nu2 r1 2 -1\nu3 a2 0 -1\n",
    "data/utt2spk": "u1 anna\nu2 ben\nu3 u3\n",
    "data/wav.scp": "r1 sox /corpus/wav/a1.wav -t wav - |\n",
}


def test_find_transcripts_reads_a_kaldi_data_directory(tmp_path):
    expected = {
        "wav/a1": [("one", 0.5, 1.5, "anna"), ("two", 2, math.inf, "ben")],
        "wav/a2": [("three", None, None, None)],
    }
    assert find_in_corpus(tmp_path, KALDI_FILES, ["wav/a1", "wav/a2"]) == (expected, "")


@pytest.mark.parametrize(
    ("segments", "message"),
    [
        ("u1 r1 0 1\n", "lacks the utterance 'u2'"),
        ("u2 r1 2 1\n", "line 1 starts at 2 s"),
        ("u2 r1\n", "line 1 is not"),
    ],
)
def test_find_transcripts_reports_broken_kaldi_segments(tmp_path, segments, message):
    transcripts, problems = find_in_corpus(tmp_path, KALDI_FILES | {"data/segments": segments})
    assert transcripts == {}
    assert problems.startswith("broken") and message in problems


def test_find_transcripts_uses_the_times_of_a_table_only_if_a_recording_has_several_rows(tmp_path):
    table = "file,start,end,speaker,text\na1,3,4,anna,two\n{},1,2,ben,one\n"
    assert find_in_corpus(tmp_path, {"t.csv": table.format("a1")})[0] == {
        "a1": [("one", 1, 2, "ben"), ("two", 3, 4, "anna")]
    }
    assert find_in_corpus(tmp_path, {"t.csv": table.format("a2")})[0]["a1"] == [("two", None, None, "anna")]


def test_find_transcripts_matches_a_row_to_the_directory_of_its_speaker(tmp_path):
    table = {"t.csv": "file,speaker,text\na1,anna,one\na1,ben,two\n"}
    assert get_texts(find_in_corpus(tmp_path, table, ["anna/a1", "ben/a1"])[0]) == {"anna/a1": "one", "ben/a1": "two"}


@pytest.mark.parametrize(
    "tables", [{"t.csv": "id,text\na1,one\na1,two\n"}, {"t.csv": "id,text\na1,one\n", "text": "a1 two\n"}]
)
def test_find_transcripts_reports_conflicting_transcripts(tmp_path, tables):
    assert "broken: it gives 'a1' a second, different transcript" in find_in_corpus(tmp_path, tables)[1]


@pytest.mark.parametrize(
    ("tier_names", "expected"),
    [
        (("Morgan", "ben", "comments"), [("one", 0, 1, "Morgan"), ("two", 1, 2, "ben")]),
        (("anna - utterances", "tx@ben", "anna - words"), [("one", 0, 1, "anna"), ("two", 1, 2, "ben")]),
        (("transcript", "anna", "translation"), [("one", 0, 1, None)]),
        (("anna", "phones", "English"), [("one", 0, 1, "anna")]),
    ],
)
def test_find_transcripts_selects_the_utterance_tiers_of_a_textgrid(tmp_path, tier_names, expected):
    tiers = [
        [(0, 1, "one"), (1, 1.5, "(laughs)"), (1.5, 2, "")],
        [(0, 1, ""), (1, 2, "two")],
        [(0, 1, "other"), (1, 2, "")],
    ]
    textgrid = format_textgrid(2, dict(zip(tier_names, tiers, strict=True)))
    transcripts, problems = find_in_corpus(tmp_path, {"a1.TextGrid": textgrid})
    assert transcripts == {"a1": expected}
    assert tier_names[2] in problems


def test_find_transcripts_joins_adjacent_words_and_prefers_a_text_file(tmp_path):
    textgrid = format_textgrid(4, {"words": [(0, 1, "a"), (1, 2, "dog"), (2, 3, "sil"), (3, 4, "ran")]})
    transcripts, _ = find_in_corpus(tmp_path, {"a1.TextGrid": textgrid, "a2.TextGrid": textgrid, "a2.txt": "a cat"})
    assert transcripts == {"a1": [("a dog", 0, 2, None), ("ran", 3, 4, None)], "a2": [("a cat", None, None, None)]}


def test_find_transcripts_reads_the_speaker_tiers_of_an_elan_file(tmp_path):
    document = pympi.Eaf()
    document.add_linguistic_type("code", constraints="Symbolic_Association", timealignable=False)
    document.add_tier("FA1", part="Anna")
    document.add_tier("CHI")
    document.add_tier("addressee@FA1", ling="code", parent="FA1")
    document.add_annotation("FA1", 500, 1500, "a dog.")
    document.add_ref_annotation("addressee@FA1", "FA1", 600, "C")
    document.add_annotation("CHI", 0, 400, "0.")
    document.add_annotation("CHI", 500, 900, "")
    document.add_annotation("CHI", 1400, 2000, "dog")
    document.to_file(str(tmp_path / "a1.eaf"))
    assert find_in_corpus(tmp_path, {})[0] == {"a1": [("a dog.", 0.5, 1.5, "Anna"), ("dog", 1.4, 2, "CHI")]}


def test_find_transcripts_pairs_a_chat_file_by_its_media_name_and_counts_untimed_utterances(tmp_path):
    chat = "@Begin\n@Media:\ta2, audio\n*MOT:\ta dog . \x15500_1500\x15\n*CHI:\tdog .\n*CHI:\txxx .\n@End\n"
    transcripts, problems = find_in_corpus(tmp_path, {"visit.cha": chat})
    assert transcripts == {"a2": [("a dog", 0.5, 1.5, "MOT")]}
    assert "1 of its 2 utterances have no times" in problems


def test_find_transcripts_keeps_a_spoken_word_before_a_colon_if_other_files_have_no_prefix(tmp_path):
    texts = {"a1": "Sede: Madrid", "a2": "la casa", "a3": "el perro"}
    transcripts, _ = find_in_corpus(tmp_path, {f"{name}.txt": text for name, text in texts.items()}, texts)
    assert get_texts(transcripts) == texts
