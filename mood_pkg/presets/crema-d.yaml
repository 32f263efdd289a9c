# CREMA-D: 7,442 acted clips of about 2 s, split by actor. It shows emotion, not mood:
# happy is read as positive, neutral as neutral, and the other four as negative.
data:
  corpus: null # the folder that holds VideoFlash
  shards: 64
clips:
  t: 32 # about a second; t must stay under 50
  s: 6
siamese:
  images: null # AffectNet, or FER2013 as folders of images
sweep:
  t: [16, 24, 32, 40]
