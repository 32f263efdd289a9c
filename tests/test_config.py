import pytest

from mood_pkg.config.load import PRESETS, load
from mood_pkg.errors import UserError
from mood_pkg.experiments.grid import make_tables, run_name, runs_of
from tests.helpers import DEFAULTS, mood

PAPER_TABLES = ["models", "delta_gt", "frames", "length", "backbone", "distillation"]


def loaded(folder, text):
    (folder / "config.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
    return load(folder)


def test_defaults_are_the_papers():
    assert (DEFAULTS.clips.n, DEFAULTS.clips.t, DEFAULTS.clips.s) == (5, 100, 3)
    training = DEFAULTS.training
    assert (training.epochs, training.batch_size, training.learning_rate) == (30, 128, 1e-4)
    assert (DEFAULTS.distillation.temperature, DEFAULTS.distillation.alpha) == (3, 0.05)


@pytest.mark.parametrize(
    "text",
    [
        "training:\n  learning_rate: 1e-3\n  augment: true\n",
        "\ufeffTraining:\r\n  Learning_Rate: '0.001'\r\n\r\n  AUGMENT: Yes\r\nclips:\r\n",
        "---\ntraining: {learning_rate: .001, augment: on}  # a comment",
        "training:\n  learning_rate: 1e-3\n  augment: true\n".encode("utf-16"),
    ],
)
def test_ways_of_saving_read_alike(tmp_path, text):
    training = loaded(tmp_path, text).training
    assert (training.learning_rate, training.augment, training.epochs) == (0.001, True, 30)


def test_names_stay_text_and_paths_start_at_the_study(tmp_path):
    config = loaded(tmp_path, "data:\n  corpus: 007\nresources:\n  account: 0123\nsweep:\n  t: 50")
    assert (config.data.corpus, config.resources.account) == (tmp_path / "007", "0123")
    assert config.sweep.t == (50,)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "training:\n  epoch: 3",
            "line 2: unknown setting training.epoch. The nearest is training.epochs",
        ),
        ("batch_size: 3", "The nearest is training.batch_size"),
        ("sweep:\n  T: [3]", "The nearest is sweep.temperature"),
        ("clips:\n  n: five", "line 2: clips.n is 'five'"),
        ("clips:\n  n: 3\n  n: 4", "line 3: is not valid YAML"),
        ("clips:\n  n: 3\n  N: 4", "clips.n is given twice"),
        ("clips:\n\tn: 3", "Indent with spaces"),
        ("clips: 5", "clips must hold settings"),
        ("training:\n  learning_rate: nan", "training.learning_rate"),
        ("training:\n  learning_rate: 0,001", "training.learning_rate is '0,001'"),
        ("sweep:\n  alpha: [0,05, 0,1]", "sweep.alpha"),
        ("sweep:\n  temperature: [2,5]\n  n: [1]", "sweep.n"),
        ("siamese:\n  encoder: emofan", "siamese.encoder must be emofan if, and only if"),
        ("sweep:\n  custom:\n    a: {training.epoch: [1]}", "The nearest is training.epochs"),
        ("sweep:\n  custom:\n    a: {training.epochs: [0]}", "sweep.custom is '0'"),
        ("sweep:\n  custom:\n    ../a: {training.epochs: [1]}", "Use a new name"),
    ],
)
def test_mistakes_are_named(tmp_path, text, message):
    with pytest.raises(UserError, match=r"config\.yaml") as error:
        loaded(tmp_path, text)
    assert message in str(error.value)


@pytest.mark.parametrize("preset", sorted(path.stem for path in PRESETS.glob("*.yaml")))
def test_every_preset_starts_a_study(tmp_path, preset):
    mood("init", tmp_path, "--preset", preset)
    assert make_tables(load(tmp_path))[0]
    assert {x.name for x in (tmp_path / "profiles").iterdir()} == {
        "local",
        "slurm",
        "slurm-submitit",
    }
    assert "exists" in mood("init", tmp_path, ok=False).stderr


def test_the_encoder_decides_the_recipe():
    timm = DEFAULTS.siamese.decided()
    emofan = load(None, {"siamese": {"weights": "emonet_8.pth"}}).siamese.decided()
    assert (timm.encoder, timm.recipe, timm.learning_rate) == ("resnet18.a1_in1k", "balanced", 2e-3)
    assert (emofan.encoder, emofan.recipe, emofan.size, emofan.learning_rate) == (
        "emofan",
        "paper",
        256,
        1e-4,
    )


def test_the_papers_tables_share_41_runs():
    config = load(
        None, {"siamese": {"images": "x"}, "sweep": {"seeds": [0], "tables": PAPER_TABLES}}
    )
    runs = runs_of(make_tables(config)[0])
    assert len(runs) == len({run_name(run, config) for run in runs}) == 41
    assert sum(run.model == "TS-Net" for run in runs) == 21


def test_a_huge_sweep_is_refused():
    sweep = {"seeds": list(range(5000)), "t": list(range(10, 5000))}
    with pytest.raises(UserError, match="over the limit of 20,000 runs"):
        make_tables(load(None, {"sweep": sweep}))
