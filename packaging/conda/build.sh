#!/usr/bin/env bash
# rattler-build runs this in the folder of the recipe's sources.
set -euo pipefail

export LIBCLANG_PATH=$BUILD_PREFIX/lib BINDGEN_EXTRA_CLANG_ARGS=--sysroot=$CONDA_BUILD_SYSROOT
export RUSTFLAGS=-Clinker=$CC

# shellcheck disable=SC2016 # The command shows this name, since the package moves.
cmake -S rsamsh -B build "-DOPENMPI_PREFIX=$PREFIX" "-DOPENMPI_TARBALL=$PWD/openmpi-source" \
    '-DRSAMSH_SHOWN_PREFIX=$CONDA_PREFIX'
cmake --build build
cmake --install build --strip
