# conda env create -f environment.yml && conda activate earmark
name: earmark
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.14
  - sox
  - pip
  - pip: # conda-forge's builds for this Python are older than pyproject.toml asks for
      - -e .[lab,dev]
