"""OpenSoundscape predicting on a file with `default`'s network, window, overlap and spectrogram size.

python benchmarks/opensoundscape_peer.py AUDIO WORKERS
"""

import sys

from opensoundscape import CNN

from earmark.networks import build_network
from earmark.recipes.catalog import Catalog
from timed_scan import print_seconds


def main() -> None:
    recipe, (path, workers) = Catalog().recipe("default"), sys.argv[1:]
    network = build_network(recipe, 10)
    network.register_forward_hook(lambda _, windows, logits: logits[:, 0].amax(dim=2))  # it takes a score a window
    model = CNN(
        network,
        list("abcdefghij"),
        recipe.window_seconds,
        recipe.feature.rate,
        channels=1,
        height=recipe.feature.bins,
        width=recipe.windows.frames,
    )
    model.preprocessor.pipeline.to_spec.set(window_samples=recipe.feature.fft, overlap_samples=recipe.feature.hop)

    def predict() -> None:
        scores = model.predict(
            [path],
            batch_size=16,
            num_workers=int(workers),
            overlap_fraction=1 - recipe.windows.hop / recipe.windows.frames,
            progress_bar=False,
        )
        assert len(scores) and scores.notna().all(axis=None)

    print_seconds(predict)


if __name__ == "__main__":
    main()
