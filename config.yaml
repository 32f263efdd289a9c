# Every setting, with its default. A study's own config.yaml lists only what it changes.
# Relative paths start at the study's folder. The values are the papers' unless a comment says so.

data:
  # An unpacked Aff-Wild2 or CREMA-D folder, or a manifest (CSV or .xlsx) of your own videos.
  # null leaves the mood study out.
  corpus: null
  # Optional CSV with `track` and `subject`, `fps` or both, for corpora that do not state them.
  tracks: null
  # The manifest's column to learn: words are classes, and numbers a score. For CREMA-D, emotion.
  label: mood
  # Its classes in order, such as [low, high]. Numbers that are listed here count as classes.
  classes: []
  # Turns a number into classes; each cut is the lowest value of the next. `classes` may name them.
  cuts: []
  # The ends of the ratings' scale, such as [0, 100], where their files state none. null is [-1, 1].
  scale: null
  # The rate of ratings whose files have no times. null is one a frame.
  ratings_per_second: null
  # The manifest's column that names the person. video states that each video shows another.
  subject: subject
  # A column of dates or numbers. Each person's last recordings then test a model that has learnt
  # from their earlier ones. That is subject-dependent, and says nothing of new people.
  split_by_time: null
  # Resample all tracks to this rate, so that t is the same time in each. null keeps every frame.
  fps: null
  # Side of the frames that the mood networks see. Store and time grow with its square.
  size: 64
  # Where the eyes, the nose and the mouth's corners land in a 112 px crop (ArcFace's template).
  # Ready-made crops are used as they are.
  template: [[38.2946, 51.6963], [73.5318, 51.5014], [56.0252, 71.7366], [41.5493, 92.3655], [70.7299, 92.2041]]
  # At most this many ingest jobs. Choose it once: changing it rebuilds the store and all after it.
  shards: 32
  # Share of subjects that test, when the corpus has no split of its own; by time, of recordings.
  test_share: 0.2
  # Cross-validate over this many groups of subjects instead, if one test split would be too
  # small. Every run is trained once a fold, and the corpus's own split is not used.
  folds: null
  # Share of the training subjects that choose each run's epoch.
  validation_share: 0.2
  # Decides who is in which split; the draw is kept in splits/. Fix it before you look at any score.
  split_seed: 0

# The base clip: n frames out of a window of t, a new window every s frames.
clips:
  n: 5
  t: 100
  # Training time falls in proportion as s grows; neighbouring clips overlap almost wholly.
  s: 3
  # true makes each recording one clip, of n frames spread over it, and all of its sound. Then none
  # is too short, and long ones do not outweigh the rest. t and s are used only by Table IV.
  whole: false

network:
  # The paper's resnet18, resnet34 or resnet50, which start untrained and need a large corpus.
  # Or a pretrained timm model, by name or folder, such as vit_small_patch14_dinov2.lvd142m. While
  # it is frozen, dropout and `training` do not apply, but for class_weights and precision.
  # With a GPU, also resnet18_inflated (or 34, or 50), which starts from ImageNet's weights, and
  # torchvision's r3d_18, mc3_18, r2plus1d_18, swin3d_t, swin3d_s and swin3d_b, from Kinetics-400's.
  backbone: resnet18
  # How many of a timm model's last blocks learn. 0 keeps it frozen, which needs no GPU.
  tuned_blocks: 0
  # For a machine with no network: an inflated ResNet's timm folder, or a video network's .pth file.
  weights: null
  # Side of a pretrained backbone's input; time grows with its square. null is the model's own.
  size: null
  # A speech encoder by name or folder, such as openai/whisper-tiny. It stays frozen.
  voice: null
  # Subtract each person's own mean from frozen features. It uses a test person's other recordings,
  # flatters a corpus in which everybody shows every class, and gives no model for `mood predict`.
  centre: false
  # Channels of an untrained ResNet's first stage; the others scale with it. Lower it for few clips.
  width: 64
  dropout: 0.5

training:
  epochs: 30
  batch_size: 128
  learning_rate: 1.0e-4
  # That of pretrained layers, where they learn. null is a tenth of learning_rate.
  pretrained_rate: null
  # The rates fall tenfold after each this many epochs.
  decay_every: 10
  # Weight each class's loss by its inverse frequency. Without it a model may learn only "neutral".
  class_weights: true
  # Random flip, shift and brightness. Students cost more with it: their teacher runs every step.
  augment: false
  # auto is bf16 where the hardware has it, else fp32.
  precision: auto

# The base student.
distillation:
  temperature: 3
  # Weight of the labels; the teacher gets the rest.
  alpha: 0.05
  # hinton: KL summed over classes, times T². authors: its mean over classes, 27 times weaker at T=3.
  scale: hinton

# The network that gives Δ. With neither `images` nor `trained`, runs that need it are left out.
siamese:
  # An unpacked AffectNet, or folders <split>/<emotion>/* of face images.
  images: null
  # Or the results/siamese folder of an earlier study.
  trained: null
  # backbone: the frozen features of network.backbone, so that one pass serves the runs and Δ.
  # Or emofan (needs `weights`), a timm model to fine-tune, or small (untrained; for trials).
  # auto is emofan if `weights` is given, backbone if that is a timm model, else resnet18.a1_in1k.
  encoder: auto
  # Your copy of emonet_8.pth.
  weights: null
  # Side of the encoder's input. null is 256 for emofan, network.size for backbone, else 112.
  size: null
  # paper: drawn pairs and a stepped rate, which needs an encoder that knows expressions.
  # balanced: pairs formed inside the batch, a one-cycle rate and an expression loss.
  # auto is paper for emofan, else balanced.
  recipe: auto
  epochs: 40
  # Images a step; the paper's 64 pairs are 128.
  batch_size: 128
  # null is 1e-4 for the paper's recipe, and a peak of 2e-3 for balanced.
  learning_rate: null
  dropout: 0.3
  # Dissimilar pairs are pushed below this cosine similarity.
  margin: 0.25
  # λ, the weight of the pairs' cross-entropy; the contrastive loss gets the rest.
  cross_entropy_weight: 0.5
  # Pairs on which its accuracy is measured.
  test_pairs: 20000
  # Of its training. Δ is computed in fp32; a backbone's features, in training.precision.
  precision: auto
  seed: 0

# Each table varies one thing around the base. Runs that tables share are trained once.
sweep:
  # Keep only `models` for a first look, or for recordings too short for the other settings.
  # `inputs` compares face, voice and both, and needs network.voice.
  tables: [models, delta_gt, frames, length, backbone, distillation, controls, inputs]
  n: [3, 5, 7, 9]
  t: [50, 100, 150, 200]
  backbone: [resnet18, resnet34, resnet50]
  temperature: [3, 5, 7]
  alpha: [0.05, 0.1, 0.15, 0.2]
  # Every run is repeated for each seed. One seed cannot show how much of a gain is luck.
  seeds: [0, 1, 2]
  # Your own tables, each over one or two settings of clips, network, training or distillation:
  #   custom:
  #     rates: {training.learning_rate: [1.0e-4, 1.0e-3], network.dropout: [0.3, 0.5]}
  custom: null

# The second paper: a rating for every frame, from face and voice. It runs if `corpus` is given.
# The paper gives the networks' sizes; the training and search settings are ours.
valence:
  # An unpacked RECOLA (original or AVEC), or a manifest of recordings with timed ratings.
  corpus: null
  # valence or arousal.
  dimension: valence
  # AVEC's gold standard is the raters' mean plus a constant. false uses the plain mean instead.
  gold_standard: true
  # true if the videos show nothing but an aligned face, so that none is searched for.
  cropped: false
  # independent fits nothing on test subjects. paper calibrates on a quarter of each test recording.
  protocols: [independent, paper]
  rows: [mfcc, lbp_top, gabor, mfcc_lbp_top, cnn, sound, video, unselected, mean, compensated]
  # Share of the training subjects that the CNNs never see, and on which everything else is chosen.
  validation_share: 0.3
  cnn:
    # Side of the grey face.
    size: 128
    # Filters of the video network's first layer; all other widths scale with it.
    width: 128
    epochs: 15
    batch_size: 64
    learning_rate: 3.0e-3
    momentum: 0.9
    decay_every: 10
    dropout: 0.5
    precision: auto
    seed: 0
  svr:
    # The numbers of top-ranked features to choose from.
    features: [8, 16, 32, 64, 128, 256, 512]
    kernels: [linear, poly, rbf]
    # For standardised features and ratings; gamma is divided by the number of features.
    cost: [0.1, 1, 10]
    gamma: [0.25, 1]
    epsilon: 0.1
    # Frames are thinned evenly to this many, to search and to fit. Time and memory grow with the square.
    search_rows: 2000
    fit_rows: 8000
    # The raters' delay and the smoothing's time constant to choose from, in seconds.
    delays: [0, 0.4, 0.8, 1.2, 1.6, 2, 2.8, 3.6, 4.4]
    smoothing: [0, 0.1, 0.25, 0.5, 1, 2]

report:
  # Show a few crops in report.html. Most corpora's licences forbid passing that on.
  faces: false

# Where and how jobs run. Changing these reruns nothing.
resources:
  # auto uses a GPU if this machine has one, and asks for one on a cluster. cpu never does.
  device: auto
  # Runs that share one local GPU. Raise it if one run leaves the card idle.
  runs_per_gpu: 1
  # The most training time that a killed job can lose.
  checkpoint_seconds: 600
  # Copy the shards here before training, such as $TMPDIR, if the shared disk is slow.
  stage_dir: null
  # Your SLURM account. null leaves it to the cluster.
  account: null
  # Jobs that run a network. A partition of null is the cluster's default.
  gpu_jobs:
    partition: null
    # Passed to --gres; gpu:a100:1 names a model.
    gres: "gpu:1"
    threads: 4
    memory_mb: 16000
    # A training that needs longer resumes in a new job.
    minutes: 720
  # Jobs that decode, align and index.
  cpu_jobs:
    partition: null
    threads: 2
    memory_mb: 4000
    minutes: 240
