import numpy as np

from babblekit.config.infant import CurriculumConfig
from babblekit.infant.curriculum import Curriculum, Modality, Region

IMPROVING = Region(Modality.AUDITORY, scale=0, cell=2)
STAGNANT = [IMPROVING._replace(cell=cell) for cell in (0, 1, 3)]


def test_curriculum_samples_by_progress_and_unlocks_a_scale_only_at_a_plateau():
    curriculum = Curriculum(CurriculumConfig())
    has_goals = np.ones_like(curriculum.errors, bool)

    for week in range(30):
        curriculum.update_progress(dict.fromkeys(STAGNANT, 3) | {IMPROVING: 3 - 0.1 * week}, has_new_articulator=False)

    probabilities = curriculum.compute_region_probabilities(has_goals)
    assert curriculum.scale == 0
    assert not probabilities[:, 1:].any()
    assert probabilities[IMPROVING] > 5 * probabilities[STAGNANT[1]] > 0

    for _ in range(12):
        curriculum.update_progress({IMPROVING: 0.1}, has_new_articulator=False)

    assert curriculum.scale == 1
    assert curriculum.compute_region_probabilities(has_goals)[Modality.AUDITORY, 1].sum() > 0.5


def test_update_progress_restarts_the_plateau_window_at_a_new_articulator():
    curriculum = Curriculum(CurriculumConfig(plateau_window_weeks=3))
    scales = []

    for week in range(5):
        curriculum.update_progress({IMPROVING: 1}, has_new_articulator=week == 2)
        scales.append(curriculum.scale)

    assert scales == [0, 0, 0, 0, 1]
