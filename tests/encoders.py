"""Tiny encoders with random weights, saved as the hub has them."""

import torch


def face_folder(folder, architecture="test_vit"):
    import timm
    from timm.models._hub import save_for_hf

    torch.manual_seed(0)
    save_for_hf(timm.create_model(architecture), folder, safe_serialization=True)
    return folder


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
