"""LiteRT running YAMNet's published file over a recording at 16 kHz, a patch every 0.48 s.

python benchmarks/litert_peer.py AUDIO THREADS
"""

import os
import sys
from pathlib import Path

import numpy as np
import soundfile
from ai_edge_litert.interpreter import Interpreter

from earmark.files import cache_home

PATCH_SAMPLES, HOP_SAMPLES = 15600, 7680


def main() -> None:
    path, threads = sys.argv[1:]
    weights = Path(os.environ.get("EARMARK_BACKBONES") or cache_home() / "weights") / "yamnet/yamnet.tflite"
    interpreter, samples = Interpreter(str(weights), num_threads=int(threads)), soundfile.read(path, dtype="float32")[0]
    interpreter.allocate_tensors()
    given, made = interpreter.get_input_details()[0]["index"], interpreter.get_output_details()[0]["index"]
    scores = []
    for start in range(0, len(samples) - PATCH_SAMPLES + 1, HOP_SAMPLES):
        interpreter.set_tensor(given, samples[start : start + PATCH_SAMPLES])
        interpreter.invoke()
        scores.append(interpreter.get_tensor(made))
    print(np.concatenate(scores).shape)


if __name__ == "__main__":
    main()
