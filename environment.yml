# Everything needed to build, lint and test tensorpath. scripts/run and scripts/test install it.
name: tensorpath
channels:
  - conda-forge
  - nodefaults
dependencies:
  - cxx-compiler
  - cmake >=3.22
  - ninja
  - simdjson
  - cli11
  - fmt
  - zlib
  - zlib-ng
  - zstd
  - pcre2
  - nlohmann_json
  - gtest
  - gmock
  - python =3.12
  - clang-format =19
  - clang-tools =19
  - clang-19  # for the compiler headers that clang-tidy needs
  - ruff
  - mypy
