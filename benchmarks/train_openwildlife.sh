#!/usr/bin/env bash
# Train the reduced OpenWildlife on two seal sets at once. Usage: train_openwildlife.sh FOLDER
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
data=${SKYFAUNA_DATA:-$root/../shared/data}/detection
"$root/run" skyfauna train "$data"/{ice,elephant}-seals/train.json \
    --validation "$data/elephant-seals/val.json" --kind openwildlife --start small --output "$1"
