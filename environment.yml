# conda env create -f environment.yml && conda activate earmark
name: earmark
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - pytorch>=2.6
  - fastai>=2.8.7
  - fastcore<2 # conda-forge's fastai 2.8.7 breaks on fastcore 2
  - librosa>=0.11
  - numpy>=2
  - scipy
  - pandas>=2.2
  - matplotlib-base
  - scikit-learn
  - pysoundfile>=0.13
  - soxr-python
  - av
  - safetensors
  - pydantic>=2.7
  - typer
  - tqdm
  - joblib>=1.4
  - threadpoolctl
  - filelock
  - platformdirs
  - jupyterlab
  - ipykernel
  - papermill>=2.6
  - nbconvert
  - pytest
  - hypothesis
  - sox
  - pip
