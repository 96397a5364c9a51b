import numpy as np
import pytest
from synthetic_data import SAMPLE_RATE, generate_noise

import babblekit as bk

pytestmark = pytest.mark.slow  # importing transformers takes several seconds


def save_tiny_model(directory, family="Wav2Vec2", modify=lambda network: network):
    """Save a two-layer model with random weights to `directory`, after applying `modify`, and return it."""
    import transformers

    sizes = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 16}
    convolutions = {"conv_dim": [8] * 3, "conv_kernel": [20, 9, 4], "conv_stride": [10, 8, 4]}
    config = getattr(transformers, f"{family}Config")(**sizes, **convolutions, num_conv_pos_embedding_groups=2)
    network = getattr(transformers, f"{family}Model")(config).eval()
    modify(network).save_pretrained(directory)
    transformers.Wav2Vec2FeatureExtractor().save_pretrained(directory)
    return network


@pytest.mark.parametrize("family", ["Wav2Vec2", "Hubert", "WavLM", "SEW", "SEWD"])
def test_pretrained_frames_span_the_recording_and_extract_equals_embed(family, long_recording, tmp_path):
    save_tiny_model(tmp_path, family)
    model = bk.Pretrained(str(tmp_path), 1)
    frames = model.embed(long_recording.read(SAMPLE_RATE), SAMPLE_RATE)
    assert frames.times[-1] == pytest.approx(70, abs=0.06)
    np.testing.assert_array_equal(bk.extract(long_recording, model).values, frames.values)


@pytest.mark.parametrize(("layer", "index"), [(0, 0), (1, 1), (2, 2), (-1, 2), (-3, 0)])
def test_pretrained_gives_the_hidden_state_of_its_layer_from_float16_weights(layer, index, tmp_path):
    import torch

    network = save_tiny_model(tmp_path, modify=lambda network: network.half()).float()
    samples = generate_noise()
    with torch.no_grad():
        inputs = torch.tensor((samples - samples.mean()) / samples.std())[None]
        expected = network(inputs, output_hidden_states=True).hidden_states[index][0]
    np.testing.assert_allclose(
        bk.Pretrained(str(tmp_path), layer).embed(samples, SAMPLE_RATE).values, expected, atol=1e-3
    )


def test_pretrained_refuses_a_missing_layer_and_missing_weights(tmp_path):
    import safetensors.torch

    save_tiny_model(tmp_path)
    for layer in (3, -4, 1.5):
        with pytest.raises(bk.BabblekitError, match=f"no layer {layer}"):
            bk.Pretrained(str(tmp_path), layer)
    tensors = safetensors.torch.load_file(tmp_path / "model.safetensors")
    incomplete = {name: values.clone() for name, values in tensors.items() if "layers.0.attention" not in name}
    safetensors.torch.save_file(incomplete, tmp_path / "model.safetensors", {"format": "pt"})
    with pytest.raises(bk.BabblekitError, match="is missing 8 of its weights"):
        bk.Pretrained(str(tmp_path))
