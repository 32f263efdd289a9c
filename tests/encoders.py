"""Tiny encoders with random weights, saved as the hub has them."""

import torch

from mood_pkg.models.fetch import fetch_encoder


def face_folder(folder, architecture="test_vit", **arguments):
    import timm
    from timm.models._hub import save_for_hf

    torch.manual_seed(0)
    model = timm.create_model(architecture, **arguments)
    save_for_hf(model, folder, safe_serialization=True)
    return folder


def video_file(path, architecture):
    from torchvision.models import get_model

    torch.manual_seed(0)
    torch.save(get_model(architecture).state_dict(), path)
    return path


def fetched(given, kind, name="given"):
    (out := given.with_name(f"fetched-{given.name}")).mkdir()
    fetch_encoder(out, kind, name, given)
    return out


def voice_folder(folder, kind="whisper"):
    import transformers

    torch.manual_seed(0)
    if kind == "whisper":
        sizes = {"layers": 2, "attention_heads": 2, "ffn_dim": 32}
        both = {f"{part}_{x}": sizes[x] for part in ("encoder", "decoder") for x in sizes}
        model = transformers.WhisperModel(transformers.WhisperConfig(d_model=16, **both))
        extractor = transformers.WhisperFeatureExtractor()
    else:
        config = transformers.Wav2Vec2Config(
            hidden_size=16, num_hidden_layers=2, num_attention_heads=2, intermediate_size=32,
            conv_dim=(8,) * 7, num_conv_pos_embedding_groups=2,
        )  # fmt: skip
        model, extractor = (
            transformers.Wav2Vec2Model(config),
            transformers.Wav2Vec2FeatureExtractor(),
        )
    model.save_pretrained(folder)
    extractor.save_pretrained(folder)
    return folder
