#!/usr/bin/env bash
# The wheel and a git install each count a survey, in a new environment and an empty folder.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
"$root/run" package
for source in "$root"/dist/skyfauna-*.whl "git+file://$root"; do
    rm -rf "${scratch:?}"/*
    python3 -m venv "$scratch/env"
    "$scratch/env/bin/pip" install --quiet "$source"
    mkdir "$scratch/empty" && cd "$scratch/empty"
    export PATH=$scratch/env/bin:$PATH SKYFAUNA_CACHE=$scratch/cache
    echo "From $source:"
    skyfauna simulate -o simulated
    skyfauna survey simulated/photos --find cattle -o by-name
    skyfauna survey simulated/photos --model spotter -o by-spotter
    cd "$root"
done
