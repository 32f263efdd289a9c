"""The checks and the jobs of the valence study."""

from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from mood_pkg import files
from mood_pkg.config.settings import Config
from mood_pkg.corpora.timed import read_recordings
from mood_pkg.corpora.tracks import Corpus, Track
from mood_pkg.errors import Severity
from mood_pkg.labels import splits
from mood_pkg.labels.index import SPLITS
from mood_pkg.store.recordings import RecordingSource
from mood_pkg.study.plan import by_shard, framing_key, keys, outputs, plan_detector, snapshot
from mood_pkg.study.stages import Job, Plan, key_of
from mood_pkg.study.survey import check_names


@dataclass(frozen=True)
class Row:
    title: str
    kinds: tuple[str, ...]
    method: str = "selected"

    @property
    def is_learned(self) -> bool:
        return self.kinds[0] in ("video", "sound")


ROWS = {
    "mfcc": Row("Audio (MFCC)", ("mfcc",)),
    "lbp_top": Row("Visual (LBP-TOP)", ("lbp_top",)),
    "gabor": Row("Visual (Gabor energy)", ("gabor",)),
    "mfcc_lbp_top": Row(
        "Audiovisual (MFCC with δ and δδ + LBP-TOP)", ("mfcc", "mfcc_changes", "lbp_top")
    ),
    "cnn": Row("Audiovisual (CNN)", ("video", "sound")),
    "sound": Row("CNN, sound only", ("sound",)),
    "video": Row("CNN, video only", ("video",)),
    "unselected": Row("CNN, all features", ("video", "sound"), "unselected"),
    "mean": Row("Constant mean", ("sound",), "mean"),
    "compensated": Row("CNN, with delay and smoothing", ("video", "sound"), "compensated"),
    "compensated_video": Row("The exported model without sound", ("video",), "compensated"),
}


def survey_recordings(path: Path, config: Config) -> tuple[Corpus, list[Track]]:
    """The corpus with its problems, and its usable recordings with their splits."""
    valence = config.valence
    corpus = read_recordings(path, valence.dimension, valence.gold_standard)
    check_names(corpus, True)
    data = replace(config.data, folds=None, validation_share=valence.validation_share)
    tracks = splits.assign([track for track in corpus.tracks if track.source], data)[None]
    sizes = Counter(track.split for track in tracks)
    if empty := [split for split in SPLITS if not sizes[split]]:
        what = (
            f"the {' and the '.join(empty)} split is empty. The valence study needs three "
            "subjects or more."
        )
        corpus.report(Severity.TOO_FEW, path, what)
    # The paper protocol calibrates on whole runs of 50 frames: a quarter of each recording's.
    runs = [track.frames // 50 for track in tracks if track.split == "test"]
    if (
        "paper" in valence.protocols
        and runs
        and sum(max(1, round(x / 4)) for x in runs if x > 1) < 2
    ):
        what = (
            "the test recordings are too short for the paper protocol. Set valence.protocols: "
            "[independent]."
        )
        corpus.report(Severity.TOO_FEW, path, what)
    return corpus, tracks


def _ratings_key(tracks: list[Track]) -> str:
    ratings = (np.asarray(track.valence) for track in tracks)
    return files.digest([(x.name, x.subject, x.split) for x in tracks], *ratings)


class ValencePlanner:
    def __init__(self, config: Config, corpus: Corpus, tracks: list[Track], plan: Plan) -> None:
        self.settings = config.valence
        self.template = config.data.template
        self.corpus = corpus
        self.plan = plan
        self.shards = {
            number: self.shard(number, members)
            for number, members in by_shard(tracks, config.data.shards).items()
        }
        self.tracks = tracks
        self.labels = snapshot(tracks, _ratings_key(tracks))
        # The networks depend on nothing of the test subjects'.
        taught = [track for track in tracks if track.split != "test"]
        self.taught_labels = snapshot(taught, _ratings_key(taught))
        self.taught_shards = [
            self.shards[number] for number in by_shard(taught, config.data.shards)
        ]

    def shard(self, number: int, tracks: list[Track]) -> Job:
        detector = None if self.settings.cropped else plan_detector(self.plan)
        sources = [RecordingSource(x.source, x.sound, x.timing) for x in tracks if x.source]
        media, size = [(x.video.name, x.video.fingerprint) for x in sources], self.settings.cnn.size
        return self.plan.add(
            "recordings",
            key_of("recordings", media, size, detector and (detector.key, self.template)),
            f"work/valence/recordings-{number}-{{key}}.h5",
            outputs(detector),
            sources=sources,
            size=size,
            template=self.template,
            face_model=detector and detector.output,
        )

    def network(self, stream: str) -> Job:
        return self.plan.add(
            "stream",
            key_of(
                "stream", stream, self.settings.cnn, self.taught_labels, keys(*self.taught_shards)
            ),
            f"results/valence/{stream}-cnn/{files.RECORD}",
            outputs(*self.taught_shards),
            stream=stream,
            settings=self.settings.cnn,
            shards=outputs(*self.taught_shards),
            labels=self.taught_labels,
            about={"corpus": self.corpus.kind, "synthetic": self.corpus.synthetic},
        )

    def features(self, shard: Job, learned: bool) -> Job:
        if not learned:
            key = key_of("descriptors", shard.key)
            return self.plan.add(
                "descriptors",
                key,
                "work/valence/descriptors-{key}.h5",
                [shard.output],
                shard=shard.output,
            )
        networks = self.network("video"), self.network("sound")
        return self.plan.add(
            "features",
            key_of("features", keys(shard, *networks)),
            "work/valence/features-{key}.h5",
            outputs(shard, *networks),
            shard=shard.output,
            settings=self.settings.cnn,
            networks=[path.parent for path in outputs(*networks)],
        )

    def fit(self, protocol: str, name: str) -> Job:
        row, settings = ROWS[name], self.settings.svr
        if row.method != "compensated":
            settings = replace(settings, delays=(0,), smoothing=(0,))
        stores = outputs(*(self.features(shard, row.is_learned) for shard in self.shards.values()))
        args = {"stores": stores, "kinds": row.kinds, "labels": self.labels, "protocol": protocol}
        args |= {"method": row.method, "settings": settings, "synthetic": self.corpus.synthetic}
        return self.plan.add(
            "fit", key_of("fit", args), f"results/valence/{protocol}/{name}.json", stores, **args
        )

    def table(self) -> Job:
        wanted = [
            (x, name)
            for x in dict.fromkeys(self.settings.protocols)
            for name in ROWS
            if name in self.settings.rows
        ]
        fits = [self.fit(*pair) for pair in wanted]
        args = {
            "rows": [
                (x, ROWS[name].title, job.output)
                for (x, name), job in zip(wanted, fits, strict=True)
            ],
            "dimension": self.settings.dimension,
            "corpus": self.corpus.kind,
            "caveats": self.corpus.caveats,
            "problems": [x.row() for x in self.corpus.problems],
            "labels": self.labels,
            "shards": outputs(*self.shards.values()),
            "synthetic": self.corpus.synthetic,
        }
        key = key_of("valence_table", args, keys(*fits))
        return self.plan.add(
            "valence_table",
            key,
            "results/tables/valence.json",
            outputs(*fits, *self.shards.values()),
            **args,
        )

    def export(self) -> Job:
        fits = self.fit("independent", "compensated"), self.fit("independent", "compensated_video")
        networks = self.network("video"), self.network("sound")
        about = {
            "corpus": self.corpus.kind,
            "synthetic": self.corpus.synthetic,
            "dimension": self.settings.dimension,
            "cnn": self.settings.cnn,
        }
        measured = self.settings.cropped and not self.corpus.synthetic
        crops = [track.path for track in self.tracks if measured and track.split != "test"]
        return self.plan.add(
            "export_valence",
            key_of("export_valence", about, keys(*fits), self.template, framing_key(crops)),
            "results/models/valence/model.json",
            outputs(*fits, *networks),
            fits=outputs(*fits),
            networks=[path.parent for path in outputs(*networks)],
            template=self.template,
            crops=crops,
            about=about,
        )

    def add_all(self) -> None:
        self.plan.targets["valence"] = outputs(self.table(), self.export())
