"""What each ingredient of `default` is worth, on the classes that no reported score comes from. It can stop and go on.

python benchmarks/ingredients.py DATA_FOLDER
"""

import argparse
from pathlib import Path

from common import linked_folder, print_table, tuning_rows, validate_all

WITHOUT = {
    "nothing": {},
    "pretrained weights (`compact` in their place)": {"network": "compact"},
    "Muon (AdamW in its place)": {"optimiser": "adam", "learning_rate": 2e-3},
    "the one-cycle rate (constant in its place)": {"schedule": "constant", "learning_rate": 2e-3},
    "loud crops": {"loud_crops": False},
    "hiss and colour": {"hiss": 0, "colour": 0},
    "stretch, shift and masks": {"stretch": 0, "shift": 0, "mask": 0},
    "nothing, with another seed": {"seed": 1},
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds esc50-16k and esc10")
    parser.add_argument("-o", "--output", type=Path, default=Path("runs/ingredients"))
    options = parser.parse_args()
    rows = tuning_rows(options.data)
    rows = rows.assign(fold=rows.fold.clip(upper=2))  # 320 clips train and 640 validate, which keeps the noise down
    data = linked_folder(options.output / "data", rows, options.data / "esc50-16k/audio")
    jobs = [
        (options.output / f"{place}.json", data, "default", 2, settings)
        for place, settings in enumerate(WITHOUT.values())
    ]
    results = zip(WITHOUT, validate_all(jobs), strict=True)
    print_table(
        ["Without", "Accuracy", "lwlrap"], [(n, f"{r['accuracy']:.1%}", f"{r['lwlrap']:.3f}") for n, r in results]
    )


if __name__ == "__main__":
    main()
