from types import SimpleNamespace

import numpy as np

from babblekit.studies._phones import training
from babblekit.studies._phones.dataset import LabelledFrames


def test_choose_rate_lists_its_choice_when_tuning_frames_are_far_louder_than_training_frames():
    phones = np.arange(200) % 2
    features = np.eye(2, dtype="f4")[phones]
    train_frames = LabelledFrames(features, phones, np.zeros(200, int))
    tune_frames = LabelledFrames(1e5 * features, phones, np.zeros(200, int))

    search = training.choose_rate(SimpleNamespace(), "wh", train_frames, tune_frames)

    assert search.best_rate < 1e-9
    assert search.accuracy_by_rate[search.best_rate] == 1
