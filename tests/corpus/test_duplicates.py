import numpy as np
import pytest
import soundfile
from synthetic_data import SAMPLE_RATE, generate_noise

import babblekit as bk
from babblekit.corpus.duplicates import link_duplicates


def test_link_duplicates_gives_a_copy_the_sentence_of_its_original(tmp_path):
    samples = np.rint(generate_noise(2) * 32768).astype(np.int16)
    for name, values in {"a.flac": samples, "b.wav": samples, "c.wav": np.append(samples[:-1], np.int16(7))}.items():
        soundfile.write(tmp_path / name, values, SAMPLE_RATE)
    corpus = bk.Corpus(tmp_path)
    assert link_duplicates(corpus) == [corpus[1]]
    assert [recording.get_sentence_id(recording.speaker) for recording in corpus] == ["a", "a", "c"]


@pytest.mark.slow
@pytest.mark.parametrize("split", ["seeded", "last"])
def test_phones_keeps_copies_of_a_recording_on_one_side_of_the_split(split, synthetic_corpus, tmp_path):
    for path in (synthetic_corpus / "anna").iterdir():
        for prefix in "ab":
            (tmp_path / f"{prefix}{path.name}").write_bytes(path.read_bytes())
    rows = bk.studies.phones(tmp_path, only="same_speaker", features="mfcc", split=split).tables["split"]
    original_names = rows["recording"].str[1:]
    assert rows.groupby(original_names)["role"].nunique().max() == 1
    assert "test" in set(rows["role"])
