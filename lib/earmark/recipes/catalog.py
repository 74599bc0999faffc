"""The catalog: TOML tables, resolved by name into validated settings."""

import itertools
import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from earmark.errors import EarmarkError, choose, unknown
from earmark.migrations import RECIPES_BY_VERSION, VERSIONS_WITHOUT_SEARCHES
from earmark.recipes.settings import WAVEFORM, YAMNET, Feature, Fusion, Plan, Recipe, Schedule, Windows

BUILT_IN = Path(__file__).with_name("catalog.toml")
DEFAULT_RECIPE = "default"
TIMED_RECIPE = "timed"  # what `--time` takes when no recipe is named
SHADOWED = "_built-in "  # before the name of a built-in entry for which a user has their own
TRAINABLE = ("recipes", "ensembles", "searches")
PAPER_ENSEMBLES = ("paischer-1", "paischer-2", "paischer-3", "agafonov-1", "agafonov-2")
# The recipe settings that name an entry of another table.
REFERENCES: dict[str, tuple[str, type[BaseModel]]] = {
    "feature": ("features", Feature),
    "windows": ("windows", Windows),
    "schedule": ("schedules", Schedule),
}
MIXABLE = ("log_of_mel", YAMNET, WAVEFORM)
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


def validated[Model: BaseModel](model: type[Model], values: Mapping[str, Any]) -> Model:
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
    """The built-in entries, plus those of a user's TOML file. `version` gives the recipes of that release.

    A user's entry wins over a built-in one of the same name, though the other built-in entries go on using theirs.
    """

    def __init__(self, extra: Path | str | None = None, version: str = "") -> None:
        self.tables: dict[str, dict[str, Any]] = tomllib.loads(BUILT_IN.read_text("utf-8"))
        if version in VERSIONS_WITHOUT_SEARCHES:
            self.tables["searches"].clear()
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
            choose("catalog table", kind, self.tables)
            if not isinstance(entries, dict) or not all(isinstance(entry, dict) for entry in entries.values()):
                raise EarmarkError(f"{path}: write each entry under its own heading, as [{kind}.my-name]")
            for name, entry in entries.items():
                if name in self.tables[kind] and entry.get("base") == name:
                    entry["base"] = SHADOWED + name
        for kind, entries in tables.items():
            for name, rival in itertools.product(entries, TRAINABLE if kind in ("recipes", "ensembles") else [kind]):
                if name in self.tables[rival]:
                    self._shadow(rival, name)
        if twice := sorted(tables.get("recipes", {}).keys() & tables.get("ensembles", {}).keys()):
            raise EarmarkError(f"{path}: {twice[0]!r} is both a recipe and an ensemble; rename one")
        for kind, entries in tables.items():
            self.tables[kind] |= entries

    def _shadow(self, kind: str, name: str) -> None:
        """Move a built-in entry aside, with all that refers to it."""
        hidden = SHADOWED + name
        self.tables[kind][hidden] = self.tables[kind].pop(name)
        holders = [(entry, "base") for entry in self.tables[kind].values()]
        for key in (key for key, (table, _) in REFERENCES.items() if table == kind):
            recipes = self.tables["recipes"].values()
            holders += [(r[key], "base") if isinstance(r.get(key), dict) else (r, key) for r in recipes]
        for holder, key in holders:
            if holder.get(key) == name:
                holder[key] = hidden
        for entry in [*self.tables["ensembles"].values(), *self.tables["searches"].values()] * (kind == "recipes"):
            entry["members"] = [hidden if member == name else member for member in entry["members"]]

    def names(self, kind: str) -> list[str]:
        return [name for name in self.tables[kind] if not name.startswith("_")]

    @property
    def trainable(self) -> list[str]:
        return list(dict.fromkeys(name for kind in TRAINABLE for name in self.names(kind)))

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
        return inherited | entry | {"name": name.removeprefix(SHADOWED)}

    def feature(self, name: str) -> Feature:
        return validated(Feature, self._entry("features", name))

    def papers(self, **settings: Any) -> Plan:
        """Every recipe of both papers, each once."""
        recipes = {r.name: r for name in PAPER_ENSEMBLES for r in self.plan(name, **settings).recipes}
        return Plan(recipes=tuple(recipes.values()), fusion=Fusion(name="papers", parts=tuple(recipes)))

    def recipe(self, name: str, /, **settings: Any) -> Recipe:
        entry = self._entry("recipes", name) | settings
        if entry.get("encoder", YAMNET) not in ("", YAMNET):
            if str(entry["feature"]).endswith(YAMNET):  # only YAMNet has that front end
                waveform = self._entry("recipes", "_waveform-probe")
                entry = waveform | {key: entry[key] for key in ("name", "encoder")} | settings
            if (path := Path(str(entry["encoder"])).expanduser()).exists():
                entry["encoder"] = str(path.absolute())
        named = {"name": entry["name"]}
        for key, (kind, model) in REFERENCES.items():
            if isinstance(changes := entry.get(key), dict):
                base = self._entry(kind, changes["base"]) if "base" in changes else {}
                entry[key] = validated(model, base | {k: v for k, v in changes.items() if k != "base"} | named)
            elif key in entry:
                entry[key] = validated(model, self._entry(kind, entry[key]))
        if "backbone" in settings and "network" not in settings:
            entry["network"] = "timm"
        elif "network" in settings and settings["network"] != "timm" and "backbone" not in settings:
            entry["backbone"] = ""
        if entry.get("backbone") and (folder := Path(str(entry["backbone"])).expanduser()).is_dir():
            entry["backbone"] = str(folder.absolute())  # notebooks and workers start elsewhere
        recipe = validated(Recipe, entry)
        if recipe.hears_time and (recipe.activation != "sigmoid" or recipe.feature.transform not in MIXABLE):
            # Frames need a sigmoid and levels that can be mixed; anything else scores trimmed clips.
            return recipe.model_copy(update={"feature": recipe.feature.model_copy(update={"silence": "ends"})})
        return recipe

    def plan(self, name: str, /, **settings: Any) -> Plan:
        """A search's candidates, unless a setting says what is wanted; else as `exactly`."""
        if name not in self.trainable:
            raise unknown("recipe", name, self.trainable)
        if name not in self.tables["searches"] or settings.keys() - {"seed"}:
            return self.exactly(name, **settings)
        search = self._entry("searches", name)
        recipes = tuple(self.recipe(member, **settings) for member in search.get("members", []))
        fusion = make_fusion(name, (recipe.name for recipe in recipes), "fitted-geometric", None)
        return validated(Plan, {"recipes": recipes, "fusion": fusion, "search": search.get("effort", "thrifty")})

    def lone(self, name: str, /, **settings: Any) -> Plan:
        """As `plan`, except that a recipe's name never stands for several networks."""
        plan = self.plan(name, **settings)
        return self.exactly(name, **settings) if name in self.tables["recipes"] and len(plan.networks) > 1 else plan

    def exactly(self, name: str, /, **settings: Any) -> Plan:
        """The recipe or ensemble of that name, with `settings` laid over every member."""
        if name not in (known := self.names("recipes") + self.names("ensembles")):
            raise unknown("recipe", name, known)
        is_ensemble = name in self.tables["ensembles"]
        entry: dict[str, Any] = self._entry("ensembles", name) if is_ensemble else {"members": [name]}
        entry |= settings
        members, _ = entry.pop("members", []), entry.pop("name", None)
        if misspelt := [key for key in [*settings, *entry] if key not in SETTINGS]:
            raise unknown("setting", misspelt[0], SETTINGS)
        if "fusion" in settings and "weights" not in settings:
            entry.pop("weights", None)
        method, weights = entry.pop("fusion", "mean"), entry.pop("weights", None)
        recipes = [self.recipe(member, **entry) for member in members]
        fusion = make_fusion(name, (recipe.name for recipe in recipes), method, weights)
        return validated(Plan, {"recipes": recipes, "fusion": fusion})
