"""Frame-level phone labels, and the single-speaker cuts that studies split into training and test sets."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from babblekit.corpus.phonetics import SILENCE
from babblekit.corpus.records import Recording, Segment, Turn
from babblekit.frames import Frames

MAX_SILENCE_DISTANCE_SECONDS = 0.5
"""An unlabelled frame further than this from any phone is excluded, since it may not be silence."""
IGNORE_INDEX = -1
"""The label of a frame that is neither trained on nor scored."""
EXCLUSION_REASONS = (
    "marked as speech or noise without phones",
    "where two speakers overlap",
    "in another speaker's turn",
    f"over {MAX_SILENCE_DISTANCE_SECONDS} s from any phone",
)
_UNLABELLED, _OVERLAP, _OTHER_SPEAKER_TURN, _FAR_FROM_PHONES = range(len(EXCLUSION_REASONS))
_NOT_EXCLUDED = -1
_NO_SPEAKER = -1
_HALF_WINDOW_STEPS = 1.25  # half of a 25 ms window, in steps of 10 ms
_TIME_DECIMALS = 6
_TIME_TOLERANCE_SECONDS = 1e-6


@dataclass(frozen=True, eq=False)
class LabelledCut:
    """A span of one recording, with its features and one speaker's phone labels.

    Attributes:
        recording: The recording that it is cut from.
        speaker: The speaker whose frames are labelled.
        start: Its start in seconds from the start of the recording.
        end: Its end in seconds from the start of the recording.
        frames: Its features, timed from the start of the recording.
        phones: An index into the study's phone list for each frame, or `IGNORE_INDEX`; shape (n_frames,).
    """

    recording: Recording
    speaker: str
    start: float
    end: float
    frames: Frames
    phones: np.ndarray

    @property
    def n_frames(self) -> int:
        """The number of frames whose label is not `IGNORE_INDEX`."""
        return int(np.count_nonzero(self.phones != IGNORE_INDEX))

    @property
    def sentence(self) -> str:
        """The sentence ID of the recording, which is equal for speakers who read the same prompt."""
        return self.recording.get_sentence_id(self.speaker)

    def read(self, rate: int, start: float = 0, end: float | None = None) -> np.ndarray:
        """Return the samples under the frames' windows at `rate` Hz, from `start` to `end` seconds into them."""
        half_window = self.frames.step * _HALF_WINDOW_STEPS
        onset = self.frames.start - half_window
        offset = self.frames.start + (len(self.frames) - 1) * self.frames.step + half_window
        return self.recording.read(rate, onset + start, offset if end is None else min(offset, onset + end))

    def slice_frames(self, start_index: int, end_index: int) -> "LabelledCut":
        """Return the cut of the frames `start_index:end_index`. New boundaries lie halfway between frames."""
        step = self.frames.step
        frames = Frames(self.frames.values[start_index:end_index], self.frames.start + start_index * step, step)
        start = round(frames.start - step / 2, _TIME_DECIMALS) if start_index else self.start
        end = self.end
        if end_index < len(self.frames):
            end = round(self.frames.start + (end_index - 0.5) * step, _TIME_DECIMALS)
        return replace(self, start=start, end=end, frames=frames, phones=self.phones[start_index:end_index])

    def split_at_silences(self, silence_index: int, min_pause_seconds: float) -> list["LabelledCut"]:
        """Return the runs of labelled frames, split again in the middle of each internal pause.

        Args:
            silence_index: The label of silence in `phones`.
            min_pause_seconds: The shortest silence at which to split.
        """
        cuts = []
        for run_start, run_end in _find_runs(self.phones != IGNORE_INDEX):
            run_phones = self.phones[run_start:run_end]
            split_indices = [
                run_start + (start + end) // 2
                for start, end in _find_runs(run_phones == silence_index)
                if start > 0 and end < len(run_phones) and (end - start) * self.frames.step >= min_pause_seconds
            ]
            cuts += [self.slice_frames(start, end) for start, end in pairwise([run_start, *split_indices, run_end])]
        return [cut for cut in cuts if cut.n_frames]


def label_frames(
    recording: Recording, frames: Frames, phone_indices: Mapping[str, int]
) -> tuple[list[LabelledCut], np.ndarray]:
    """Label each frame with the phone at its centre. Other frames are silence, of the nearest phone's speaker.

    Args:
        recording: A recording with at least one phone.
        frames: Its features.
        phone_indices: The integer label of each phone, including silence.

    Returns:
        A cut of the whole recording for each speaker who has labelled frames, and the number of frames that were
        excluded for each of `EXCLUSION_REASONS`.
    """
    speaker_ids = {speaker: speaker_id for speaker_id, speaker in enumerate(recording.speakers)}
    segments = [segment for segment in recording.segments if segment.phone != SILENCE]
    starts, ends = _get_boundaries(segments)
    phones = np.full(len(frames), phone_indices[SILENCE], np.int32)
    speech_speakers = np.full(len(frames), _NO_SPEAKER, np.int32)
    reasons = np.full(len(frames), _NOT_EXCLUDED, np.int8)
    for segment, start, end in zip(segments, frames.index(starts), frames.index(ends), strict=True):
        if len(speaker_ids) > 1:
            reasons[start:end][speech_speakers[start:end] != _NO_SPEAKER] = _OVERLAP
        phones[start:end] = phone_indices[segment.phone]
        speech_speakers[start:end] = speaker_ids[segment.speaker]

    silent_indices = np.flatnonzero(speech_speakers == _NO_SPEAKER)
    nearest_segments, distances = _find_nearest_segments(frames.times[silent_indices], starts, ends)
    segment_speakers = np.array([speaker_ids[segment.speaker] for segment in segments])
    frame_speakers = speech_speakers.copy()
    frame_speakers[silent_indices] = segment_speakers[nearest_segments]
    reasons[silent_indices[distances > MAX_SILENCE_DISTANCE_SECONDS]] = _FAR_FROM_PHONES

    if turn_masks := _build_turn_masks(recording.turns, frames):
        for speaker, speaker_id in speaker_ids.items():
            turn_speaker = _match_turn_speaker(speaker, speech_speakers == speaker_id, turn_masks)
            for name, is_in_turn in turn_masks.items():
                if name != turn_speaker:
                    is_excluded = is_in_turn & (frame_speakers == speaker_id) & (reasons == _NOT_EXCLUDED)
                    reasons[is_excluded] = _OTHER_SPEAKER_TURN
    for span in recording.unlabelled:
        reasons[_get_frame_slice(frames, span)] = _UNLABELLED

    is_included = reasons == _NOT_EXCLUDED
    cuts = []
    for speaker, speaker_id in speaker_ids.items():
        speaker_phones = np.where((frame_speakers == speaker_id) & is_included, phones, IGNORE_INDEX)
        cuts.append(LabelledCut(recording, speaker, 0.0, recording.duration, frames, speaker_phones))
    exclusion_counts = np.bincount(reasons[~is_included], minlength=len(EXCLUSION_REASONS))
    return [cut for cut in cuts if cut.n_frames], exclusion_counts


def _get_boundaries(segments: Sequence[Segment]) -> tuple[np.ndarray, np.ndarray]:
    return np.array([segment.start for segment in segments]), np.array([segment.end for segment in segments])


def _find_nearest_segments(times: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the index of the nearest segment to each of `times`, and its distance in seconds.

    `starts` is sorted. `ends` need not be, since the segments of different speakers can overlap.
    """
    end_order = np.argsort(ends, kind="stable")
    previous_ranks = np.searchsorted(ends[end_order], times + _TIME_TOLERANCE_SECONDS) - 1
    previous_indices = end_order[np.maximum(previous_ranks, 0)]
    next_indices = np.minimum(np.searchsorted(starts, times), len(starts) - 1)
    previous_distances = np.abs(times - ends[previous_indices])
    next_distances = np.abs(starts[next_indices] - times)
    nearest_indices = np.where(previous_distances <= next_distances, previous_indices, next_indices)
    return nearest_indices, np.minimum(previous_distances, next_distances)


def _build_turn_masks(turns: Sequence[Turn], frames: Frames) -> dict[str, np.ndarray]:
    """Return, for each speaker name in `turns`, a mask of the frames within that speaker's turns."""
    masks: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(len(frames), bool))
    for turn in turns:
        masks[turn.speaker][_get_frame_slice(frames, turn)] = True
    return masks


def _match_turn_speaker(speaker: str, speech_mask: np.ndarray, turn_masks: Mapping[str, np.ndarray]) -> str | None:
    """Return the diariser's name for `speaker`: the same name, or else the one whose turns cover most of the speech."""
    if speaker in turn_masks:
        return speaker
    overlaps = {name: np.count_nonzero(mask & speech_mask) for name, mask in turn_masks.items()}
    return max(overlaps, key=overlaps.__getitem__) if any(overlaps.values()) else None


def _get_frame_slice(frames: Frames, span: Turn) -> slice:
    return slice(*frames.index([span.start, span.end]))


def _find_runs(mask: np.ndarray) -> list[tuple[int, int]]:
    """Return the start and exclusive end of each run of True."""
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False)).tolist()
    return list(zip(edges[::2], edges[1::2], strict=True))
