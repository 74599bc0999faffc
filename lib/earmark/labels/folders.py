"""The importer for a folder per tag."""

import re

from earmark.data.folder import SAMPLE, TEST_PLACES, DataFolder
from earmark.labels.table import Label, LabelTable, distinct, tag_named

SPLIT_FOLDER = r"(fsdkaggle\d+\.)?(audio_?)?(|train.*|test.*|val|valid.*|dev|eval.*|fold_?\d+)"


def read_tag_folders(folder: DataFolder) -> LabelTable:
    """Each top-level folder's name is its clips' tag. `owl,fox` is two tags if each of them is a folder too."""
    table = LabelTable("folder per tag", read_from="the folders' names")
    test_places = TEST_PLACES if folder.table(SAMPLE) else ()
    audio = {name: source for name, source in folder.audio().items() if name.partition("/")[0] not in test_places}
    folders = {name.partition("/")[0] for name in audio if "/" in name}
    lists = {name: [part.strip() for part in name.split(",")] for name in folders}
    for name, source in audio.items():
        top, inside, _ = name.partition("/")
        if not inside:
            table.skipped[name] = "it is in no tag's folder"
            continue
        table.audio[name], origin = source, str(folder.root / top)
        tags = lists[top] if folders.issuperset(lists[top]) else [top]
        table.labels += [Label(name, None, None, tag_named(tag), origin) for tag in tags]
    table.labels = distinct(table.labels)
    return table


def are_splits(table: LabelTable) -> bool:
    """Whether the folders are called train, test, audio and the like, which are no tags."""
    return bool(table.tags) and all(re.fullmatch(SPLIT_FOLDER, tag.lower()) for tag in table.tags)
