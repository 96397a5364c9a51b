"""Time MFCCs with deltas against librosa and python_speech_features."""

import librosa
import numpy as np
import python_speech_features
from timing import ARCTIC_DIRECTORY, measure_cpu_seconds, print_comparison

import babblekit as bk
from babblekit.features.dsp import SAMPLE_RATE


def compute_with_babblekit(waveform):
    return bk.mfcc(waveform, SAMPLE_RATE)


def compute_with_librosa(waveform):
    cepstra = librosa.feature.mfcc(
        y=waveform, sr=SAMPLE_RATE, n_mfcc=13, n_fft=512, win_length=400, hop_length=160, n_mels=26
    )
    deltas = librosa.feature.delta(cepstra, width=5)
    return np.vstack([cepstra, deltas, librosa.feature.delta(deltas, width=5)])


def compute_with_python_speech_features(waveform):
    cepstra = python_speech_features.mfcc(waveform * 32768)
    deltas = python_speech_features.delta(cepstra, 2)
    return np.hstack([cepstra, deltas, python_speech_features.delta(deltas, 2)])


def run_benchmark(task, waveforms):
    def time_implementation(compute_features):
        return measure_cpu_seconds(lambda: [compute_features(waveform) for waveform in waveforms], repeats=3)

    peer_seconds = {
        "librosa": time_implementation(compute_with_librosa),
        "python_speech_features": time_implementation(compute_with_python_speech_features),
    }
    print_comparison(task, time_implementation(compute_with_babblekit), peer_seconds)


def main():
    waveforms = [recording.read(SAMPLE_RATE) for recording in bk.Corpus(ARCTIC_DIRECTORY)]
    run_benchmark("700 sentences", waveforms)
    run_benchmark("33 waveforms of a minute", np.array_split(np.concatenate(waveforms), 33))
    run_benchmark("one waveform of 33 minutes", [np.concatenate(waveforms)])


if __name__ == "__main__":
    main()
