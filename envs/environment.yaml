# Optional. From the checkout:
#   conda env create -f envs/environment.yaml && conda activate mood
#   pip install --constraint envs/constraints.txt .
# Conda gives the interpreter and the tools; pip's pinned wheels give everything that decides a number.
name: mood
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.11
  - pip
  - git
  - make
