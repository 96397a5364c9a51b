import numpy as np
import pytest

import babblekit as bk


@pytest.mark.parametrize("value", [1.01, -1.5, np.nan, np.inf])
@pytest.mark.parametrize("voice_class", [bk.Voice, bk.PraatVoice])
def test_synthesize_names_the_invalid_control_value(voice_class, value):
    controls = np.zeros((2, 5, len(voice_class.controls)))
    controls[1, 3, 6] = value
    with pytest.raises(bk.BabblekitError, match=f"'{voice_class.controls[6].name}' is .* frame 3 of utterance 1"):
        voice_class().synthesize(controls)


@pytest.mark.parametrize("voice_class", [bk.Voice, bk.PraatVoice])
def test_synthesize_suggests_a_batch_axis_for_a_single_utterance(voice_class):
    with pytest.raises(bk.BabblekitError, match=r"controls\[None\]"):
        voice_class().synthesize(np.zeros((5, len(voice_class.controls))))
