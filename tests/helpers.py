import contextlib
import json
import os
import re
import signal
import site
import subprocess
import sys
import time
from collections import Counter
from fractions import Fraction
from pathlib import Path

import av
import numpy as np

from mood_pkg.config.load import load
from mood_pkg.corpora.read import read_corpus
from mood_pkg.corpora.synthetic.write import save
from mood_pkg.engine.batches import pending_jobs
from mood_pkg.engine.driver import Driver
from mood_pkg.engine.job import make
from mood_pkg.engine.receipts import Inventory
from mood_pkg.errors import Severity, UserError
from mood_pkg.experiments.study import make_plan
from mood_pkg.experiments.survey import survey
from mood_pkg.media.video import read_video

ROOT = Path(__file__).parents[1]
BIN = Path(sys.executable).parent
DEFAULTS = load()
SMALL = {
    "data": {"size": 16, "shards": 2},
    "clips": {"n": 3, "t": 20, "s": 4},
    "network": {"width": 2},
    "training": {"epochs": 2, "batch_size": 16, "learning_rate": 0.002},
    "siamese": {"encoder": "small", "size": 16, "epochs": 2, "batch_size": 16, "test_pairs": 100},
    "sweep": {"tables": ["models"], "seeds": [0]},
    "resources": {
        "device": "cpu",
        "gpu_jobs": {"threads": 1, "memory_mb": 2000},
        "cpu_jobs": {"threads": 1, "memory_mb": 1000},
    },
}


def run(*command, ok=True, env=None, **options):
    done = subprocess.run(
        list(map(str, command)), capture_output=True, text=True, timeout=1800,
        env=os.environ | (env or {}), **options,
    )  # fmt: skip
    done.text = done.stdout + done.stderr
    assert (done.returncode == 0) == ok, done.text[-6000:]
    assert "Traceback" not in done.text, done.text[-6000:]
    return done


def mood(*arguments, **options):
    return run(BIN / "mood", *arguments, **options)


def merged(base, changes):
    both = {k for k in changes if isinstance(changes[k], dict) and isinstance(base.get(k), dict)}
    return base | changes | {key: merged(base[key], changes[key]) for key in both}


def wait_for(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "waited too long"
        time.sleep(0.05)
    return found


def contents(folder):
    """The bytes of every file below a folder."""
    paths = filter(Path.is_file, folder.rglob("*"))
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new, 1))


def signalled(task, step):
    """The task, but it gets a SIGTERM in the middle of this step."""
    rate = task.rate

    def rate_with_signal(now):
        if now == step:
            os.kill(os.getpid(), signal.SIGTERM)
        return rate(now)

    task.rate = rate_with_signal
    return task


def run_plan(plan, forced=()):
    """What Snakemake does with a plan, in this process. Gives the jobs that ran."""
    driver = Driver(plan, ["all"], forced, slots=lambda job: 1)
    driver.start(batch[0].key for batch in driver.batches)
    errors = []
    for job in driver.pending:
        try:
            make(job.address, "cpu")
        except UserError as error:  # it keeps going, as the profiles have it
            errors.append(error)
    driver.finish()
    if errors:
        raise errors[0]
    return driver.pending


class Study:
    def __init__(self, folder, env=None):
        self.folder, self.results, self.env = folder, folder / "results", env or {}

    @classmethod
    def small(cls, folder, corpora=None, env=None, **changes):
        study = cls(folder, env)
        study.write(SMALL)
        if corpora:
            study.set(
                data={"corpus": corpora / "Aff-Wild2"}, siamese={"images": corpora / "AffectNet"}
            )
        return study.set(**changes)

    def write(self, settings):
        self.folder.mkdir(parents=True, exist_ok=True)
        (self.folder / "config.yaml").write_text(json.dumps(settings, default=str, indent=1))

    def set(self, **changes):
        self.write(merged(json.loads((self.folder / "config.yaml").read_text()), changes))
        return self

    def copy(self, folder):
        run("cp", "-a", self.folder, folder)
        return Study(folder, self.env)

    def run(self, *options, **more):
        return mood("run", *options, cwd=self.folder, env=self.env, **more)

    def pending(self):
        """The jobs that a dry run from the checkout lists, by rule."""
        text = run(BIN / "snakemake", "-d", self.folder, "-n", cwd=ROOT, env=self.env).text
        listing = text.split("Job stats:")[-1].split("total")[0] if "Job stats:" in text else ""
        jobs = {rule: int(count) for rule, count in re.findall(r"^(\w+) +(\d+)$", listing, re.M)}
        assert jobs or "Nothing to be done" in text, text
        return jobs

    def plan(self):
        with contextlib.chdir(self.folder):
            return make_plan()

    def to_do(self):
        """The heavy jobs that a run would do, by rule. Those of a batch count one by one."""
        light = ("table", "summary", "agreement", "headline", "export", "html_report")
        with contextlib.chdir(self.folder):
            plan = make_plan()
            jobs = pending_jobs(plan.target("all"), Inventory(plan))
        return Counter(job.stage.name for job in jobs if job.stage.name not in light)

    def run_here(self):
        """The whole study in this process, which spares the start-ups and sees monkeypatches."""
        with contextlib.chdir(self.folder):
            run_plan(make_plan())
        return self

    def trainings(self):
        """For each finished training, an id that is new whenever it is trained again."""
        receipts = sorted(self.folder.glob("work/runs/*/.receipt.json"))
        return {path.parent.name: json.loads(path.read_text())["id"] for path in receipts}

    def status(self):
        return mood("status", self.folder).stdout

    def records(self):
        paths = sorted(self.results.glob("runs/**/metrics.json"))
        return {path.parent: json.loads(path.read_text()) for path in paths}

    def outcome(self):
        """The bytes of all that a user would publish."""
        paths = [*self.results.glob("runs/**/predictions.csv"), *self.results.glob("tables/*.csv")]
        assert paths
        return {str(path.relative_to(self.results)): path.read_bytes() for path in paths}


def write_crops(folder, numbers, pattern="{:05d}.jpg"):
    """Flat pictures whose brightness tells their number."""
    for number in numbers:
        save(folder / pattern.format(number), np.full((24, 24, 3), 4 * number % 256, np.uint8))


def surveyed(path, **data):
    settings = load(None, {"data": data}).data
    return survey(read_corpus(path, settings.reading), settings)


def reported(corpus, severity=Severity.WRONG):
    return [str(problem) for problem in corpus.problems if problem.severity is severity]


def pictures(path):
    return [frame.rgb for frame in read_video(path)]


def write_video(
    path, frames, *, rate=25, times=None, codec="libx264", pixels="yuv420p", rotation=0,
    mirrored=False, aspect=None, sound=None, sound_rate=48000, options=None,
):  # fmt: skip
    """`sound` is channels × samples, from time 0. `times` are the frames' seconds."""
    with av.open(f"file:{path}", "w", options=options) as container:
        quick = {"preset": "ultrafast", "crf": "14"} if codec == "libx264" else {}
        video = container.add_stream(codec, rate=rate, options=quick)
        video.height, video.width = frames[0].shape[:2]
        video.pix_fmt, video.codec_context.time_base = pixels, Fraction(1, 1000)
        if rotation or mirrored:
            video.set_display_rotation(rotation, hflip=mirrored)
        if aspect:
            video.codec_context.sample_aspect_ratio = aspect
        if sound is not None:
            layout = {1: "mono", 2: "stereo", 6: "5.1"}[len(sound)]
            audio = container.add_stream("pcm_s16le", rate=sound_rate, layout=layout)
            for start in range(0, sound.shape[1], 1024):
                samples = (
                    sound[:, start : start + 1024].T.reshape(1, -1).astype(np.int16, order="C")
                )
                part = av.AudioFrame.from_ndarray(samples, "s16", layout)
                part.rate, part.pts, part.time_base = sound_rate, start, Fraction(1, sound_rate)
                container.mux(audio.encode(part))
        for number, picture in enumerate(frames):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(picture), "rgb24")
            frame.pts = round(1000 * (number / rate if times is None else times[number]))
            frame.time_base = Fraction(1, 1000)
            container.mux(video.encode(frame))
        container.mux(video.encode())
    return path


def install(folder, source):
    """`mood` in a new environment, which borrows the dependencies but cannot see the checkout."""
    run(sys.executable, "-m", "venv", folder)
    packages = next(folder.glob("lib/*/site-packages"))
    (packages / "borrowed.pth").write_text(site.getsitepackages()[0])
    package = f"git+file://{ROOT}"
    if source == "wheel":
        run(folder / "bin/pip", "wheel", "--no-deps", "--wheel-dir", folder, ROOT)
        package = next(folder.glob("*.whl"))
    run(folder / "bin/pip", "install", "--no-deps", "--ignore-installed", package)
    return folder / "bin/mood"
