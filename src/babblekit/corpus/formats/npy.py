"""Read precomputed features: a directory with one `.npy` file for each recording."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from babblekit.corpus.records import Recording
from babblekit.errors import FileError
from babblekit.frames import Frames

_MAX_EDGE_FRAMES = 4  # frames that padding or windowing may add or remove at the ends
_MAX_DRIFT_FRACTION = 0.001
_MAX_EXCESS_DEVIATION_FRAMES = 0.5
_MAX_UNPADDED_EXCESS_FRAMES = -0.7
_HALF_WINDOW_SECONDS = 0.0125  # of the conventional 25 ms window
_STEP_RESOLUTIONS_SECONDS = (0.01, 0.005, 0.0025, 0.001, 1 / 16_000)


def read_arrays(
    directory: Path,
    recordings: Sequence[Recording],
    all_recordings: Sequence[Recording],
    step: float | None,
    start: float | None,
) -> dict[str, Frames]:
    """Read the features of each recording, and assign times to their frames.

    A file is named after the end of its recording's path: `anna/one.npy`, or `one.npy` if that is unambiguous.

    Args:
        directory: Searched at any depth for arrays of shape (n_frames, n_features).
        recordings: The recordings whose features are needed.
        all_recordings: All recordings of the corpus, which determine whether a short name is ambiguous.
        step: The seconds between frames, or None to infer it from the frame counts.
        start: The centre of the first frame in seconds, or None to infer it from the frame counts.

    Returns:
        The frames by recording name.

    Raises:
        FileError: A file is missing or damaged, or its shape does not fit its recording or the other files.
    """
    paths_by_name = {path.relative_to(directory).with_suffix("").as_posix(): path for path in directory.rglob("*.npy")}
    suffix_counts = Counter(suffix for recording in all_recordings for suffix in _list_path_suffixes(recording.name))
    paths = [_find_array_file(recording, directory, paths_by_name, suffix_counts) for recording in recordings]
    arrays = [_load_array(path) for path in paths]
    frame_counts = np.array([len(array) for array in arrays])
    durations = np.array([recording.duration for recording in recordings])
    step = step or _infer_step(frame_counts, durations)
    excess_frames = frame_counts - durations / step

    feature_count = arrays[0].shape[1]
    for path, array, excess, seconds in zip(paths, arrays, excess_frames, durations, strict=True):
        if array.shape[1] != feature_count:
            cause = f"it has {array.shape[1]} columns, and {paths[0].name} has {feature_count}"
            raise FileError(path, cause, "Save each array as (n_frames, n_features)")
        if abs(excess) > _MAX_EDGE_FRAMES + _MAX_DRIFT_FRACTION * len(array):
            cause = f"its {len(array):,} frames, {1000 * step:.3g} ms apart, don't span the recording's {seconds:.2f} s"
            raise FileError(path, cause, "Give frames for the whole of each recording, at one --frame-step")
    if start is None:
        start = _infer_start(excess_frames, step)
    return {recording.name: Frames(array, start, step) for recording, array in zip(recordings, arrays, strict=True)}


def _infer_step(frame_counts: np.ndarray, durations: np.ndarray) -> float:
    """Return the most coarsely rounded frame step in seconds that explains the frame counts."""
    median_step = float(np.median(durations / frame_counts))  # robust, so that an error names the one bad file
    for resolution in _STEP_RESOLUTIONS_SECONDS:
        step = round(median_step / resolution) * resolution
        if step and _is_constant_excess(frame_counts - durations / step):
            return step
    return median_step


def _is_constant_excess(excess_frames: np.ndarray) -> bool:
    """Return whether most recordings have the same small excess of frames, as they do at the correct step."""
    median_excess = np.median(excess_frames)
    median_deviation = np.median(np.abs(excess_frames - median_excess))
    return bool(abs(median_excess) <= _MAX_EDGE_FRAMES and median_deviation <= _MAX_EXCESS_DEVIATION_FRAMES)


def _infer_start(excess_frames: np.ndarray, step: float) -> float:
    """Return the centre of the first frame in seconds, from the framing convention that the frame counts imply."""
    if excess_frames.mean() < _MAX_UNPADDED_EXCESS_FRAMES:  # windows lie wholly within the signal
        return _HALF_WINDOW_SECONDS
    if excess_frames.min() > 0:  # the signal is padded, and the first window is centred on its start
        return 0.0
    return step / 2


def _list_path_suffixes(name: str) -> list[str]:
    parts = name.split("/")
    return ["/".join(parts[start:]) for start in range(len(parts))]


def _find_array_file(
    recording: Recording, directory: Path, paths_by_name: dict[str, Path], suffix_counts: Counter[str]
) -> Path:
    """Return the most deeply nested file whose path identifies the recording."""
    full_name, *suffixes = _list_path_suffixes(recording.name)
    _, _, stem = full_name.rpartition("/")
    candidates = [full_name, f"{recording.speaker}/{stem}"]
    candidates += [suffix for suffix in suffixes if suffix_counts[suffix] == 1]
    if matches := [name for name in candidates if name in paths_by_name]:
        return paths_by_name[max(matches, key=lambda name: name.count("/"))]
    raise FileError(directory, f"no file is for {recording.name} alone", f"Save its features as {recording.name}.npy")


def _load_array(path: Path) -> np.ndarray:
    """Load finite float32 features of shape (n_frames, n_features). A vector or a batch of one is reshaped."""
    try:
        values = np.load(path, allow_pickle=False)
        if values.ndim == 3 and len(values) == 1:
            values = values[0]
        feature_shape = values.shape[1:] or (1,)
        values = values.astype(np.float32, casting="same_kind").reshape(len(values), *feature_shape)
    except (OSError, ValueError, TypeError, EOFError, AttributeError):
        cause = "the file is damaged, or not an array of real numbers"
        raise FileError(path, cause, "Save it with numpy.save") from None
    if values.ndim != 2 or not values.size:
        raise FileError(path, f"the array has the shape {values.shape}", "Save it as (n_frames, n_features), not empty")
    if not np.isfinite(values).all():
        cause = f"{np.count_nonzero(~np.isfinite(values)):,} values of the array are not finite"
        raise FileError(path, cause, "Save it without NaN or infinite values")
    return values
