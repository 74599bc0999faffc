"""What a column's heading means, in everyday words and in other tools', whatever its spelling."""

import functools
import re
import unicodedata
from typing import NamedTuple

# Each list is in order of preference, and spelt as `key` spells.
FILE_NAMES = (
    *("fname", "filename", "file", "beginpath", "beginfile", "infile", "slicefilename", "filepath", "path"),
    *("audiofile", "audiofilename", "audiopath", "soundfile", "soundfiles", "wavfile", "wavfilename", "wavpath"),
    *("ytid", "segmentid", "rowid", "itemid", "fileid"),
)
MAYBE_FILE_NAMES = (
    *("recording", "recordingname", "recordingfile", "recordingid", "audio", "audioid", "wav"),
    *("clip", "clipname", "clipid", "name", "id"),
)
LABELS = ("label", "tags", "tag", "eventlabel", "eventlabels", "positivelabels", "scenelabel", "labelname")
CLASSES = ("category", "class", "classname", "categories", "classes", "soundclass", "eventclass")
SPECIES = (
    *("manualid", "species", "speciesname", "commonname", "primarylabel", "scientificname", "latinname"),
    *("speciescode", "ebirdcode", "speciesebirdcode", "speciesid", "taxon", "bird", "birds", "animal"),
)
VAGUE_TAGS = (
    *("annotation", "annotations", "sound", "soundtype", "soundevent", "event", "eventtype", "eventname"),
    *("calltype", "call", "classification", "identification", "instrument", "genre", "emotion", "word"),
)
MACHINE_TAGS = ("autoid", "top1match")  # Kaleidoscope's, where no manual ID overrules them
TAGS = ("labels", *LABELS, *CLASSES, *SPECIES, *VAGUE_TAGS, *MACHINE_TAGS, "target", "classid", "labelid")
FURTHER_TAGS = r"(label|tag|class|species)\d+|secondary(labels?|species)"
TAG_LISTS = ("labels", "label", "tags", "tag", "category", "class", "eventlabels", "positivelabels", "secondarylabels")
# Columns that describe a file, and cannot be its tags.
DESCRIPTIONS = (
    r"|unnamed\d*|index|fold|group|noisy|(manually)?verified|checked|usage|split|onetag|selection|view|channels?|"
    r"notes?|comments?|remarks?|licen[cs]e|attribution|author|recordist|url|source|freesoundid|site|location|"
    r"lat(itude)?|lon(gitude)?|date|(sample|sampling)?rate|sr|frames|size|bytes|md5|sha\d*|score|confidence|.*hz"
)

UNITS = {
    "(s|secs?|seconds?|(hh?)?mm?sss?)?": 1,
    "ms|msecs?|millis(econds?)?": 0.001,
    "mins?|minutes?": 60,
    "h|hours?": 3600,
}
_SUBJECT, _POINT = "(event|call|sound|segment|selection|label|annotation|detection|song)?", "(time|timestamp|at|pos)?"
TIME_ROLES = {
    "start": f"{_SUBJECT}(time|t)?(start|starts|begin|begins|beginning|onset|from){_POINT}|[tx]min|mint|t0",
    "end": f"{_SUBJECT}(time|t)?(end|ends|ending|stop|finish|to|until){_POINT}|[tx]max|maxt",
    "offset": f"{_SUBJECT}(time|t)?offset{_POINT}",  # an end beside an onset, and a start beside a duration
    "duration": f"{_SUBJECT}(duration|dur|length|len|deltatime)",
    "time": f"{_SUBJECT}(time|timestamp|position)",
    "file offset": "fileoffset",
}
TIME_WORDS = {"start", "begin", "onset", "end", "stop", "offset", "time", "timestamp", "s", "sec", "seconds", "ms"}


class TimeHeading(NamedTuple):
    role: str
    unit: float  # in seconds


@functools.lru_cache(maxsize=4096)
def key(heading: str) -> str:
    """A heading without its case, spaces and punctuation."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", heading).casefold())


def _words(heading: str) -> list[str]:
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", heading).casefold())


@functools.lru_cache(maxsize=4096)
def time_heading(heading: str) -> TimeHeading | None:
    for role, name in TIME_ROLES.items():
        for unit, seconds in UNITS.items():
            if re.fullmatch(f"({name})(in)?({unit})", key(heading)):
                return TimeHeading(role, seconds)
    return None


def unit_of(heading: str) -> float:
    """The seconds in the unit that a heading names; 1 if it names none."""
    if known := time_heading(heading):
        return known.unit
    last = "".join(_words(heading)[-1:])
    return next((seconds for unit, seconds in UNITS.items() if re.fullmatch(unit, last)), 1)


def counts_samples(heading: str) -> bool:
    return bool({"sample", "samples", "samp", "frame", "frames"} & set(_words(heading)))


def looks_like_time(heading: str) -> bool:
    return bool(time_heading(heading) or (TIME_WORDS & set(_words(heading)) and not key(heading).endswith("hz")))


def role_of(heading: str) -> str | None:
    if (plain := key(heading)) in FILE_NAMES or plain in MAYBE_FILE_NAMES:
        return "fname"
    if plain in TAGS or re.fullmatch(FURTHER_TAGS, plain):
        return "labels"
    return known.role if (known := time_heading(heading)) else None
