# Sourced by the other scripts: installs what is missing, and builds. All output goes to stderr.
# shellcheck shell=bash

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
prefix=$root/build/env

debian_packages=(g++ cmake ninja-build libsimdjson-dev libcli11-dev libfmt-dev nlohmann-json3-dev
  libpcre2-dev libsqlite3-dev libzstd-dev zlib1g-dev libgtest-dev libgmock-dev python3 python3-venv)

install_from_conda_forge() {
  cmp -s "$root/environment.yml" "$prefix/environment.yml" && return
  echo "tensorpath: installing the dependencies into $prefix"
  rm -rf "$prefix" "$root"/build/{release,sanitize}
  if [[ $1 == micromamba ]]; then
    micromamba create --yes --quiet --prefix "$prefix" --file "$root/environment.yml"
  else
    CONDA_ALWAYS_YES=true "$1" env create --quiet --prefix "$prefix" --file "$root/environment.yml"
  fi
  cp "$root/environment.yml" "$prefix/"
}

install_from_debian() {
  dpkg -s "$@" &>/dev/null && return
  if ! command -v apt-get >/dev/null || ((EUID != 0)); then
    echo "tensorpath: install micromamba, mamba or conda; or on Debian or Ubuntu, run:"
    echo "  sudo apt-get install $*"
    exit 3
  fi
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -y -qq "$@"
}

# Sets `conda` to the installer in use, or to nothing on the system's packages.
set_up() {
  mkdir -p "$root/build"
  # One at a time, so that two first runs do not build over each other.
  if command -v flock >/dev/null; then
    exec 9>"$root/build/lock"
    flock 9
  fi
  conda=
  cmake_options=()
  for installer in micromamba mamba conda; do
    if [[ -z ${TENSORPATH_SYSTEM_PACKAGES:-} ]] && command -v $installer >/dev/null; then
      conda=$installer
      install_from_conda_forge $installer
      export PATH=$prefix/bin:$PATH
      cmake_options=(-DCMAKE_PREFIX_PATH="$prefix" -DCMAKE_CXX_COMPILER="$prefix/bin/c++")
      return
    fi
  done
  install_from_debian "${debian_packages[@]}"
} >&2

# build NAME [CMAKE OPTION...] builds into build/NAME: all, or what the array `targets` lists.
build() {
  local folder=$root/build/$1
  shift
  cmake -S "$root" -B "$folder" -G Ninja "${cmake_options[@]}" "$@" >/dev/null
  cmake --build "$folder" --parallel "$(nproc)" --target "${targets[@]:-all}"
} >&2 </dev/null
