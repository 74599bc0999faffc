"""What a column's heading means, in everyday words and in other tools', whatever its spelling."""

import functools
import re
import unicodedata
from typing import NamedTuple

# Each list is in order of preference, and spelt as `key` spells.
FILE_NAMES = (
    *("fname", "filename", "file", "beginpath", "beginfile", "infile", "slicefilename", "filepath", "path"),
    *("audiofile", "audiofilename", "audiopath", "soundfile", "soundfiles", "wavfile", "wavfilename", "wavpath"),
    *("audiofilepath", "soundfilename", "recordingfilename"),
    *("ytid", "segmentid", "rowid", "itemid", "fileid"),
)
MAYBE_FILE_NAMES = (
    *("recording", "recordingname", "recordingfile", "recordingid", "audio", "audioid", "wav"),
    *("clip", "clipname", "clipid", "name", "id"),
)
FOLDERS = ("path", "filepath", "folder", "directory", "dir", "site", "location", "recorder", "device", "station")
VERDICTS = ("present", "presence", "detected", "correct", "iscorrect", "truepositive")
LABELS = ("label", "tags", "tag", "eventlabel", "eventlabels", "positivelabels", "scenelabel", "labelname")
CLASSES = ("category", "class", "classname", "categories", "classes", "soundclass", "eventclass")
SPECIES = (
    *("manualid", "species", "speciesname", "commonname", "primarylabel", "scientificname", "latinname"),
    *("speciescode", "ebirdcode", "speciesebirdcode", "speciesid", "taxon", "bird", "birds", "animal"),
    *("speciesheard", "birdspecies", "animalspecies", "englishname", "alphacode", "sp", "spp"),
)
VAGUE_TAGS = (
    *("annotation", "annotations", "sound", "soundtype", "soundevent", "event", "eventtype", "eventname"),
    *("calltype", "call", "classification", "identification", "instrument", "genre", "emotion", "word"),
    *("calls", "sounds", "vocalisation", "vocalization"),
)
MACHINE_TAGS = ("autoid", "top1match")  # Kaleidoscope's, where no manual ID overrules them
TAGS = ("labels", *LABELS, *CLASSES, *SPECIES, *VAGUE_TAGS, *MACHINE_TAGS, "target", "classid", "labelid")
FURTHER_TAGS = r"(label|tag|class|species)\d+|secondarylabels?|(second|secondary|other|additional)species"
TAG_LISTS = ("labels", "label", "tags", "tag", "category", "class", "eventlabels", "positivelabels", "secondarylabels")
# Columns that describe a file, and cannot be its tags.
DESCRIPTIONS = (
    r"|unnamed\d*|index|fold|group|noisy|(manually)?verified|checked|reviewed|done|usage|split|onetag|selection|view|channels?|"
    r"notes?|comments?|remarks?|licen[cs]e|attribution|author|recordist|url|source|freesoundid|site|location|"
    r"weather|temp(erature)?|humidity|wind|habitat|elevation|distance|observer|recorder|device|quality|rating|lng|"
    r"lat(itude)?|lon(gitude)?|date|(sample|sampling)?rate|sr|frames|size|bytes|md5|sha\d*|score|confidence|.*hz"
)

UNITS = {
    "(s|secs?|seconds?|(hh?)?mm?sss?|hms|min(ute)?s?sec(ond)?s?)?": 1,
    "ms|msecs?|millis(econds?)?": 0.001,
    "mins?|minutes?": 60,
    "h|hours?": 3600,
}
_SUBJECT = "(event|call|sound|segment|selection|label|annotation|detection|song|vocali[sz]ation|syllable|bout)?"
_POINT = f"(time|timestamp|at|pos)?(of{_SUBJECT})?"
WITHIN = "in(to)?(the)?(recording|file|clip|audio|track)"
TIME_ROLES = {
    "start": f"{_SUBJECT}(time|t)?(start|starts|begin|begins|beginning|onset|from){_POINT}|[tx]min|mint|t0",
    "end": f"{_SUBJECT}(time|t)?(end|ends|ending|stop|finish|to|until){_POINT}|[tx]max|maxt",
    "offset": f"{_SUBJECT}(time|t)?offset{_POINT}",  # an end beside an onset, and a start beside a duration
    "duration": f"{_SUBJECT}(duration|dur|length|len|deltatime)(of{_SUBJECT})?",
    "time": f"{_SUBJECT}(time|timestamp|position)",
    "file offset": "fileoffset",
}
TIME_WORDS = {
    *("start", "begin", "onset", "end", "stop", "offset", "time", "times", "timestamp", "interval", "elapsed"),
    *("s", "sec", "secs", "second", "seconds", "ms", "minute", "minutes"),
}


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
            if re.fullmatch(f"({name})({WITHIN})?(in)?({unit})", key(heading)):
                return TimeHeading(role, seconds)
    return None


def unit_of(heading: str) -> float:
    """The seconds in the unit that a heading names; 1 if it names none."""
    if known := time_heading(heading):
        return known.unit
    last = "".join(_words(heading)[-1:])
    return next((seconds for unit, seconds in UNITS.items() if re.fullmatch(unit, last)), 1)


def has_point_for_colon(heading: str) -> bool:
    """Whether it says that 2.30 is two and a half minutes."""
    return bool(re.search(r"(?i)\bm+(ins?)?\.s+(ecs?)?\b", heading))


def counts_samples(heading: str) -> bool:
    return bool({"sample", "samples", "samp", "frame", "frames"} & set(_words(heading)))


def looks_like_time(heading: str) -> bool:
    if role := role_of(heading):
        return role in TIME_ROLES
    return bool(TIME_WORDS & set(_words(heading))) and not key(heading).endswith("hz")


def role_of(heading: str) -> str | None:
    if (plain := key(heading)) in FILE_NAMES or plain in MAYBE_FILE_NAMES:
        return "fname"
    if plain in TAGS or re.fullmatch(FURTHER_TAGS, plain):
        return "labels"
    return known.role if (known := time_heading(heading)) else None
