"""The catalog as text."""

import textwrap
from collections.abc import Sequence

from earmark.recipes.catalog import DEFAULT_RECIPE, SETTINGS, Catalog


def _columns(rows: Sequence[Sequence[object]]) -> str:
    widths = [max(len(str(cell)) for cell in column) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, map(str, row), widths)).rstrip() for row in rows)


def listing(catalog: Catalog) -> str:
    recipes = [catalog.recipe(name) for name in catalog.names("recipes")]
    searches = [catalog.plan(name) for name in catalog.names("searches")]
    fusions = [catalog.exactly(name).fusion for name in catalog.names("ensembles")]
    features = [catalog.feature(name) for name in catalog.names("features")]
    tables: list[Sequence[Sequence[object]]] = [
        [
            ("RECIPE", "FEATURE", "NETWORK", "EPOCHS", "BATCH", "WINDOWS PER CLIP"),
            *((r.name, r.feature.name, r.network, r.epochs, r.batch_size, r.windows_per_clip) for r in recipes),
        ],
        [("ENSEMBLE", "FUSION", "MEMBERS"), *((f.name, f.method, " ".join(f.members)) for f in fusions)],
        [("SEARCH", "CANDIDATES"), *((plan.name, " ".join(plan.by_name)) for plan in searches)],
        [("FEATURE", "RATE", "HOP", "BINS"), *((f.name, f.rate, f.hop, f.bins) for f in features)],
    ]
    footer = textwrap.fill(f"The default is {DEFAULT_RECIPE}. --set takes: {', '.join(SETTINGS)}.", 100)
    return "\n\n".join([*map(_columns, tables), footer])
