"""Every kind of job: the function that it calls, and where under work/ its results lie."""

from dataclasses import replace

from mood_pkg.engine.plan import Stage

FETCH_DETECTOR = Stage(
    "fetch_detector", "mood_pkg.media.detector:fetch_detector", "weights", "detector.onnx"
)
SHARD = Stage(
    "shard", "mood_pkg.store.ingest:write_shard", "shards", "frames.h5", has_numbered_rows=True
)
INDEX = Stage(
    "index",
    "mood_pkg.labels.index:write_index",
    "index",
    "clips.h5",
    refers_to_inputs=True,
    has_numbered_rows=True,
)
SUMMARY = Stage("summary", "mood_pkg.experiments.summary:write_summary", "summaries")

FETCH_ENCODER = Stage("fetch_encoder", "mood_pkg.models.fetch:fetch_encoder", "weights")
FACE_FEATURES = Stage(
    "face_features",
    "mood_pkg.training.encode:write_face_features",
    "features",
    "vectors.h5",
    kind="device",
    version=2,
)
VOICE_FEATURES = Stage(
    "voice_features",
    "mood_pkg.training.encode:write_voice_features",
    "features",
    "bins.h5",
    kind="device",
    version=2,
)
CROPS = Stage("crops", "mood_pkg.training.frame_pass:write_crops", "crops", "crops.h5")

FACES = Stage("faces", "mood_pkg.store.faces:write_faces", "faces", "faces.h5", version=2)
IMAGE_FEATURES = Stage(
    "image_features",
    "mood_pkg.training.encode:write_image_features",
    "faces",
    "faces.h5",
    kind="device",
)
SIAMESE = Stage("siamese", "mood_pkg.training.siamese:train_siamese", "runs", kind="training")
EMBED = Stage(
    "embed", "mood_pkg.training.delta:write_embeddings", "embeddings", "vectors.h5", kind="device"
)
DELTA = Stage("delta", "mood_pkg.training.delta:write_delta", "delta", "delta.h5")
AGREEMENT = Stage("agreement", "mood_pkg.experiments.summary:write_agreement", "summaries")

TRAIN = Stage("train", "mood_pkg.training.runs:train_run", "runs", kind="training")
DISTIL = replace(TRAIN, name="distil")
REFIT = Stage("refit", "mood_pkg.training.refit:refit", "runs", kind="training")
HEADLINE = Stage("headline", "mood_pkg.evaluation.headline:write_headline", "tables", version=2)
TABLE = Stage("table", "mood_pkg.evaluation.tables:write_table", "tables", version=2)
EXPORT = Stage("export", "mood_pkg.export.folders:export_mood", "models")

RECORDINGS = Stage(
    "recordings", "mood_pkg.store.recordings:write_recordings", "recordings", "recordings.h5"
)
DESCRIPTORS = Stage(
    "descriptors", "mood_pkg.valence.descriptors:write_descriptors", "features", "features.h5"
)
STREAM = Stage("stream", "mood_pkg.training.streams:train_stream", "runs", kind="training")
FEATURES = Stage(
    "features", "mood_pkg.training.streams:write_features", "features", "features.h5", kind="device"
)
FIT = Stage("fit", "mood_pkg.valence.fit:write_fit", "fits")
VALENCE_TABLE = Stage(
    "valence_table", "mood_pkg.evaluation.valence_table:write_valence_table", "tables"
)
VALENCE_HEADLINE = Stage(
    "valence_headline", "mood_pkg.evaluation.headline:write_valence_headline", "tables"
)
EXPORT_VALENCE = Stage("export_valence", "mood_pkg.export.folders:export_valence", "models")

REPORT = Stage("html_report", "mood_pkg.report.study:write_report", "reports")
