"""The catalog: TOML tables, resolved by name into validated settings."""

import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from earmark.errors import EarmarkError, choose, unknown
from earmark.migrations import RECIPES_BY_VERSION, UNPARTNERED_VERSIONS
from earmark.recipes.settings import Feature, Fusion, Plan, Recipe, Schedule, Windows

Model = TypeVar("Model", bound=BaseModel)

BUILT_IN = Path(__file__).with_name("catalog.toml")
DEFAULT_RECIPE = "default"
PARTNER, PARTNERED = "yamnet-probe", ("default", "best")
PARTNER_WEIGHTS = (0.3, 0.7)  # where the search starts
PAPER_ENSEMBLES = ("paischer-1", "paischer-2", "paischer-3", "agafonov-1", "agafonov-2")
# The recipe settings that name an entry of another table.
REFERENCES: dict[str, tuple[str, type[BaseModel]]] = {
    "feature": ("features", Feature),
    "windows": ("windows", Windows),
    "schedule": ("schedules", Schedule),
}
IN_DECIBELS = ("log_of_mel", "yamnet")
FUSION_SETTINGS = ("fusion", "weights")
SETTINGS = (*(key for key in Recipe.model_fields if key != "name"), *FUSION_SETTINGS)


def parse_settings(pairs: Iterable[str]) -> dict[str, str]:
    """`["epochs=30"]` to `{"epochs": "30"}`. Values get their types when a recipe is resolved."""
    settings = {}
    for pair in pairs:
        key, equals, value = pair.partition("=")
        if not equals:
            raise EarmarkError(f"a setting is written KEY=VALUE, such as epochs=30, not {pair!r}")
        settings[key.strip()] = value.strip()
    return settings


def validated(model: type[Model], values: Mapping[str, Any]) -> Model:
    """Build settings, turning the first complaint into one line."""
    try:
        return model.model_validate(values)
    except ValidationError as error:
        first = error.errors()[0]
        if first["type"] == "extra_forbidden":
            raise unknown(f"{model.__name__.lower()} setting", str(first["loc"][0]), model.model_fields) from None
        where = f"{first['loc'][0]}: " if first["loc"] else ""
        given = f", not {first['input']!r}" if first["loc"] and first["type"] != "missing" else ""
        reason = first["msg"].removeprefix("Value error, ")
        raise EarmarkError(f"{values.get('name', 'run')}: {where}{reason}{given}") from None


def make_fusion(name: str, parts: Iterable[str | Fusion], method: str, weights: Any) -> Fusion:
    """`weights` is a list, numbers separated by commas, or nothing for equal weights."""
    listed = weights.strip("[]()").split(",") if isinstance(weights, str) and weights else weights
    return validated(Fusion, {"name": name, "parts": tuple(parts), "method": method, "weights": listed or None})


class Catalog:
    """The built-in entries, plus those of a user's TOML file. `version` gives the recipes of that release."""

    def __init__(self, extra: Path | str | None = None, version: str = "") -> None:
        self.tables: dict[str, dict[str, Any]] = tomllib.loads(BUILT_IN.read_text("utf-8"))
        self.partnered = () if version in UNPARTNERED_VERSIONS else PARTNERED
        for name, earlier in RECIPES_BY_VERSION.get(version, {}).items():
            self.tables["recipes"][name] |= earlier
        if extra:
            self._add(Path(extra))

    def _add(self, path: Path) -> None:
        try:
            tables = tomllib.loads(path.read_text("utf-8-sig"))
        except ValueError as error:
            raise EarmarkError(f"{path} is not TOML in UTF-8: {error}") from None
        for kind, entries in tables.items():
            table = choose("catalog table", kind, self.tables)
            if not isinstance(entries, dict) or not all(isinstance(entry, dict) for entry in entries.values()):
                raise EarmarkError(f"{path}: write each entry under its own heading, as [{kind}.my-name]")
            for name, entry in entries.items():
                if name in table or (kind in ("recipes", "ensembles") and name in self.trainable):
                    raise EarmarkError(f'{path}: {name!r} is taken; choose a new name and set base = "{name}"')
                table[name] = entry

    def names(self, kind: str) -> list[str]:
        return [name for name in self.tables[kind] if not name.startswith("_")]

    @property
    def trainable(self) -> list[str]:
        return self.names("recipes") + self.names("ensembles")

    def _entry(self, kind: str, name: Any, heirs: tuple[str, ...] = ()) -> dict[str, Any]:
        if name in heirs:
            raise EarmarkError(f"{name!r} is its own base")
        if str(name) not in self.tables[kind]:
            raise unknown(kind.removesuffix("s"), str(name), self.names(kind))
        entry = dict(self.tables[kind][name])
        inherited = self._entry(kind, entry.pop("base"), (*heirs, name)) if "base" in entry else {}
        for key in REFERENCES.keys() & inherited.keys():
            if isinstance(changes := entry.get(key), dict):  # a table in place of a name changes the base's entry
                before = inherited[key]
                entry[key] = (before if isinstance(before, dict) else {"base": before}) | changes
        return inherited | entry | {"name": name}

    def feature(self, name: str) -> Feature:
        return validated(Feature, self._entry("features", name))

    def papers(self, **settings: Any) -> Plan:
        """Every recipe of both papers, each once."""
        recipes = {r.name: r for name in PAPER_ENSEMBLES for r in self.plan(name, **settings).recipes}
        return Plan(recipes=tuple(recipes.values()), fusion=Fusion(name="papers", parts=tuple(recipes)))

    def recipe(self, name: str, /, **settings: Any) -> Recipe:
        entry = self._entry("recipes", name) | settings
        for key, (kind, model) in REFERENCES.items():
            if isinstance(changes := entry.get(key), dict):
                base = self._entry(kind, changes["base"]) if "base" in changes else {}
                entry[key] = validated(model, base | {k: v for k, v in changes.items() if k != "base"} | {"name": name})
            elif key in entry:
                entry[key] = validated(model, self._entry(kind, entry[key]))
        if "backbone" in settings and "network" not in settings:
            entry["network"] = "timm"
        elif "network" in settings and settings["network"] != "timm" and "backbone" not in settings:
            entry["backbone"] = ""
        if entry.get("backbone") and (folder := Path(str(entry["backbone"])).expanduser()).is_dir():
            entry["backbone"] = str(folder.absolute())  # notebooks and workers start elsewhere
        recipe = validated(Recipe, entry)
        if recipe.hears_time and (recipe.activation != "sigmoid" or recipe.feature.transform not in IN_DECIBELS):
            # Frames need a sigmoid and levels that can be mixed; anything else scores trimmed clips.
            return recipe.model_copy(update={"feature": recipe.feature.model_copy(update={"silence": "ends"})})
        return recipe

    def plan(self, name: str, /, **settings: Any) -> Plan:
        """A recipe or an ensemble, with `settings` laid over every member.

        `default` and `best` are fused with heads on YAMNet, unless a setting says what network is wanted.
        """
        if name not in self.trainable:
            raise unknown("recipe", name, self.trainable)
        is_ensemble = name in self.tables["ensembles"]
        entry: dict[str, Any] = self._entry("ensembles", name) if is_ensemble else {"members": [name]}
        entry |= settings
        members, _ = entry.pop("members", []), entry.pop("name", None)
        if misspelt := [key for key in [*settings, *entry] if key not in SETTINGS]:
            raise unknown("setting", misspelt[0], SETTINGS)
        if "fusion" in settings and "weights" not in settings:
            entry.pop("weights", None)
        fusion = make_fusion(name, members, entry.pop("fusion", "mean"), entry.pop("weights", None))
        recipes = [self.recipe(member, **entry) for member in members]
        if name not in self.partnered or settings.keys() - {"seed"}:
            return validated(Plan, {"recipes": recipes, "fusion": fusion})
        parts = (fusion.model_copy(update={"name": "fine-tuned"}) if is_ensemble else name, PARTNER)
        fused = Fusion(name=name, method="fitted-geometric", parts=parts, weights=PARTNER_WEIGHTS)
        return Plan(recipes=(*recipes, self.recipe(PARTNER, **settings)), fusion=fused, alone=fusion)
