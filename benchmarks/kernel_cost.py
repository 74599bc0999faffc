"""What each of the papers' ensembles costs per test clip, with four folds, as `earmark kernel` measures it.

python benchmarks/kernel_cost.py
"""

from earmark.kaggle.bundle import COMPETITION_2018, COMPETITION_2019, TEST_CLIPS
from earmark.kaggle.cost import seconds_per_clip
from earmark.networks import build_network
from earmark.recipes.catalog import PAPER_ENSEMBLES, Catalog
from earmark.tagging.model_file import Header


def main() -> None:
    print("| Model, four folds | Seconds a clip | Test clips | Hours |\n|---|--:|--:|--:|")
    for name in ("mel-avg", "mel_n-max", *PAPER_ENSEMBLES):
        plan = Catalog().plan(name)
        tags, competition = (41, COMPETITION_2018) if name.startswith("agafonov") else (80, COMPETITION_2019)
        header = Header(tags=tuple(map(str, range(tags))), plan=plan, folds=(1, 2, 3, 4))
        weights = {(r.name, fold): build_network(r, tags).state_dict() for r in plan.recipes for fold in header.folds}
        each, clips = seconds_per_clip(header, weights), TEST_CLIPS[competition]
        print(f"| `{name}` | {each:.2f} | {clips:,} | {each * clips / 3600:.1f} |", flush=True)


if __name__ == "__main__":
    main()
