"""Cluster the learned phones (Milin et al., 2020, section 3.4), and compare them with phonetic features."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.spatial.distance import pdist

from babblekit.corpus.phonetics import SILENCE, Phone
from babblekit.corpus.text_io import parse_number, read_table
from babblekit.errors import FileError, InsufficientDataError
from babblekit.learners.delta_rule import ErrorCorrection, apply_delta_rule
from babblekit.metrics import classification
from babblekit.metrics.mantel import compute_confusion_distances, run_mantel_test
from babblekit.metrics.pvclust import bootstrap_clusters
from babblekit.report.pages.phones.conditions import REPLICATION_LEARNERS
from babblekit.report.pages.phones.records import PhoneTree
from babblekit.studies._phones import training
from babblekit.studies._phones.dataset import LabelledFrames, PhoneDataset, SpeakerSplit, gather_frames
from babblekit.studies._phones.training import LearningRates, Row, RowsByTable

MIN_PHONES = 4
"""The fewest phones for a clustering or a Mantel test."""

_BINARY_VALUES = {"+": 1.0, "-": 0.0, "−": 0.0, "true": 1.0, "false": 0.0, "yes": 1.0, "no": 0.0}
_UNSPECIFIED_CELLS = ("0", "")
_UNSPECIFIED_VALUE = 0.5
_ONE_HOT_VALUE = 0.5  # two phones of different categories are then at a city-block distance of 1

PhoneFeatures = dict[str, tuple[float, ...]]
"""The phonetic feature vector of each phone label, with values from 0 to 1."""


def read_phone_features(path: str) -> PhoneFeatures:
    """Read a table with a column `phone` and a column for each phonetic feature.

    A feature column holds numbers, which are scaled to the range 0 to 1; or + and -, with 0 for unspecified; or
    category names, which are one-hot encoded.

    Raises:
        FileError: If the table has no rows or no features, repeats a phone, or has a malformed number.
    """
    phone_aliases = {"phone": ("phones", "phoneme", "label", "segment")}
    table = read_table(path, phone_aliases, lambda column_names: "phone" in column_names, keep_unknown_columns=True)
    rows_by_line = list(table or ())
    remedy = "Give a column `phone` and one column for each feature"
    if not rows_by_line:
        raise FileError(path, "the table has no rows under a column `phone`", remedy)
    phones = [row["phone"] for _, row in rows_by_line]
    if duplicates := [phone for phone in phones if phones.count(phone) > 1]:
        raise FileError(path, f"the phone {duplicates[0]!r} has more than one row", "Keep one of them")
    _, first_row = rows_by_line[0]
    columns = []
    for column_name in first_row:
        if column_name != "phone":
            columns += _encode_feature_column([(line, row[column_name]) for line, row in rows_by_line], path)
    if not columns:
        raise FileError(path, "the table has no feature columns", remedy)
    # Sorting makes the vectors independent of the order of the columns and categories.
    return dict(zip(phones, zip(*sorted(columns), strict=True), strict=True))


def _encode_feature_column(cells_by_line: Sequence[tuple[int, str]], path: str) -> list[list[float]]:
    """Encode a binary or numeric column as one column of numbers, and a categorical column as one per category."""
    cells = [cell.casefold() for _, cell in cells_by_line]
    distinct_cells = set(cells)
    if distinct_cells & _BINARY_VALUES.keys() and distinct_cells <= {*_BINARY_VALUES, *_UNSPECIFIED_CELLS}:
        return [[_BINARY_VALUES.get(cell, _UNSPECIFIED_VALUE) for cell in cells]]
    if any(cell.lstrip("+-−.,")[:1].isdigit() for cell in cells):
        values = np.array([parse_number(cell, path, line) for line, cell in cells_by_line])
        return [((values - values.min()) / (np.ptp(values) or 1)).tolist()]
    return [[_ONE_HOT_VALUE if cell == category else 0.0 for cell in cells] for category in distinct_cells]


def select_phone_features(phones: Sequence[Phone], custom_features: PhoneFeatures | None) -> PhoneFeatures:
    """Return the features of those `phones` that have any: from `custom_features` if given, or else built in."""
    if custom_features is None:
        return {phone.label: phone.features for phone in phones if phone.features}
    # ARPAbet labels match in either case; all other labels are case-sensitive.
    arpabet_labels = {phone.label.upper(): phone.label for phone in phones if phone.ipa not in ("", phone.label)}
    features = {arpabet_labels.get(label.upper(), label): values for label, values in custom_features.items()}
    return {
        phone.label: features[phone.label] for phone in phones if phone.label in features and phone.label != SILENCE
    }


class _Profiles(NamedTuple):
    """The vectors by which phones are clustered.

    Attributes:
        labels: The phones.
        values: Shape (n_dimensions, n_phones).
        resamples: Arrays like `values`, one for each bootstrap resample of the recordings. They are computed lazily.
    """

    labels: list[str]
    values: np.ndarray
    resamples: Iterator[np.ndarray]


class _PhoneDistances(NamedTuple):
    """Pairwise distances between the phones `labels`, in SciPy's condensed form."""

    labels: list[str]
    distances: np.ndarray


def cluster_phones(
    dataset: PhoneDataset, speaker: SpeakerSplit, rates: LearningRates, phone_features: PhoneFeatures
) -> RowsByTable:
    """Train each learner on the speaker's raw input, cluster its phones and run its Mantel tests.

    Returns:
        Rows of `clusters`, `cluster_profiles` and `mantel`; and, as `trees`, the fields of each `PhoneTree`.

    Raises:
        InsufficientDataError: If the training and test sets share fewer than `MIN_PHONES` phones.
    """
    settings = dataset.settings
    train_frames = gather_frames(speaker.train)
    test_frames = gather_frames(speaker.test)
    if len(np.intersect1d(train_frames.phones, test_frames.phones)) < MIN_PHONES:
        raise InsufficientDataError(f"it needs {MIN_PHONES} phones that occur in both the training and test sets")
    parts = []
    for learner_name in REPLICATION_LEARNERS:
        learner = training.fit_classifier(dataset, learner_name, rates, train_frames)
        responses = training.compute_responses(learner, test_frames.features)
        class_indices = responses.argmax(axis=1)
        rng = dataset.create_rng("resamples", speaker.name, learner_name)
        response_profiles = _compute_response_profiles(dataset, responses, test_frames, rng)
        if settings.cluster_by == "confusions":
            one_hot_predictions = np.eye(responses.shape[1])[class_indices]
            profiles = _compute_response_profiles(dataset, one_hot_predictions, test_frames, rng)
        elif isinstance(learner, ErrorCorrection):
            profiles = _compute_weight_profiles(dataset, learner, train_frames, rng)
        else:
            profiles = response_profiles

        counts = classification.count_confusions(
            test_frames.phones, learner.classes_[class_indices], len(dataset.labels)
        )
        distances_by_name = {
            "clustered": _compute_profile_distances(profiles, phone_features),
            "responses": _compute_profile_distances(response_profiles, phone_features),
            "confusions": _compute_confusion_distances(counts, dataset.labels, phone_features),
        }
        key = {"train_speaker": speaker.name, "learner": learner_name}
        mantel_rows = [key | row for row in _run_mantel_tests(dataset, distances_by_name, phone_features)]
        parts.append(_build_tree(dataset, profiles, speaker.name, learner_name) | {"mantel": mantel_rows})
    return training.concatenate_rows(parts)


def _compute_weight_profiles(
    dataset: PhoneDataset, learner: ErrorCorrection, train_frames: LabelledFrames, rng: np.random.Generator
) -> _Profiles:
    """Describe each phone by its weights. A resample retrains on cuts that are drawn with replacement."""

    def iterate_resamples() -> Iterator[np.ndarray]:
        class_indices = np.searchsorted(learner.classes_, train_frames.phones)
        initial_weights = np.zeros_like(learner.coef_)
        discount = getattr(learner, "discount", 0)
        rows_by_cut = np.split(np.arange(len(class_indices)), train_frames.find_cut_boundaries())
        for _ in range(dataset.settings.resamples):
            cut_indices = rng.integers(len(rows_by_cut), size=len(rows_by_cut))
            row_order = np.concatenate([rows_by_cut[index] for index in cut_indices])
            yield apply_delta_rule(
                initial_weights, train_frames.features, class_indices, row_order, learner.learning_rate, discount
            ).T

    return _Profiles([dataset.labels[phone] for phone in learner.classes_], learner.coef_.T, iterate_resamples())


def _compute_response_profiles(
    dataset: PhoneDataset, responses: np.ndarray, test_frames: LabelledFrames, rng: np.random.Generator
) -> _Profiles:
    """Describe each test phone by the mean of `responses`, shape (n_frames, n_classes), over its frames.

    A resample gives the cuts exponential weights (the Bayesian bootstrap; Rubin, 1981), because drawing them with
    replacement could lose a rare phone altogether.
    """
    # A row for each phone and cut, sorted by phone: the summed responses and, in the last column, the frame count.
    sums = pd.DataFrame(responses).assign(frames=1.0).groupby([test_frames.phones, test_frames.cut_indices]).sum()
    row_phones = sums.index.get_level_values(0).to_numpy()
    row_cuts = sums.index.get_level_values(1).to_numpy()
    phones, first_rows = np.unique(row_phones, return_index=True)
    cut_count = row_cuts.max() + 1

    def compute_weighted_means(cut_weights: np.ndarray) -> np.ndarray:
        totals = np.add.reduceat(sums.to_numpy() * cut_weights[row_cuts, None], first_rows)
        response_totals = totals[:, :-1]
        frame_totals = totals[:, -1:]
        return (response_totals / frame_totals).T

    resamples = (compute_weighted_means(rng.exponential(size=cut_count)) for _ in range(dataset.settings.resamples))
    return _Profiles([dataset.labels[phone] for phone in phones], compute_weighted_means(np.ones(cut_count)), resamples)


def _build_tree(dataset: PhoneDataset, profiles: _Profiles, speaker_name: str, learner_name: str) -> RowsByTable:
    """Cluster `profiles` with a multiscale bootstrap, and return rows of `clusters`, `trees` and `cluster_profiles`."""
    tree = bootstrap_clusters(
        pd.DataFrame(profiles.values, columns=profiles.labels),
        dataset.settings.bootstraps,
        dataset.derive_seed("tree", speaker_name, learner_name),
    )
    edges = tree.edges.assign(
        members=tree.edges["members"].map(" ".join), recordings=tree.compute_support(profiles.resamples)
    )
    phone_tree = PhoneTree(
        train_speaker=speaker_name,
        learner=learner_name,
        labels=profiles.labels,
        linkage=tree.linkage.tolist(),
        newick=tree.newick(),
    )
    key = {"train_speaker": speaker_name, "learner": learner_name}
    return {
        "clusters": [key | {"edge": edge_id} | edge for edge_id, edge in enumerate(edges.to_dict("records"), 1)],
        "trees": [asdict(phone_tree)],
        "cluster_profiles": [
            key | {"phone": label, "dimension": dimension, "value": value}
            for label, profile in zip(profiles.labels, profiles.values.T.tolist(), strict=True)
            for dimension, value in enumerate(profile, 1)
        ],
    }


def _compute_profile_distances(profiles: _Profiles, phone_features: PhoneFeatures) -> _PhoneDistances:
    """Return the Euclidean distances between the profiles of the phones that have phonetic features."""
    indices = [index for index, label in enumerate(profiles.labels) if label in phone_features]
    return _PhoneDistances([profiles.labels[index] for index in indices], pdist(profiles.values.T[indices]))


def _compute_confusion_distances(
    counts: np.ndarray, labels: Sequence[str], phone_features: PhoneFeatures
) -> _PhoneDistances:
    """Return the confusion distances between the phones that have test frames and phonetic features."""
    indices = [index for index, label in enumerate(labels) if label in phone_features and counts[index].any()]
    distances = compute_confusion_distances(counts[np.ix_(indices, indices)])
    return _PhoneDistances([labels[index] for index in indices], distances)


def _run_mantel_tests(
    dataset: PhoneDataset, distances_by_name: dict[str, _PhoneDistances], phone_features: PhoneFeatures
) -> list[Row]:
    """Correlate each set of distances with the city-block distances between phonetic features (Mantel, 1967)."""
    rows = []
    for name, (labels, distances) in distances_by_name.items():
        if len(labels) >= MIN_PHONES:
            feature_distances = pdist([phone_features[label] for label in labels], "cityblock")
            correlation, p_value = run_mantel_test(distances, feature_distances, dataset.create_rng("mantel"))
            rows.append({"distances": name, "phones": len(labels), "r": correlation, "p": p_value})
    return rows
