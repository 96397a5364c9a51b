"""The consistency test of Milin et al. (2020, section 3.3): do learners trained on different words agree?"""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from babblekit.corpus.frame_labels import LabelledCut
from babblekit.errors import InsufficientDataError
from babblekit.learners.augmentation import NoisyRepeats, RepeatedExemplarModel
from babblekit.learners.delta_rule import apply_delta_rule
from babblekit.metrics import classification
from babblekit.report.pages.phones.conditions import DELTA_RULE_LEARNERS
from babblekit.studies._phones import training
from babblekit.studies._phones.dataset import LabelledFrames, SpeakerSplit, StudySetup, gather_frames
from babblekit.studies._phones.training import LearningRates, Row, RowsByTable

_TEST_ROLES = ("same_token", "new_token", "new_word")
_MIN_WORD_TYPES = 20
_TRAIN_WORDS_PER_TEST_WORD = 3
_MAX_FRAMES_PER_PASS = 40_000
"""The 300 words of Milin et al. have about 24,000 frames. Whole recordings that stand in for words have many more."""


class Vocabulary(NamedTuple):
    """One speaker's words, and the sizes of a session.

    Attributes:
        tokens_by_word: The tokens of each word type.
        train_word_count: The number of word types that a session trains on.
        test_word_count: The maximum number of test tokens in each test role.
        has_word_tier: False if each recording or cut stands in for a word.
    """

    tokens_by_word: dict[str, list[LabelledCut]]
    train_word_count: int
    test_word_count: int
    has_word_tier: bool


class _WordToken(NamedTuple):
    word: str
    labelled_cut: LabelledCut


def build_vocabulary(setup: StudySetup, speaker: SpeakerSplit) -> Vocabulary:
    """Collect the speaker's word tokens outside the validation set, and scale the sessions to their number.

    Raises:
        InsufficientDataError: If there are too few word types.
    """
    tune_cuts = set(speaker.tune)
    cuts = [cut for cut in speaker.cuts if cut not in tune_cuts]
    tokens_by_word = _collect_word_tokens(cuts, speaker.name)
    has_word_tier = bool(tokens_by_word)
    if not has_word_tier:
        for cut in cuts:
            pseudo_word = f"{cut.recording.name} {cut.start:g}" if speaker.is_split_at_silences else cut.recording.name
            tokens_by_word.setdefault(pseudo_word, []).append(cut)
    type_count = len(tokens_by_word)
    if type_count < _MIN_WORD_TYPES:
        unit = "different words" if has_word_tier else "recordings to stand in for words"
        raise InsufficientDataError(f"it needs {_MIN_WORD_TYPES} {unit}, and there are {type_count}")

    mean_frame_count = np.mean([tokens[0].n_frames for tokens in tokens_by_word.values()])
    # The first limit reserves word types for the new-word test, and the second allows at least one test word.
    type_limit = _TRAIN_WORDS_PER_TEST_WORD * type_count // (_TRAIN_WORDS_PER_TEST_WORD + 1)
    duration_limit = max(_TRAIN_WORDS_PER_TEST_WORD, int(_MAX_FRAMES_PER_PASS / mean_frame_count))
    train_word_count = min(setup.settings.words, type_limit, duration_limit)
    return Vocabulary(tokens_by_word, train_word_count, train_word_count // _TRAIN_WORDS_PER_TEST_WORD, has_word_tier)


def _collect_word_tokens(cuts: Sequence[LabelledCut], speaker_name: str) -> dict[str, list[LabelledCut]]:
    """Slice `cuts` at the speaker's word boundaries, and group the tokens by case-folded word."""
    cuts_by_recording: dict[str, list[LabelledCut]] = defaultdict(list)
    for cut in cuts:
        cuts_by_recording[cut.recording.name].append(cut)
    tokens_by_word: dict[str, list[LabelledCut]] = {}
    for recording_cuts in cuts_by_recording.values():
        words = [word for word in recording_cuts[0].recording.words if word.speaker == speaker_name]
        start_times = [cut.start for cut in recording_cuts]
        for word in words:
            midpoint = (word.start + word.end) / 2
            token = recording_cuts[max(0, int(np.searchsorted(start_times, midpoint)) - 1)]
            # An isolated word keeps the silence around it, as in Milin et al. (2020).
            if len(words) > 1:
                token = token.slice_frames(*token.frames.index([word.start, word.end]).tolist())
            if token.n_frames:
                tokens_by_word.setdefault(word.word.casefold(), []).append(token)
    return tokens_by_word


def run_session(
    setup: StudySetup, speaker: SpeakerSplit, vocabulary: Vocabulary, rates: LearningRates, session_id: int
) -> RowsByTable:
    """Train one learner of each kind on repeated noisy presentations of a random sample of words, and test it.

    Returns:
        Rows of `consistency` (counts for each learner, test role and phone) and of `consistency_words`.
    """
    rng = setup.create_rng("session", speaker.name, session_id)
    tokens_by_role = _sample_tokens(vocabulary, rng)
    train_frames = gather_frames([token.labelled_cut for token in tokens_by_role["train"]])
    test_frames = gather_frames([token.labelled_cut for role in _TEST_ROLES for token in tokens_by_role[role]])
    token_roles = np.repeat(_TEST_ROLES, [len(tokens_by_role[role]) for role in _TEST_ROLES])
    frame_roles = token_roles[test_frames.cut_indices]

    key = {"train_speaker": speaker.name, "session": session_id}
    count_rows = []
    for learner_name, predictions in _train_and_predict(setup, train_frames, test_frames, rates, rng).items():
        for role in _TEST_ROLES:
            has_role = frame_roles == role
            phone_rows = _count_by_phone(test_frames.phones[has_role], predictions[has_role], setup.labels)
            count_rows += [key | {"learner": learner_name, "words": role} | row for row in phone_rows]
    word_rows = [
        key | {"role": role, "word": word, "recording": cut.recording.name, "start": cut.start, "end": cut.end}
        for role, tokens in tokens_by_role.items()
        for word, cut in tokens
    ]
    return {"consistency": count_rows, "consistency_words": word_rows}


def _sample_tokens(vocabulary: Vocabulary, rng: np.random.Generator) -> dict[str, list[_WordToken]]:
    """Draw a session's tokens for the role `train` and for each of `_TEST_ROLES`."""
    train_count = vocabulary.train_word_count
    test_count = vocabulary.test_word_count
    words = list(vocabulary.tokens_by_word)
    shuffled_tokens = []
    for word_index in rng.permutation(len(words))[: train_count + test_count]:
        word = words[word_index]
        cuts = vocabulary.tokens_by_word[word]
        shuffled_tokens.append([_WordToken(word, cuts[index]) for index in rng.permutation(len(cuts))])
    train_tokens = [tokens[0] for tokens in shuffled_tokens[:train_count]]
    second_tokens = [tokens[1] for tokens in shuffled_tokens[:train_count] if len(tokens) > 1]
    return {
        "train": train_tokens,
        "same_token": train_tokens[:test_count],
        "new_token": second_tokens[:test_count],
        "new_word": [tokens[0] for tokens in shuffled_tokens[train_count:]],
    }


def _train_and_predict(
    setup: StudySetup,
    train_frames: LabelledFrames,
    test_frames: LabelledFrames,
    rates: LearningRates,
    rng: np.random.Generator,
) -> dict[str, np.ndarray]:
    """Train all learners on the same `settings.repeats` noisy passes, and return their predicted test phones."""
    settings = setup.settings
    repeats = NoisyRepeats(np.split(train_frames.features, train_frames.find_cut_boundaries()), settings.noise, rng)
    exemplar_model = RepeatedExemplarModel(repeats, test_frames.features, settings.neighbours)
    classes, class_indices = np.unique(train_frames.phones, return_inverse=True)
    parameters = {name: training.create_classifier(setup, name, rates).get_params() for name in DELTA_RULE_LEARNERS}
    # The weights are float32 because these passes dominate the study's run time.
    weights = {name: np.zeros((len(classes), train_frames.features.shape[1]), np.float32) for name in parameters}
    for _ in range(settings.repeats):
        features, row_order = repeats.draw_next_pass()
        exemplar_model.add_pass(features, row_order)
        for name, rule in parameters.items():
            weights[name] = apply_delta_rule(
                weights[name], features, class_indices, row_order, rule["learning_rate"], rule.get("discount", 0)
            )
    predictions = {"mbl": exemplar_model.predict(train_frames.phones)}
    for name, weight_matrix in weights.items():
        predictions[name] = classes[(test_frames.features @ weight_matrix.T).argmax(axis=1)]
    return predictions


def _count_by_phone(phones: np.ndarray, predictions: np.ndarray, labels: Sequence[str]) -> list[Row]:
    """Count the frames, predictions and hits of each phone that occurs or is predicted."""
    counts = classification.count_confusions(phones, predictions, len(labels))
    totals = np.column_stack([counts.sum(axis=1), counts.sum(axis=0), np.diag(counts)]).tolist()
    return [
        {"phone": label, "frames": frame_count, "guesses": prediction_count, "hits": hit_count}
        for label, (frame_count, prediction_count, hit_count) in zip(labels, totals, strict=True)
        if frame_count or prediction_count
    ]
