import numpy as np
import pytest
import soundfile
from synthetic_data import SAMPLE_RATE, generate_noise

import babblekit as bk


@pytest.fixture(scope="session")
def long_recording(tmp_path_factory):
    """70 seconds of noise whose level rises by 26 dB."""
    path = tmp_path_factory.mktemp("long") / "a.wav"
    soundfile.write(path, generate_noise(70) * np.linspace(0.1, 2, 70 * SAMPLE_RATE), SAMPLE_RATE)
    return bk.Corpus(path.parent)[0]
