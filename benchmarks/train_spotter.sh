#!/usr/bin/env bash
# The command that made the shipped spotter. Usage: train_spotter.sh FOLDER [OPTIONS]
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
data=${SKYFAUNA_DATA:-$root/../shared/data}
background=()
for name in OSBS_029 australia autzen_feet_epsg2994 image_2000px image_rgb_mask jpeg_black_collar; do
    background+=(--background "$data/rasters/$name.tif")
done
exec "$root/run" skyfauna train "$data"/detection/{elephant,harbor,ice}-seals/train.json \
    --validation "$data/detection/elephant-seals/val.json" \
    --validation "$data/detection/harbor-seals/val.json" \
    "${background[@]}" --kind spotter --start imagenet --gsd 0.023 --steps 4000 --output "$@"
