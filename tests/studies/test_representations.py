import subprocess
import sys

import numpy as np
import pytest

import babblekit as bk
from babblekit.settings import AbxSettings, CompareSettings, PhonesSettings
from babblekit.studies.representations import REPRESENTATIONS, create_representation, list_representation_names

SETTINGS_CLASSES = (AbxSettings, CompareSettings, PhonesSettings)


def test_representations_has_exactly_the_names_that_the_settings_accept():
    names = {name for settings_class in SETTINGS_CLASSES for name in list_representation_names(settings_class)}
    assert names == REPRESENTATIONS.keys()


def test_representations_have_one_factory_each():
    for name, spec in REPRESENTATIONS.items():
        assert (spec.create is None) != (spec.derive is None), name


@pytest.mark.parametrize("settings_class", [AbxSettings, PhonesSettings])
def test_representations_of_abx_and_phones_follow_the_protocol(settings_class):
    assert all(REPRESENTATIONS[name].create for name in list_representation_names(settings_class))


@pytest.mark.parametrize("settings_class", SETTINGS_CLASSES)
def test_list_representation_names_returns_values_of_the_features_setting(settings_class, tmp_path):
    names = list_representation_names(settings_class)
    assert names[0] == "mfcc"
    assert settings_class.from_user_values({"corpus": tmp_path, "features": names}).features == names


@pytest.mark.parametrize(
    ("name", "feature_count"),
    [("mfcc", 39), ("cochleagram", 40), ("normalised", 39), ("warped", 39), ("adapted_mfcc", 39), ("context", 130)],
)
def test_create_representation_returns_an_object_that_embeds_audio(name, feature_count):
    waveform = np.random.default_rng(0).normal(scale=0.05, size=1600).astype(np.float32)
    assert create_representation(name, seed=0).embed(waveform, 16_000).values.shape[1] == feature_count


@pytest.mark.parametrize(
    ("name", "message"), [("mfccs", "got 'mfccs'"), ("motor_links", "got 'motor_links'"), ("untrained", "--ear")]
)
def test_create_representation_refuses_an_unusable_name(name, message):
    with pytest.raises(bk.BabblekitError, match=message):
        create_representation(name, seed=0)


def test_create_representation_does_not_import_torch():
    code = (
        "import sys; from babblekit.studies.representations import create_representation; "
        "create_representation('warped', seed=0); sys.exit('torch' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code], timeout=120).returncode == 0
