"""Writes random Python programs, by filling in a few idioms, feeding one into the next, and nesting them.

In `idioms/`, `=== name` opens an idiom, whose body assigns a number to `name`. Definitions come before `--- body`, and
each line after `--- changes` is something that a caller may do between calls. `<<one|other>>` is a choice, `$use(v)`
is arithmetic that shows the type of `v`, and any other `$hole` is a key of `HOLES`.
"""

import random
import re
from pathlib import Path
from typing import NamedTuple

from tests.fuzz_python.programs import QUOTIENT, Program

HOLES = {
    "small": "0|1|2|3|4",
    "edge": "0|1|-1|100|127|255|256|2**31|2**24 + 1|2**53 + 1|0.5|0.1|-0.0|1e300|math.inf|True|False",
    "array": "a|a|x",
    "scalar": "$edge|$edge|$edge|a[0]|a[-1]|a[0]|x[0]|x[-1]|k|s|flag|len(a)|a[0] > 2|np.float32(s)|np.int16(k)",
    "number": "k|k|s|s|x[0]|x[-1]|x.sum()|a[0]|len(x)|$small|1.5|k + 1|s * 2",
    "datum": "a[0] > 2|x[0] > 0|x.sum() > 1|a[-1] % 2|k > 2|s < 1|(a > 100).any()",
    "test": "$datum|flag|not flag|len(x) > 3",
}
USES = (
    "@|@|@|@ + 1|@ + @|@ * 2|@ * 100|@ - 3|-@|@ / 4|@ // 2|@ % 7|@ + a[-1]|@ * x[0]|@ + 0.1|@ > 2**53|int(@)|@ == 255"
)
# What an idiom's body may stand in. Where it may not run, its result is assigned beforehand.
ALWAYS_RUN = ["for _ in range(2):", "for _ in range(k + 1):", "with contextlib.nullcontext():", "try:"]
MAYBE_RUN = ["if $test:", "if flag:", "for _ in a:"]
HANDLERS = ["finally:", "except ValueError:", "except Exception:"]
INTEGERS = {
    "uint8": [100, 200, 255],
    "int8": [-1, 100, 127, -128],
    "int32": [-1, 255, 2**24 + 1, 2**31 - 1],
    "int64": [-1, -7, 255, 2**53 + 1],
    "uint64": [255, 2**53 + 1],
}
WITHOUT_SOURCE = 0.15
JOINS = re.compile(r"\b(if|for|while|match|min|max|sum|or|and|except)\b")


class Idiom(NamedTuple):
    name: str
    definitions: str
    body: str
    changes: str


def read_idioms(file):
    for entry in (Path(__file__).parent / file).read_text().split("=== ")[1:]:
        name, _, text = entry.partition("\n")
        text, _, changes = text.partition("--- changes\n")
        definitions, _, body = text.rpartition("--- body\n")
        yield Idiom(name, definitions, body, changes)


IDIOMS = {topic: list(read_idioms(f"idioms/{topic}.txt")) for topic in ("joins", "values", "state")}


def lines(text):
    return [line for line in text.splitlines() if line]


def names(text):
    return set(re.findall(r"\w+", text))


class Writer:
    def __init__(self, seed):
        self.rng = random.Random(seed)
        self.results = []

    def choose(self, choices):
        return self.rng.choice(choices.split("|"))

    def hole(self, match):
        if match[1] == "number" and self.results and self.rng.random() < 0.4:
            return self.rng.choice(self.results)
        return self.fill(self.choose(HOLES[match[1]]))

    def fill(self, text):
        text = re.sub(r"<<(.*?)>>", lambda match: self.choose(match[1]), text)
        text = re.sub(r"\$use\((\w+)\)", lambda match: self.choose(USES).replace("@", match[1]), text)
        return re.sub(r"\$(\w+)", self.hole, text)

    def nest(self, name, body):
        if self.rng.random() < 0.8:
            return body
        header = self.rng.choice(ALWAYS_RUN + MAYBE_RUN)
        nested = [self.fill(header), *(f"    {line}" for line in body)]
        if header == "try:":
            nested += [self.rng.choice(HANDLERS), f"    {name} += 1"]
        return [f"{name} = 0", *nested] if header in (*MAYBE_RUN, "try:") else nested

    def call(self, floats, integers):
        rng = self.rng
        n = rng.choice([1, 3, 3, 4, 4, 4, 5])
        x = [rng.randint(-8, 16) / 4 for _ in range(n)]
        a = [rng.choice(INTEGERS[integers]) if rng.random() < 0.4 else rng.randint(0, 4) for _ in range(n)]
        scalars = rng.randint(0, 5), rng.randint(-4, 10) / 4, rng.random() < 0.6
        return f"f(np.array({x}, '{floats}'), np.array({a}, '{integers}'), {', '.join(map(str, scalars))})"

    def script(self, changes):
        dtypes = self.choose("float32|float64"), self.rng.choice([*INTEGERS, "uint8", "int64"])
        script = [call := self.call(*dtypes)]
        for _ in range(self.rng.randint(2, 3)):
            script += map(self.fill, self.rng.sample(changes, min(len(changes), self.rng.randint(0, 2))))
            # With the same arguments, only a guard on the outside state can tell that a version is stale.
            script.append(call := call if self.rng.random() < 0.5 else self.call(*dtypes))
        return script

    def write(self):
        rng = self.rng
        has_source = rng.random() >= WITHOUT_SOURCE
        # Nearly every idiom of joins branches on data, which is refused without source.
        topics = rng.choices(list(IDIOMS), [3 if has_source else 0.3, 4, 3], k=rng.choice([1, 2, 2, 3]))
        definitions, body, changes, floats, meeting = [], [], [], {"x", "float32", "float64"}, set()
        mixed = set()  # the results that may be Python's integer on one path, and NumPy's on another
        for idiom in dict.fromkeys(rng.choice(IDIOMS[topic]) for topic in topics):
            defined, statements = self.fill(idiom.definitions), self.nest(idiom.name, lines(self.fill(idiom.body)))
            text = "\n".join(statements)
            # NumPy's integers give NumPy's floats when divided, or combined with Python's floats.
            promotes = "a" in names(text) and re.search(r"/|\d\.\d|\bs\b|1e300", defined + text)
            if floats & names(text) or promotes or "np." in defined + idiom.changes:
                floats.add(idiom.name)
                if JOINS.search(defined + text):
                    meeting |= {idiom.name, *re.findall(r"(\w+)(?:, \w+)? [-+]?= ", text)}
            if mixed & names(text) and "/" in (defined + text).replace("//", ""):
                meeting.add(QUOTIENT)
            if mixed & names(text) or ("a" in names(text) and JOINS.search(defined + text)):
                mixed.add(idiom.name)
            definitions += lines(defined)
            body += statements
            changes += lines(idiom.changes)
            self.results.append(idiom.name)
        parts = definitions, body, self.results, self.script(changes)
        return Program(*map(tuple, parts), has_source, tuple(sorted(meeting)))


def write_program(seed):
    return Writer(seed).write()
