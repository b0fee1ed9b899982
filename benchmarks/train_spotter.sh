#!/usr/bin/env bash
# Train the shipped spotter, in three runs. Usage: train_spotter.sh FOLDER
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
data=${SKYFAUNA_DATA:-$root/../shared/data}
background=()
for name in OSBS_029 australia autzen_feet_epsg2994 image_2000px image_rgb_mask jpeg_black_collar; do
    background+=(--background "$data/rasters/$name.tif")
done
train() {
    "$root/run" skyfauna train "$data"/detection/{elephant,harbor,ice}-seals/train.json \
        --validation "$data/detection/elephant-seals/val.json" \
        --validation "$data/detection/harbor-seals/val.json" \
        "${background[@]}" --kind spotter --gsd 0.023 --patience 10 "$@"
}
[[ -e $1-first/model.json ]] || train --start imagenet --steps 4000 --output "$1-first"
[[ -e $1-second/model.json ]] || train --start "$1-first" --steps 2000 --seed 1 --output "$1-second"
train --start "$1-second" --steps 2400 --seed 2 --output "$1"
