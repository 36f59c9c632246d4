# What the Python package's tests and type checks need. It is apart from the build's environment,
# so that a first `scripts/run` does not download PyTorch.
name: tensorpath-python
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python =3.12
  - pytorch-cpu >=2.6
  - libblas * *openblas  # a tenth of MKL's size
  - numpy
  - distributed
  - scikit-learn  # the digits of examples/train_digits.py
  - pytest
  - mypy
