import numpy as np
from synthetic_data import write_audio, write_textgrid

import babblekit as bk
from babblekit.corpus.frame_labels import EXCLUSION_REASONS, IGNORE_INDEX, label_frames

PHONE_INDICES = {"sil": 0, "a": 1, "b": 2}


def label_recording(directory, tiers):
    """Write three seconds of audio with `tiers`, and return the result of `label_frames` on its MFCCs."""
    write_audio(directory / "x.wav", 3)
    write_textgrid(directory / "x.TextGrid", tiers, 3)
    recording = bk.Corpus(directory)[0]
    return label_frames(recording, bk.extract(recording), PHONE_INDICES)


def test_label_frames_uses_the_phone_at_the_frame_centre_and_excludes_unlabelled_speech(tmp_path):
    (cut,), exclusion_counts = label_recording(
        tmp_path, {"phones": [(1, 1.2, "a"), (1.2, 1.4, "spn"), (1.4, 1.5, "b")]}
    )
    times = cut.frames.times
    labels_by_end_time = {0.5: IGNORE_INDEX, 1: 0, 1.2: 1, 1.4: IGNORE_INDEX, 1.5: 2, 2: 0}
    expected = np.select([times < end for end in labels_by_end_time], list(labels_by_end_time.values()), IGNORE_INDEX)
    assert cut.phones.tolist() == expected.tolist()
    assert exclusion_counts.tolist() == [20, 0, 0, np.count_nonzero((times < 0.5) | (times > 2))]


def test_label_frames_excludes_overlapping_speech_and_gives_no_frame_two_speakers(tmp_path):
    cuts, exclusion_counts = label_recording(tmp_path, {"p - phones": [(1, 1.5, "a")], "q - phones": [(1.4, 1.8, "b")]})
    assert exclusion_counts[EXCLUSION_REASONS.index("where two speakers overlap")] == 10
    assert not ((cuts[0].phones != IGNORE_INDEX) & (cuts[1].phones != IGNORE_INDEX)).any()
    assert [np.count_nonzero(cut.phones > PHONE_INDICES["sil"]) for cut in cuts] == [40, 30]


def test_label_frames_excludes_the_turns_of_other_speakers(tmp_path):
    turns = [(1.0, 0.5, "mother"), (1.4, 0.3, "child"), (0.9, 0.9, "SPEECH")]
    lines = [f"SPEAKER x 1 {start} {duration} <NA> <NA> {speaker} <NA> <NA>\n" for start, duration, speaker in turns]
    (tmp_path / "x.rttm").write_text("".join(lines))
    (cut,), exclusion_counts = label_recording(tmp_path, {"phones": [(1, 1.5, "a")]})
    assert exclusion_counts[EXCLUSION_REASONS.index("in another speaker's turn")] == 30
    assert np.count_nonzero(cut.phones == PHONE_INDICES["a"]) == 40


def test_split_at_silences_returns_cuts_whose_audio_matches_their_frames(tmp_path):
    (whole_cut,), _ = label_recording(tmp_path, {"phones": [(1, 1.2, "a"), (1.6, 1.8, "b")]})
    cuts = whole_cut.split_at_silences(PHONE_INDICES["sil"], min_pause_seconds=0.1)
    assert [round(cut.start, 1) for cut in cuts] == [0.5, 1.4]
    recomputed = bk.mfcc(cuts[1].read(16_000), 16_000).values
    interior = slice(5, -5)  # deltas differ at the edges
    np.testing.assert_allclose(recomputed[interior], cuts[1].frames.values[interior], atol=1e-3)
