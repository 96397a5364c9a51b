import parselmouth
import pytest
from parselmouth.praat import call
from synthetic_data import HELLO_INTERVALS, HELLO_SEGMENTS, list_speech_segments, write_audio, write_textgrid

import babblekit as bk
from babblekit.corpus.formats import textgrid


def read_tiers_with_praat(path):
    """Return the intervals of each tier, or None for a point tier."""
    grid = parselmouth.read(str(path))
    queries = ("Get start time of interval", "Get end time of interval", "Get label of interval")
    tiers = []
    for tier_number in range(1, call(grid, "Get number of tiers") + 1):
        if not call(grid, "Is interval tier", tier_number):
            tiers.append(None)
            continue
        intervals = []
        for interval_number in range(1, call(grid, "Get number of intervals", tier_number) + 1):
            intervals.append(tuple(call(grid, query, tier_number, interval_number) for query in queries))
        tiers.append(intervals)
    return tiers


@pytest.mark.slow
def test_read_tiers_agrees_with_praat(shared_directory):
    paths = [
        *shared_directory.glob("speech/label_formats/*/*.TextGrid"),
        *shared_directory.glob("cases/[elnpqu]*/[!.]*.TextGrid"),
    ]
    assert len(paths) > 20
    for path in paths:
        actual = [intervals for _, intervals in textgrid.read_tiers(str(path))]
        if path.name == "ipa.TextGrid":  # Praat refuses it: a tier has one interval more than it declares
            assert [len(intervals) for intervals in actual if intervals] == [6, 8, 3]
        else:
            assert actual == read_tiers_with_praat(path), path.name


def test_read_textgrid_keeps_the_interval_after_one_of_zero_length_which_praat_drops(tmp_path):
    write_audio(tmp_path / "a.wav")
    path = write_textgrid(
        tmp_path / "a.TextGrid", {"phones": [*HELLO_INTERVALS[:2], (0.3, 0.3, "T"), *HELLO_INTERVALS[2:]]}
    )
    assert call(parselmouth.read(str(path)), "Count intervals where", 1, "is equal to", "AH0") == 0
    corpus = bk.Corpus(tmp_path)
    assert list_speech_segments(corpus[0]) == HELLO_SEGMENTS
    assert "'T' at 0.3 s" in corpus.problems[0].cause


def test_read_textgrid_reads_and_reports_intervals_beyond_the_declared_count(tmp_path):
    write_audio(tmp_path / "a.wav")
    path = write_textgrid(tmp_path / "a.TextGrid")
    path.write_text(path.read_text().replace("intervals: size = 6", "intervals: size = 4"))
    corpus = bk.Corpus(tmp_path)
    assert list_speech_segments(corpus[0]) == HELLO_SEGMENTS
    assert "declares 4 intervals and holds 6" in corpus.problems[0].cause
