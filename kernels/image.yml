# Kaggle's image, as near as conda-forge has it, for rehearsing the kernels. earmark itself is not in it.
name: kaggle-image
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - pytorch=2.10.*=cpu*
  - fastai=2.8.7
  - fastcore=1.12
  - timm
  - librosa=0.11
  - numpy=2.0.2
  - pandas=2.2.2
  - scipy=1.16
  - pysoundfile=0.13.1
  - soxr-python=1.0
  - pydantic=2
  - safetensors
  - matplotlib-base
  - papermill
  - ipykernel
  - nbconvert=6.4.5
