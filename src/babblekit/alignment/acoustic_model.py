"""PocketSphinx's US English model: three-state triphone HMMs whose senones share one Gaussian codebook per phone."""

import functools
import importlib.resources
from dataclasses import dataclass

import numpy as np

from babblekit.runtime.simd import kernel

STATE_COUNT = 3
SILENCE_PHONE = "SIL"

_VARIANCE_FLOOR = 1e-4
_LOG_WEIGHT_STEP = 1024 * np.log(1.0001)  # of the quantised mixture weights
_MIN_LOG_DENSITY = -60.0  # relative to the frame's best Gaussian; keeps float32 products from becoming subnormal
_BLOCK_FRAMES = 64
_FLOAT32_BITS_PER_NEPER = 2**23 / np.log(2)
_FLOAT32_BITS_OF_ONE = 127 * 2**23
_WORD_POSITION_COUNT = 4
_PHONE_RECORD = np.dtype([("sequence", "<i4"), ("transitions", "<i4"), ("context", "u1", 4)])
_TREE_NODE_BYTES = 8


@dataclass(frozen=True)
class AcousticModel:
    """The parameters of the model. Senone `STATE_COUNT * phone + state` is context-independent.

    Attributes:
        phone_indices: The index of each ARPAbet phone, of silence and of two noises.
        triphone_senones: Shape (word position, phone, left phone, right phone, state). The word position is 0 for
            internal, 1 for initial, 2 for final and 3 for both.
        senone_phones: The phone of each senone.
        gaussians: Coefficients of x squared, x and 1 in each log density, shape (n_streams, n_gaussians, 27).
        weights: Mixture weights, shape (n_streams, n_senones, codebook_size).
    """

    phone_indices: dict[str, int]
    triphone_senones: np.ndarray
    senone_phones: np.ndarray
    gaussians: np.ndarray
    weights: np.ndarray

    def score_senones(self, features: np.ndarray, senones: np.ndarray) -> np.ndarray:
        """Return log likelihoods of shape (n_senones, n_frames), up to a constant for each frame.

        Args:
            features: Shape (n_frames, n_streams, 13).
            senones: The indices of the senones to score.
        """
        codebook_size = self.weights.shape[2]
        phones = self.senone_phones[senones]
        order = np.argsort(phones, kind="stable")
        limits = np.searchsorted(phones[order], np.arange(len(self.phone_indices) + 1))
        weights = self.weights[:, senones[order]]
        terms = np.concatenate([features**2, features, np.ones_like(features[..., :1])], axis=2)
        scores = np.zeros((len(senones), len(features)), np.float32)
        for start in range(0, len(features), _BLOCK_FRAMES):
            block = slice(start, start + _BLOCK_FRAMES)
            for stream, gaussians in enumerate(self.gaussians):
                densities = gaussians @ terms[block, stream].T
                densities = _exponentiate_columns(densities).view(np.float32)
                mixtures = [
                    weights[stream, limits[phone] : limits[phone + 1]] @ codebook
                    for phone, codebook in enumerate(densities.reshape(len(self.phone_indices), codebook_size, -1))
                ]
                scores[order, block] += np.log(np.concatenate(mixtures))
        return scores


@functools.cache
def load_model() -> AcousticModel:
    """Read the model from the files of the pocketsphinx package."""
    directory = importlib.resources.files("pocketsphinx") / "model" / "en-us" / "en-us"
    names, triphone_senones = _parse_definition((directory / "mdef").read_bytes())
    means = _parse_gaussians((directory / "means").read_bytes())
    variances = np.maximum(_parse_gaussians((directory / "variances").read_bytes()), _VARIANCE_FLOOR)
    constants = -0.5 * (np.log(variances) + means**2 / variances).sum(axis=-1, keepdims=True)
    constants[(variances <= _VARIANCE_FLOOR).any(axis=-1)] = -1e30  # untrained Gaussians
    gaussians = np.concatenate([-0.5 / variances, means / variances, constants], axis=-1)
    stream_count, _, codebook_size, term_count = gaussians.shape

    senone_phones = np.zeros(triphone_senones.max() + 1, np.intp)
    for phone in range(len(names)):
        senone_phones[triphone_senones[:, phone]] = phone
        senone_phones[STATE_COUNT * phone : STATE_COUNT * (phone + 1)] = phone
    weight_count = stream_count * codebook_size * len(senone_phones)
    quantised = np.frombuffer((directory / "sendump").read_bytes()[-weight_count:], np.uint8)
    weights = np.exp(np.float32(-_LOG_WEIGHT_STEP) * quantised.reshape(stream_count, codebook_size, -1))
    return AcousticModel(
        {name: index for index, name in enumerate(names)},
        triphone_senones,
        senone_phones,
        gaussians.reshape(stream_count, -1, term_count),
        np.ascontiguousarray(weights.transpose(0, 2, 1)),
    )


@kernel
def _exponentiate_columns(values: np.ndarray) -> np.ndarray:
    """Return the exponential of each value's difference from the maximum of its column, as the bits of float32s.

    The approximation of Schraudolph (1999) is within 6%, and halves the time of alignment.
    """
    row_count, column_count = values.shape
    maxima = values[0].copy()
    for row in range(row_count):
        for column in range(column_count):
            maxima[column] = max(maxima[column], values[row, column])
    bits = np.empty(values.shape, np.int32)
    for row in range(row_count):
        for column in range(column_count):
            exponent = max(values[row, column] - maxima[column], np.float32(_MIN_LOG_DENSITY))
            bits[row, column] = np.int32(exponent * np.float32(_FLOAT32_BITS_PER_NEPER)) + _FLOAT32_BITS_OF_ONE
    return bits


def _parse_gaussians(content: bytes) -> np.ndarray:
    """Return the means or variances in a Sphinx-3 file, shape (n_streams, n_phones, codebook_size, 13)."""
    _, _, body = content.partition(b"endhdr\n")
    _, phone_count, stream_count, codebook_size, *_, value_count = np.frombuffer(body, "<i4", 8)
    values = np.frombuffer(body, "<f4", value_count, offset=32)
    return values.reshape(phone_count, stream_count, codebook_size, -1).swapaxes(0, 1)


def _parse_definition(content: bytes) -> tuple[list[str], np.ndarray]:
    """Return the phone names and triphone senones in a binary `mdef` file, whose header describes its layout."""
    offset = 12 + int.from_bytes(content[8:12], "little")
    counts = np.frombuffer(content, "<i4", 10, offset).tolist()
    phone_count, record_count, *_, sequence_count, _, node_count, _ = counts
    offset += 4 * len(counts)
    names = content[offset:].split(b"\0", phone_count)[:phone_count]
    offset += sum(len(name) + 1 for name in names)
    offset += -offset % 4 + _TREE_NODE_BYTES * node_count
    records = np.frombuffer(content, _PHONE_RECORD, record_count, offset)
    sequences = np.frombuffer(content, "<i2", STATE_COUNT * sequence_count, offset + records.nbytes + 4)
    senones = sequences.reshape(-1, STATE_COUNT)[records["sequence"]]

    # A missing triphone falls back to another word position, and then to the context-independent phone.
    table = np.empty((_WORD_POSITION_COUNT, phone_count, phone_count, phone_count, STATE_COUNT), np.int16)
    table[:] = senones[:phone_count, None, None]
    positions, phones, left_phones, right_phones = records["context"][phone_count:].T
    for position in reversed(range(_WORD_POSITION_COUNT)):
        rows = positions == position
        table[:, phones[rows], left_phones[rows], right_phones[rows]] = senones[phone_count:][rows]
    table[positions, phones, left_phones, right_phones] = senones[phone_count:]
    return [name.decode() for name in names], table
