# shellcheck shell=bash disable=SC2016,SC2034,SC2154 # `run` sets variables, inner shells expand some, recipe-end.sh reads one.
# Starts to build the conda recipe in the background, beside the other parts. recipe-end.sh checks the result.

recipes_version=$(sed -n 's/^openmpi: \[\(.*\)\]$/\1/p' "$scratch/origin/packaging/conda/variants.yaml")
# The mirror has only the tested release's tarball, so the headers come from that, as for a vendor's version.
printf '%s\n' "openmpi_url: [\"$mirror/whole/${tarball##*/}\"]" \
    "openmpi_sha256: [\"$(sha256sum <"$tarball" | cut -d ' ' -f 1)\"]" >mirror.yaml
mkdir -p "$scratch/homes/rattler"
# The build inherits this environment (--env-isolation none) for its proxies, certificates and cargo settings.
HOME=$scratch/homes/rattler PATH=$rattler/bin:$first_path setsid env -u CARGO_BUILD_BUILD_DIR \
    rattler-build build --recipe "$scratch/origin/packaging/conda" --variant-config mirror.yaml \
    --channel conda-forge --env-isolation none --output-dir "$scratch/channel" >recipe.log 2>&1 &
recipe=$!
started+=("-$recipe")
