#!/usr/bin/env bash
# Builds and installs the conda package. rattler-build runs it in the folder of the recipe's sources.
set -euo pipefail

export LIBCLANG_PATH=$BUILD_PREFIX/lib BINDGEN_EXTRA_CLANG_ARGS=--sysroot=$CONDA_BUILD_SYSROOT
export RUSTFLAGS=-Clinker=$CC

# shellcheck disable=SC2016 # `rsamsh --version` shows a literal $CONDA_PREFIX, since conda relocates the package.
cmake -S rsamsh -B build "-DOPENMPI_PREFIX=$PREFIX" "-DOPENMPI_TARBALL=$PWD/openmpi-source" \
    '-DRSAMSH_SHOWN_PREFIX=$CONDA_PREFIX'
cmake --build build
cmake --install build --strip
