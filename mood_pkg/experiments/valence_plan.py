"""The jobs of the valence study."""

from dataclasses import dataclass

from mood_pkg import files
from mood_pkg.config.schema import Config
from mood_pkg.corpora.tracks import Track
from mood_pkg.engine.plan import Job, Plan, Unkeyed
from mood_pkg.evaluation.headline import HEADLINE
from mood_pkg.evaluation.valence_table import RowFit
from mood_pkg.experiments import stages
from mood_pkg.experiments.planning import (
    add_detector,
    by_published_name,
    by_shard,
    publish_table,
    published_name,
    snapshot_labels,
)
from mood_pkg.experiments.valence_study import ValenceStudy
from mood_pkg.export.folders import CARD, MODEL
from mood_pkg.export.framing import Framing
from mood_pkg.store.recordings import RecordingSource

_STREAMS = "video", "sound"
_FIT_SECONDS_PER_FRAME = 2.5e-4  # on one core, with the default search


@dataclass(frozen=True)
class Row:
    title: str
    kinds: tuple[str, ...]
    method: str = "selected"

    @property
    def is_learned(self) -> bool:
        return self.kinds[0] in _STREAMS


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


class ValencePlanner:
    def __init__(self, config: Config, study: ValenceStudy, plan: Plan) -> None:
        self.settings = config.valence
        self.template = config.data.template
        self.corpus = study.corpus
        self.tracks = study.tracks
        self.plan = plan
        self.about = {"corpus": self.corpus.kind, "synthetic": self.corpus.synthetic}
        members = by_shard(self.tracks, config.data.shards)
        self.shards = {number: self._shard(tracks) for number, tracks in members.items()}
        self.labels = snapshot_labels(plan, self.tracks)
        # The networks are given none of the test subjects' ratings.
        seen = [track for track in self.tracks if track.split != "test"]
        seen_shards = [self.shards[number] for number in by_shard(seen, config.data.shards)]
        self._seen = {"labels": snapshot_labels(plan, seen), "shards": seen_shards}

    def _shard(self, tracks: list[Track]) -> Job:
        sources = [RecordingSource(x.source, x.sound, x.timing) for x in tracks if x.source]
        args = {"sources": sources, "size": self.settings.cnn.size}
        if self.settings.cropped:
            args |= {"template": Unkeyed(self.template), "detector": None}
        else:
            args |= {"template": self.template, "detector": add_detector(self.plan)}
        return self.plan.add(stages.RECORDINGS, args)

    def network(self, stream: str) -> Job:
        args = {"stream": stream, "settings": self.settings.cnn, "about": self.about, **self._seen}
        job = self.plan.add(stages.STREAM, args)
        return job.publish_as(f"valence/{stream}-cnn", files.RECORD, files.WEIGHTS)

    def features(self, shard: Job, learned: bool) -> Job:
        if not learned:
            return self.plan.add(stages.DESCRIPTORS, {"shard": shard})
        networks = [self.network(stream) for stream in _STREAMS]
        args = {"shard": shard, "settings": self.settings.cnn, "networks": networks}
        return self.plan.add(stages.FEATURES, args)

    def fit(self, protocol: str, name: str) -> Job:
        row, search = ROWS[name], self.settings.svr
        if row.method != "compensated":
            search = search.model_copy(update={"delays": (0.0,), "smoothing": (0.0,)})
        args = {
            "name": name,
            "stores": [self.features(shard, row.is_learned) for shard in self.shards.values()],
            "kinds": row.kinds,
            "labels": self.labels,
            "protocol": protocol,
            "method": row.method,
            "settings": search,
            "synthetic": self.corpus.synthetic,
        }
        seconds = _FIT_SECONDS_PER_FRAME * sum(track.frames for track in self.tracks)
        job = self.plan.add(stages.FIT, args, seconds=seconds)
        return job.publish_as(f"valence/{protocol}", f"{name}.json", f"{name}.csv")

    def table(self) -> Job:
        fits = {
            (protocol, row.title): self.fit(protocol, name)
            for protocol in self.settings.protocols
            for name, row in ROWS.items()
            if name in self.settings.rows
        }
        args = {
            "rows": [RowFit(*row, published_name(job)) for row, job in fits.items()],
            "fits": by_published_name(list(fits.values())),
            "dimension": self.settings.dimension,
            "caveats": self.corpus.caveats,
            "problems": [problem.row() for problem in self.corpus.problems],
            "labels": self.labels,
            "shards": list(self.shards.values()),
            **self.about,
        }
        return publish_table(self.plan.add(stages.VALENCE_TABLE, args), "valence")

    def export(self) -> Job:
        crops = []
        if self.settings.cropped and not self.corpus.synthetic:
            crops = [x.source for x in self.tracks if x.source and x.split != "test"]
        args = {
            "fits": {
                "face_and_voice": self.fit("independent", "compensated"),
                "face_only": self.fit("independent", "compensated_video"),
            },
            "networks": {stream: self.network(stream) for stream in _STREAMS},
            "detector": None if self.settings.cropped else add_detector(self.plan),
            "framing": Framing.of(self.template, crops),
            "about": self.about | {"dimension": self.settings.dimension, "cnn": self.settings.cnn},
        }
        return self.plan.add(stages.EXPORT_VALENCE, args).publish_as("models/valence", MODEL, CARD)

    def headline(self) -> Job:
        args = {
            "fit": self.fit("independent", "compensated"),
            "model": ROWS["compensated"].title,
            "synthetic": self.corpus.synthetic,
        }
        return self.plan.add(stages.VALENCE_HEADLINE, args).publish_as("", HEADLINE)

    def add_all(self) -> None:
        self.plan.targets["valence"] = [self.table(), self.export()]
        if not any(job.stage == stages.HEADLINE for job in self.plan.jobs.values()):
            self.plan.targets["valence"].append(self.headline())
