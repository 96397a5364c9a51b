import pytest
import soundfile
from ear.signals import RATE, compute_si_sdr, list_recordings, mix_two_speakers

import babblekit as bk
from babblekit.ear.selection import select_utterances
from babblekit.runtime.checkpoint import CheckpointStore


@pytest.mark.parametrize("familiar_speaker", ["man", "woman"])
def test_select_utterances_selects_the_familiar_of_two_simultaneous_voices(tmp_path, familiar_speaker):
    mixture, sources = mix_two_speakers()
    soundfile.write(tmp_path / "mixture.wav", mixture.T, RATE)
    chain = bk.Chain()
    corpus = bk.Corpus(tmp_path)

    (item,), rejected_count = select_utterances(chain, corpus.recordings, list_recordings(familiar_speaker)[10:14])

    waveform = chain.read_utterance(corpus[0], item.utterance)
    expected = sources[familiar_speaker][round(RATE * item.utterance.start) :][: len(waveform)]
    assert rejected_count == 1
    assert compute_si_sdr(waveform, expected) > 8


def test_select_utterances_does_not_reuse_checkpoints_of_another_config(tmp_path):
    recordings = list_recordings("man")[:1]
    checkpoints = CheckpointStore(tmp_path)
    strict_chain = bk.Chain(config={"vad": {"min_utterance_frames": 300}})
    assert select_utterances(bk.Chain(), recordings, checkpoints=checkpoints).utterances
    assert not select_utterances(strict_chain, recordings, checkpoints=checkpoints).utterances
