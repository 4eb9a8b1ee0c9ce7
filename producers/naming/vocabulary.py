"""What one column or file name says: kind of quantity, part, phase and unit. The rest of it is the bus.

Letter case never matters. A word that could as well be part of a bus's name (the A of "Station A", the
1 of "V1") is only offered as a possible phase: identify.py decides with the other columns in view.
"""

import re
from dataclasses import dataclass, field


def _each(words: str, **facts: str) -> dict[str, dict[str, str]]:
    return dict.fromkeys(words.split(), facts)


_UNITS = {
    **_each("v volt volts vrms", kind="voltage", unit="V"),
    **_each("kv", kind="voltage", unit="kV"),
    **_each("pu perunit", unit="pu"),
    **_each("deg degree degrees °", part="ang", unit="deg"),
    **_each("rad radian radians", part="ang", unit="rad"),
    **_each("hz", kind="freq", unit="Hz"),
    **_each("mhz", kind="freq", unit="mHz"),
    **{unit.lower(): {"kind": "p", "unit": unit} for unit in ("W", "kW", "MW")},
    **{unit.lower(): {"kind": "q", "unit": unit} for unit in ("var", "kvar", "Mvar")},
    **_each("ka arms amp amps", kind="current"),
    **_each("va kva mva hzs % kwh", kind="other"),
}
_WORDS = {
    **{word: facts for word, facts in _UNITS.items() if word not in ("v", "va", "ka", "w", "var")},
    **_each("voltage voltages volt volts", kind="voltage"),
    **_each("current currents curr", kind="current"),
    **_each("frequency frequencies freq frq", kind="freq"),
    **_each("magnitude magnitudes mag mags amplitude abs rms", part="mag"),
    **_each("angle angles ang angs angl theta", part="ang"),
    **_each("real", part="re"),
    **_each("imaginary imag", part="im"),
    **_each("positive pos", phase="+"),
    **_each("negative neg zero neutral", phase="0"),
    **_each("stat status", kind="stat"),
    **_each("power active reactive injection", power="yes"),
    **_each("phase phasor sequence seq"),
}
# Any of these makes a column something other than a measured voltage, frequency or injection.
_OTHER = set(
    "rocof dfdt dfreq df dfrq rcf apparent factor thd harmonic unbalance imbalance sag swell flag flags quality alarm "
    "nominal setpoint ref reference limit min max std deviation error digital digitals rotor speed field "
    "temperature".split()
)
_LETTERS = {"f": {"kind": "freq"}, "p": {"kind": "p"}, "q": {"kind": "q"}}
_SHORT_PARTS = {"m": "mag", "re": "re", "im": "im"}
_PLACES = {"bus", "station", "substation", "pmu", "node", "line", "terminal", "feeder", "site", "gen"}
_POSSIBLE_PHASE = re.compile(r"[abcrsty]|[abc]n|ab|bc|ca|l?[0-3]|l(12|23|31)|n")
_SYMBOL = re.compile(
    r"(?P<kind>[vui])(?P<phase>ab|bc|ca|rs|st|tr|ry|yb|br|[abcrsty][ng]?|[pni]|ll|ln|l|ph)?(?P<part>[ma])?"
    r"|(?P<kind2>[vi])(?P<part2>m)(?P<phase2>[abcp])"
)
_LONG_WORD = re.compile(
    "(" + "|".join(sorted([w for w in _WORDS if len(w) > 1] + ["bus"], key=len, reverse=True)) + ")"
)
_TOKEN = re.compile(r"(?<![^\W\d_])l(?:12|23|31|[123])(?!\d)|p\.u\.?|[^\W\d_]+|\d+|°", re.IGNORECASE)
_BRACKETS = re.compile(r"[\[(]([^\])]*)[\])]|\bin (\S+)\s*$", re.IGNORECASE)


@dataclass
class Name:
    text: str
    facts: dict[str, str] = field(default_factory=dict)
    """kind: voltage, current, freq, p, q, stat or other. part: mag, ang, re or im. phase and unit."""
    spans: list[tuple[int, int]] = field(default_factory=list)
    """The parts of the text that said so."""
    possible_phase: str = ""
    possible_span: tuple[int, int] = (0, 0)

    def bus(self, without_possible_phase: bool = False) -> str:
        kept = list(self.text)
        for start, stop in self.spans + [self.possible_span] * without_possible_phase:
            kept[start:stop] = "\0" * (stop - start)
        separators = r"[\s_\-.,:;/|+()\[\]]*"
        return re.sub(f"{separators}(\0{separators})+", " ", "".join(kept)).strip(" _-.,:;/|")

    def accept(self, facts: dict[str, str], span: tuple[int, int]) -> bool:
        agrees = all(self.facts.get(key, value) == value for key, value in facts.items())
        if agrees:
            self.facts.update(facts)
            self.spans.append(span)
        return agrees

    def touches(self, span: tuple[int, int], before_only: bool = False) -> bool:
        """Whether only separators lie between the span and a word that was understood."""
        between = [self.text[stop : span[0]] for _, stop in self.spans if stop <= span[0]]
        between += [] if before_only else [self.text[span[1] : start] for start, _ in self.spans if start >= span[1]]
        return any(not re.search(r"[^\W_]", gap) for gap in between)


def understand(text: str) -> Name:
    """
    >>> name = understand("LINE1_VR Magnitude [kV]")
    >>> name.bus(), sorted(name.facts.items())
    ('LINE1', [('kind', 'voltage'), ('part', 'mag'), ('phase', 'r'), ('unit', 'kV')])
    """
    name, bare = Name(text), text
    for found in _BRACKETS.finditer(text):
        unit = re.sub(r"[\s./-]", "", (found[1] or found[2] or "").lower())
        if unit == "a" and "current" not in text.lower() and not re.search(r"volt|\b[vu]", text.lower()):
            unit = "amp"  # otherwise it is phase A, or the name says so already
        if unit in _UNITS and name.accept(_UNITS[unit], found.span()):
            bare = bare[: found.start()] + " " * len(found[0]) + bare[found.end() :]
    tokens = _tokens(bare)
    words = [word for word, _ in tokens]
    if _OTHER.intersection(words[max(0, len(words) - 3) :]):
        return Name(text, {"kind": "other"})

    rest = []
    for position, (word, span) in reversed(list(enumerate(tokens))):
        before = words[position - 1] if position else ""
        is_level = word == "kv" and before.isdigit() and len(words) > 3  # as in "Mill 230 kV VA"
        if is_level or word not in _WORDS or not name.accept(_WORDS[word], span):
            rest.append((word, span, before))
    rest = [each for each in rest if not _take_symbol(name, *each)]
    for word, span, before in reversed(rest):
        numbered = name.facts.get("kind") == "voltage" and re.fullmatch(r"[0-3]", text[span[1] :])  # V4_m1, V4_a1
        part = _SHORT_PARTS.get(word) if numbered or name.touches(span) else None
        if (part := "ang" if word == "a" and numbered else part) and name.accept({"part": part}, span):
            continue
        if word == "kv" and "kind" not in name.facts:
            name.accept(_UNITS[word], span)
        elif _POSSIBLE_PHASE.fullmatch(word) and "phase" not in name.facts and before not in _PLACES:
            if before in ("phase", "ph"):
                name.accept({"phase": word}, span)
            elif not word.isdigit() or name.touches(span, before_only=True):
                name.possible_phase, name.possible_span = word, span
    if "power" in name.facts:
        name.facts.setdefault("kind", "p")
    if "phase" in words and not name.facts.keys() & {"phase", "part"} and not name.possible_phase:
        name.facts["part"] = "ang"
    return name


def _take_symbol(name: Name, word: str, span: tuple[int, int], before: str) -> bool:
    """Such as V, Uab, VAM, I or F. Once the kind is known, a symbol must stand next to an understood word."""
    if (before in _PLACES and len(word) == 1 and word not in "vu") or (
        "kind" in name.facts and not name.touches(span) and "unit" not in name.facts
    ):
        return False
    if word in _LETTERS:
        return name.accept(_LETTERS[word], span)
    symbol = _SYMBOL.fullmatch(word)
    if symbol is None or (word == "im" and re.search("[vu]", name.text.lower())):
        return False
    kind, phase, part = (symbol[group] or symbol[group + "2"] for group in ("kind", "phase", "part"))
    facts = {"kind": "current" if kind == "i" else "voltage"}
    if part or phase == "ph":
        facts["part"] = "mag" if part == "m" else "ang"
    if phase and phase not in ("ll", "ln", "l", "ph"):
        facts["phase"] = {"p": "+", "n": "0"}.get(phase, phase)
    return name.accept(facts, span)


def _tokens(text: str) -> list[tuple[str, tuple[int, int]]]:
    """Lower-case words and numbers with their places. Words run together are parted: VoltageMag, vamag."""
    tokens = []
    for found in _TOKEN.finditer(text):
        word = found[0].lower().replace(".", "")
        pieces = [piece for piece in _LONG_WORD.split(word) if piece]
        if word in _OTHER or len(word) != len(found[0]) or not _all_known(pieces):
            humps = re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", found[0])
            parted = "".join(humps) == found[0] and word not in _WORDS and not _SYMBOL.fullmatch(word)
            pieces = [hump.lower() for hump in humps] if parted else [word]
        start = found.start()
        for piece in pieces:
            stop = found.end() if len(pieces) == 1 else start + len(piece)
            tokens.append((piece, (start, stop)))
            start = stop
    return tokens


def _all_known(pieces: list[str]) -> bool:
    return all(
        piece in _WORDS
        or piece == "bus"
        or (position == 0 and _SYMBOL.fullmatch(piece))
        or (position and len(piece) == 1 and len(pieces[position - 1]) > 3 and piece in "abc")
        for position, piece in enumerate(pieces)
    )
