# shellcheck shell=bash disable=SC2016,SC2154 # `run` sets the variables, and inner shells expand some.
# Starts to build the conda recipe, which goes on beside the other parts. recipe-end.sh has the verdict.

printf '%s\n' "openmpi_url: [\"$mirror/whole/${tarball##*/}\"]" \
    "openmpi_sha256: [\"$(sha256sum <"$tarball" | cut -d ' ' -f 1)\"]" >mirror.yaml
mkdir -p "$scratch/homes/rattler"
# It inherits the environment for the sake of proxies, certificates and cargo's settings.
HOME=$scratch/homes/rattler PATH=$rattler/bin:$first_path setsid env -u CARGO_BUILD_BUILD_DIR \
    rattler-build build --recipe "$scratch/origin/packaging/conda" --variant-config mirror.yaml \
    --channel conda-forge --env-isolation none --output-dir "$scratch/channel" >recipe.log 2>&1 &
recipe=$!
started+=("-$recipe")
