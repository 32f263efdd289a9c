# As close to the mood paper's own runs as is known. docs/method.md lists what still differs.
data:
  corpus: null # Aff-Wild2, in the edition of ABAW 3
clips:
  s: 10 # the paper says 3, but its 191,552 clips are about what 10 gives
distillation:
  scale: authors
siamese:
  images: null # AffectNet
  encoder: emofan
  weights: emonet_8.pth
  recipe: paper
sweep:
  seeds: [0]
