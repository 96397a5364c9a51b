import pickle
import tomllib

import numpy as np
import pytest
import tomli_w

import babblekit as bk
from babblekit.config.tract import TractConfig
from babblekit.synthesis.articulation import CONTROL_HIGH, CONTROL_LOW, CONTROLS

RANDOM_CONTROLS = np.random.default_rng(0).uniform(CONTROL_LOW, CONTROL_HIGH, (4, 4, len(CONTROLS))).repeat(5, axis=1)


def scale_default(name):
    """Return 90% of a field's default, which is a valid value of every field."""
    return (0.9 * np.array(TractConfig.model_fields[name].default)).tolist()


@pytest.mark.parametrize("name", TractConfig.model_fields)
def test_tract_config_field_changes_the_waveform(name):
    default_waveforms = bk.Voice().synthesize(RANDOM_CONTROLS)
    waveforms = bk.Voice(config={name: scale_default(name)}).synthesize(RANDOM_CONTROLS)
    assert np.abs(waveforms - default_waveforms).max() > 1e-6
    assert TractConfig.model_fields[name].description


@pytest.mark.parametrize("config", [{"lip_closure_amount": 0.5}, {"lip_closure_time_constant_ms": 100}])
def test_tract_config_changes_widths_and_feedback(config):
    default_voice = bk.Voice()
    voice = bk.Voice(config=TractConfig(**config))
    controls = np.concatenate([voice.hold(0.05, lungs=0.7), voice.hold(0.1, lungs=0.7, lip_closure=1)], axis=1)
    assert default_voice.widths(controls)[0, -1, -1] < 0.01
    assert voice.widths(controls)[0, -1, -1] > 0.4
    assert default_voice.feel(controls).contact[0, -1] == 1
    assert voice.feel(controls).contact[0, -1] == 0


def test_tract_config_survives_json_toml_and_pickle():
    config = TractConfig(**{name: scale_default(name) for name in TractConfig.model_fields})
    copies = [
        TractConfig.model_validate_json(config.model_dump_json()),
        TractConfig.from_user_values(tomllib.loads(tomli_w.dumps(config.model_dump(mode="json")))),
        pickle.loads(pickle.dumps(config)),
    ]
    assert {config, *copies} == {config}
    assert config != TractConfig()


def test_tract_config_with_explicit_defaults_equals_the_default():
    config = TractConfig.model_validate_json(TractConfig().model_dump_json())
    assert {config} == {TractConfig()}
    assert repr(config) == repr(TractConfig())  # cache keys are made from it


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"jaw_amont": 1}, "the nearest is 'jaw_amount'"),
        ({"jaw_width": 0}, "'jaw_width' is 0"),
        ({"nasal_widths": [1, 1]}, "nasal_widths must have one value for each"),
        ({"nasal_positions": [1, 0], "nasal_widths": [1, 1]}, "nasal_positions must be increasing"),
    ],
)
def test_voice_refuses_an_invalid_config(config, message):
    with pytest.raises(bk.BabblekitError, match=message):
        bk.Voice(config=config)
