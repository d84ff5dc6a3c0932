# brinkbot with PyBullet, which conda-forge's compiler builds in some minutes. In a clone:
#     conda env create --file environment.yml && conda activate brinkbot
name: brinkbot
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.14
  - cxx-compiler
  - pip
  - pip:
      - --editable .[pybullet]
