#!/usr/bin/env bash
# Make the general model. Usage: make.sh FOLDER
# FOLDER/general is the model, and FOLDER/left-out one that saw no seals, elephants or penguins.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
mkdir -p "$1" && cd "$1"
python() { OMP_NUM_THREADS=1 "$here/../run" python "$here/$1" . "${@:2}"; }
stage() {
    [[ -e $1.done ]] || python train.py "$1.safetensors" "${@:2}"
    touch "$1.done"
}
without=(--without elephant-seals harbor-seals ice-seals elephants penguins)

python gather.py
stage first --steps 5000 --rates 2e-3 1e-3 "${without[@]}"
python verifier.py left-out first.safetensors "${without[@]}"
stage second --start first.safetensors --steps 22000 --rates 1.5e-3 6e-4 --seed 1
stage third --start second.safetensors --steps 13000 --rates 7e-4 1e-5 --seed 2
python verifier.py general second.safetensors third.safetensors
python screen.py general
