"""What all label readers have in common: segments survive a round trip, and damaged files never cause a crash."""

import csv
import io
import tempfile
from itertools import accumulate, pairwise
from pathlib import Path

import pympi
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from parselmouth.praat import call
from synthetic_data import HELLO_INTERVALS, list_speech_segments, write_audio, write_textgrid

import babblekit as bk

SAMPLE_RATE_HZ = 8000
PHONES = ["a", "tʃ", "@U", "6", "?", "e:", "ŋ̍", "{", "r\\", 'a"', "a,"]
ITS_TEXT = """<?xml version="1.0" encoding="UTF-8"?><ITS><ProcessingUnit><Recording num="1"><Conversation>
<Segment spkr="FAN" startTime="PT0.00S" endTime="PT0.40S"/><Segment spkr="SIL" startTime="PT0.40S" endTime="PT0.50S"/>
<Segment spkr="CHN" startTime="PT0.50S" endTime="PT0.90S"/></Conversation></Recording></ProcessingUnit></ITS>"""
RTTM_TEXT = ";; turns\nSPEAKER a 1 0.0 0.4 <NA> <NA> FAN <NA> <NA>\nSPEAKER a 1 0.5 0.4 <NA> <NA> CHN <NA> <NA>\n"
TURN_TEXTS = {"its": ITS_TEXT, "rttm": RTTM_TEXT}


def create_praat_writer(save_command):
    def write_labels(directory, segments):
        grid = call("Create TextGrid", 0, get_duration(segments), "phones", "")
        for interval_number, (start, _, phone) in enumerate(segments, 1):
            if start:
                call(grid, "Insert boundary", 1, start)
            call(grid, "Set interval text", 1, interval_number, phone)
        call(grid, save_command, str(directory / "a.TextGrid"))

    return write_labels


def create_line_writer(name, line_template, header="", ticks_per_second=1):
    def write_labels(directory, segments):
        lines = [
            line_template.format(
                start=start * ticks_per_second, end=end * ticks_per_second, duration=end - start, phone=phone
            )
            for start, end, phone in segments
        ]
        (directory / name).write_text(header + "\n".join(lines) + "\n", encoding="utf-8")

    return write_labels


def create_table_writer(name, delimiter, decimal_mark=".", encoding="utf-8-sig"):
    def write_labels(directory, segments):
        text = io.StringIO()
        writer = csv.writer(text, delimiter=delimiter)
        writer.writerow(("Recording", "Start (s)", "End (s)", "Phone"))
        for start, end, phone in segments:
            writer.writerow(("a", str(start).replace(".", decimal_mark), str(end).replace(".", decimal_mark), phone))
        (directory / name).write_bytes(text.getvalue().encode(encoding))

    return write_labels


def write_eaf(directory, segments):
    eaf = pympi.Elan.Eaf()
    eaf.add_tier("Phones")
    for start, end, phone in segments:
        eaf.add_annotation("Phones", round(1000 * start), round(1000 * end), phone)
    eaf.to_file(str(directory / "a.eaf"))


def write_formatted_textgrid(directory, segments):
    write_textgrid(directory / "a.TextGrid", {"phones": segments}, get_duration(segments))


def get_duration(segments):
    _, end, _ = segments[-1]
    return end


WRITERS = {
    "praat_long": create_praat_writer("Save as text file"),
    "praat_short": create_praat_writer("Save as short text file"),
    "praat_chronological": create_praat_writer("Save as chronological text file"),
    "praat_binary": create_praat_writer("Save as binary file"),
    "format_textgrid": write_formatted_textgrid,
    "htk": create_line_writer("a.lab", "{start:.0f} {end:.0f} {phone} -41.5", ticks_per_second=1e7),
    "hts": create_line_writer("a.lab", "{start:.0f} {end:.0f} x^y-{phone}+z=x@1_2/A:0-1+2", ticks_per_second=1e7),
    "lab_seconds": create_line_writer("a.lab", "{start:.3f}\t{end:.3f}\t{phone}"),
    "festival": create_line_writer("a.lab", "{end:.3f} 125 {phone}", header="separator ;\nnfields 1\n#\n"),
    "timit": create_line_writer("a.phn", "{start:.0f} {end:.0f} {phone}", ticks_per_second=SAMPLE_RATE_HZ),
    "ctm": create_line_writer("all.ctm", "a 1 {start:.3f} {duration:.3f} {phone} 0.9", header=";; comment\n"),
    "csv": create_table_writer("segments.csv", ","),
    "csv_semicolons": create_table_writer("segments.csv", ";", decimal_mark=","),
    "tsv": create_table_writer("a.tsv", "\t", encoding="utf-16"),
    "elan": write_eaf,
}


@st.composite
def draw_segments(draw):
    phones = draw(st.lists(st.sampled_from(PHONES), min_size=1))
    durations_ms = draw(st.lists(st.integers(5, 90), min_size=len(phones), max_size=len(phones)))
    boundaries = [milliseconds / 1000 for milliseconds in accumulate(durations_ms, initial=0)]
    return [(start, end, phone) for (start, end), phone in zip(pairwise(boundaries), phones, strict=True)]


def corrupt_bytes(data, corruption, position_fraction, rng):
    if corruption == "truncate":
        return data[: int(position_fraction * len(data))]
    if corruption == "shuffle_lines":
        lines = data.split(b"\n")
        return b"\n".join(rng.sample(lines, len(lines)))
    corrupted = bytearray(data)
    corrupted[int(position_fraction * (len(data) - 1))] = rng.choice(b'9-"\0\xe9 \n')
    return corrupted


@pytest.mark.parametrize("format_name", WRITERS)
@settings(max_examples=15)
@given(segments=draw_segments())
def test_reader_returns_the_segments_that_were_written(format_name, segments):
    with tempfile.TemporaryDirectory() as directory:
        write_audio(Path(directory, "a.wav"), get_duration(segments), SAMPLE_RATE_HZ)
        WRITERS[format_name](Path(directory), segments)
        assert list_speech_segments(bk.Corpus(directory)[0]) == segments


@pytest.mark.parametrize("format_name", [*WRITERS, *TURN_TEXTS])
@pytest.mark.parametrize("corruption", ["truncate", "shuffle_lines", "replace_byte"])
@settings(max_examples=15)
@given(position_fraction=st.floats(0, 1), rng=st.randoms(use_true_random=True))
def test_reader_returns_valid_segments_or_names_a_corrupted_file(format_name, corruption, position_fraction, rng):
    with tempfile.TemporaryDirectory() as directory:
        if format_name in WRITERS:
            WRITERS[format_name](
                Path(directory), [(start, end, phone or "sil") for start, end, phone in HELLO_INTERVALS]
            )
        else:
            Path(directory, f"a.{format_name}").write_text(TURN_TEXTS[format_name])
        (path,) = Path(directory).iterdir()
        path.write_bytes(corrupt_bytes(path.read_bytes(), corruption, position_fraction, rng))
        write_audio(Path(directory, "a.wav"), 1, SAMPLE_RATE_HZ)

        corpus = bk.Corpus(directory, skip_bad=True)

        assert all(0 <= segment.start < segment.end <= 1 for recording in corpus for segment in recording.segments)
        assert len(corpus) or [problem.file for problem in corpus.broken] == [str(path)]


@pytest.mark.parametrize(("name", "text"), [("a.its", ITS_TEXT), ("turns.rttm", RTTM_TEXT)])
def test_reader_returns_speaker_turns(tmp_path, name, text):
    write_audio(tmp_path / "a.wav")
    (tmp_path / name).write_text(text)
    assert bk.Corpus(tmp_path)[0].turns == [(0, 0.4, "FAN"), (0.5, 0.9, "CHN")]


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.lab", "0 3200 sil\n3200 16000 a\n", "unit of time"),
        ("a.lab", "0 5000000 a\n4000000 9000000 b\n", "overlap by 100 ms"),
        ("a.lab", "#\n0.5 125 a\n0.4 125 b\n", "before it starts"),
        ("a.phn", "0 8000 a\n8000 48000 b\n", "audio lasts 1 s"),
        ("a.ctm", "a 1 0.5 -0.1 b\n", "before it starts"),
        ("a.csv", "start,end,phone\n200,300,a\n", "unit of time"),
        ("a.csv", "start,end,phone\n0.2,soon,a\n", "line 2 has 'soon'"),
        ("a.csv", "start,end,phone\n0,2,0,3,a\n", "5 cells"),
        ("a.csv", "start,end,phone\n0.1,0.2,a\n0.2,0.3", "line 3"),
    ],
)
def test_corpus_names_the_file_and_the_cause_of_invalid_labels(tmp_path, name, text, cause):
    write_audio(tmp_path / "a.wav")
    (tmp_path / name).write_text(text)
    with pytest.raises(bk.BabblekitError, match=f"{name}.*{cause}"):
        bk.Corpus(tmp_path)
