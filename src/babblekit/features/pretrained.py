"""A layer of a Hugging Face speech model of the wav2vec 2.0 family, as a representation."""

import math
import numbers
from typing import Any

import numpy as np
import safetensors
import torch

from babblekit.errors import BabblekitError
from babblekit.features.base import StatelessRepresentation
from babblekit.features.dsp import SAMPLE_RATE, require_finite, to_mono
from babblekit.features.extraction import embed_in_blocks
from babblekit.frames import Frames
from babblekit.runtime import torch_training

_BLOCK_SECONDS = 55
_MARGIN_SECONDS = 5
_TRAINING_ONLY_WEIGHTS = ("masked_spec_embed",)


class Pretrained(StatelessRepresentation):
    """The hidden states of one layer of a pretrained wav2vec 2.0, HuBERT, WavLM or SEW model, as a representation.

    The model runs in float32, is not trained further and does not adapt to a speaker. Audio of up to a minute is one
    input. Longer audio is processed in overlapping windows of about that length, each normalised by itself, since the
    cost of attention is quadratic. It needs the `hf` extra.

    Args:
        model: A name on the Hugging Face hub, or a directory.
        layer: 0 is the transformer's input and -1 its last layer. The default is the middle one.

    Attributes:
        layer: The index of the layer, counted from 0.
        used_labels: Whether the checkpoint has a CTC or classification head, and so was fine-tuned on labels.

    Raises:
        BabblekitError: If the model can't be loaded, is of another family, lacks weights or has no such layer.
    """

    def __init__(self, model: str, layer: int | None = None) -> None:
        self._feature_extractor, self._network = _load_model(model)
        config = self._network.config
        layer_count = config.num_hidden_layers
        layer = layer_count // 2 if layer is None else layer
        if not isinstance(layer, numbers.Integral) or not -layer_count - 1 <= layer <= layer_count:
            raise BabblekitError(f"{model} has no layer {layer!r}. Choose from 0 to {layer_count}, or -1 for the last.")
        self.layer = int(layer) % (layer_count + 1)
        # Delete the unused layers but one, since some models normalise their last hidden state. SEW-D has no
        # `encoder.layers` and keeps them all.
        if hasattr(self._network.encoder, "layers"):
            del self._network.encoder.layers[self.layer + 1 :]
        self.used_labels = any("CTC" in name or "Classification" in name for name in config.architectures or ())
        self._window_length, self._hop_length = _compute_window_and_hop_length(config)
        self._model_key = f"{torch_training.hash_weights(self._network)} {config.to_json_string()}"

    @property
    def cache_key(self) -> str:
        """The key under which `extract` caches frames: the weights, architecture, layer and input normalisation."""
        return f"{self._model_key} {self.layer} {self._feature_extractor.do_normalize}"

    def embed(self, samples: np.ndarray, rate: int, state: None = None) -> Frames:
        """Compute the layer's hidden states for one waveform.

        Args:
            samples: Shape (n_samples,) or (n_samples, n_channels), as for `mfcc`.
            rate: The sampling rate in Hz.
            state: Ignored.

        Returns:
            Frames with values of shape (n_frames, hidden_size), at the model's frame rate: 50 Hz for wav2vec 2.0.
        """
        chunks = [require_finite(to_mono(samples, rate))]
        blocks = embed_in_blocks(self._embed_window, chunks, self._hop_length, _BLOCK_SECONDS, _MARGIN_SECONDS)
        values = np.concatenate(list(blocks))
        return Frames(values, start=self._window_length / 2 / SAMPLE_RATE, step=self._hop_length / SAMPLE_RATE)

    @torch.no_grad()
    def _embed_window(self, samples: np.ndarray) -> np.ndarray:
        """Run the model once on mono `samples` at 16 kHz, which are padded to at least one frame."""
        samples = np.pad(samples, (0, max(0, self._window_length - len(samples))))
        inputs = self._feature_extractor(samples, sampling_rate=SAMPLE_RATE, return_tensors="pt")
        outputs = self._network(inputs["input_values"], output_hidden_states=True)
        return outputs.hidden_states[self.layer][0].numpy()


def _compute_window_and_hop_length(config: Any) -> tuple[int, int]:
    """Return the receptive field and the stride of one frame in samples, from a model's convolutional encoder."""
    strides = config.conv_stride
    total_stride = math.prod(strides)
    receptive_field = 1 + sum((size - 1) * math.prod(strides[:depth]) for depth, size in enumerate(config.conv_kernel))
    pooled_frames = getattr(config, "squeeze_factor", 1)  # SEW averages frames before its transformer
    return receptive_field + (pooled_frames - 1) * total_stride, total_stride * pooled_frames


def _load_model(model: str) -> tuple[Any, Any]:
    """Return the feature extractor and the float32 network. Refuse a checkpoint that lacks weights."""
    try:
        import transformers
    except ImportError:
        raise BabblekitError('Hugging Face models need an extra: in the clone, pip install ".[hf]".') from None
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        if not hasattr(transformers.AutoConfig.from_pretrained(model, trust_remote_code=False), "conv_stride"):
            raise ValueError("it is not of the wav2vec 2.0, HuBERT or WavLM kind")
        feature_extractor = transformers.AutoFeatureExtractor.from_pretrained(model, trust_remote_code=False)
        if feature_extractor.sampling_rate != SAMPLE_RATE:
            raise ValueError(f"it takes audio at {feature_extractor.sampling_rate:,} Hz, not {SAMPLE_RATE:,}")
        network, loading_info = transformers.AutoModel.from_pretrained(
            model, trust_remote_code=False, output_loading_info=True, dtype=torch.float32
        )
    except (OSError, ValueError, RuntimeError, safetensors.SafetensorError) as error:
        cause = str(error).strip().partition("\n")[0].rstrip(".")
        raise BabblekitError(f"The model {model!r} can't be used: {cause}. Check its name and its files.") from None
    missing_keys = sorted(name for name in loading_info["missing_keys"] if name not in _TRAINING_ONLY_WEIGHTS)
    if missing_keys:
        raise BabblekitError(
            f"The model {model!r} is missing {len(missing_keys):,} of its weights, such as {missing_keys[0]}, which "
            "would be random. Download or save it again."
        )
    return feature_extractor, network.eval()
