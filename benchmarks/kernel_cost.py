"""What each of the papers' ensembles costs per test clip, with four folds, as `earmark kernel` measures it.

python benchmarks/kernel_cost.py
"""

from earmark.data.competitions import FREESOUND_2018, FREESOUND_2019, built_in
from earmark.kaggle.bundle import TIMED_CORES
from earmark.kaggle.cost import seconds_per_file
from earmark.networks import build_network
from earmark.recipes.catalog import PAPER_ENSEMBLES, Catalog
from earmark.tagging.model_file import Header
from earmark.tagging.tagger import Tagger


def main() -> None:
    print("| Model, four folds | Seconds a clip | Test clips | Hours |\n|---|--:|--:|--:|")
    for name in ("mel-avg", "mel_n-max", *PAPER_ENSEMBLES):
        plan = Catalog().plan(name)
        tags, slug = (41, FREESOUND_2018) if name.startswith("agafonov") else (80, FREESOUND_2019)
        header = Header(tags=tuple(map(str, range(tags))), plan=plan, folds=(1, 2, 3, 4))
        weights = {(r.name, fold): build_network(r, tags).state_dict() for r in plan.recipes for fold in header.folds}
        competition = built_in()[slug]
        each, clips = seconds_per_file(Tagger(header, weights), competition, TIMED_CORES), competition.test_files
        print(f"| `{name}` | {each:.2f} | {clips:,} | {each * clips / 3600:.1f} |", flush=True)


if __name__ == "__main__":
    main()
