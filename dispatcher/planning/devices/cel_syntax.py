"""Reads a device selector's text: bounds its cost, and respells what the CEL library doesn't know.

An evaluation can't be interrupted, so a selector is refused beforehand unless its work has a small bound.
No value may grow: there is no `map` or `replace`, a list holds only constants, and `+` can't be repeated
through a variable.
"""

import math
import re
from dataclasses import dataclass

from dispatcher.planning.devices.cel_library import FUNCTIONS
from jobkinds.limits import MAX_SELECTOR_DEPTH, MAX_SELECTOR_STEPS, MAX_SELECTOR_TOKENS

_TOKEN = re.compile(
    r"""\s+|//[^\n]*|(?P<token>[rR](?:"[^"\n]*"|'[^'\n]*')|"(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*'"""
    r"""|\d+\.\d+(?:[eE][-+]?\d+)?|\w+|\.\?|\[\?|[=!<>]=|&&|\|\||[-+*/%!?:.,<>()\[\]{}])""",
    re.ASCII,
)
_REPETITION = re.compile(r"\{(?:\d*,)?0*(\d+),?\}")
# A character by its number, or a flag other than `i`, could hide what a pattern costs.
_OBSCURE = re.compile(r"\\[0-7xXuU]|\(\\*\?(?!:|i[:)])|[^ -~]")
_IGNORES_CASE, _WIDE_CLASS = re.compile(r"\(\\*\?i"), re.compile(r"\\[SDWPp]|\[:?\^")
_LOOPS = ("all", "exists", "exists_one", "filter")
_STANDARD = ("has", "size", "contains", "startsWith", "endsWith", "matches", "int", "double", "string", "in")
_IN_A_LIST = ("quantity", "semver", "true", "false", "null")
_CLOSERS = {"(": ")", "[": "]", "[?": "]", "{": "}"}
_MOST_ITEMS = 64
"""In a device's maps, or in one of its strings once that is split."""
_REGEX_STEPS, _UNICODE_CLASS_STEPS = 10, 2000

OURS = "kubernetes_"
"""Begins the names of our own functions, since the library's would come before them."""
EVERY = "Every"
"""Ends the names of `device.attributes` and `device.capacity` where any domain is there, if only empty."""


class Unjudgeable(ValueError):
    """A claim or selector that we can't evaluate. The message says why."""


@dataclass(frozen=True, slots=True)
class SelectorSource:
    text: str
    """For the CEL library."""
    words: frozenset[str]
    """Its identifiers and strings, among which are all the attributes and domains that it names."""
    reads_all: bool
    """It may read attributes that it doesn't name."""
    steps: int
    """A bound on the work of one evaluation."""


@dataclass(slots=True)
class _Bracket:
    opener: str
    kind: str = ""
    """`list`, `bind`, or empty."""
    repeats: int = 1
    """How often what it holds may be evaluated."""
    commas: int = 0
    variable: str = ""


def read_selector(expression: str) -> SelectorSource:
    """Raises Unjudgeable."""
    return _SelectorReader(_tokens(expression)).read()


def _tokens(expression: str) -> list[str]:
    tokens, at = [], 0
    while at < len(expression):
        if not (found := _TOKEN.match(expression, at)):
            raise Unjudgeable(f"it isn't CEL from {expression[at : at + 20]!r} on")
        tokens += [found["token"]] if found["token"] else []
        if len(tokens) > MAX_SELECTOR_TOKENS:
            raise Unjudgeable(f"it has more than {MAX_SELECTOR_TOKENS} words and signs")
        at = found.end()
    return tokens


def _is_string(token: str) -> bool:
    return token.endswith(("'", '"'))


def _ends_value(token: str) -> bool:
    return token != "in" and (token[-1:].isalnum() or token.endswith(("_", ")", "]", "}", "'", '"')))


class _SelectorReader:
    """One pass over the tokens. The library does the parsing, so only brackets are matched here."""

    def __init__(self, tokens: list[str]) -> None:
        self._tokens, self._at = tokens, 0
        self._out: list[str] = []
        self._open = [_Bracket("")]
        self._closed = _Bracket("")
        self._steps, self._reads_all = 0, False

    def read(self) -> SelectorSource:
        tokens = self._tokens
        if "+" in tokens and not {"bind", *_LOOPS}.isdisjoint(tokens):
            raise Unjudgeable("it has `+` beside a variable, which could build a value of any size")
        while self._at < len(tokens):
            self._steps += self._open[-1].repeats
            self._at += self._take(tokens[self._at])
        if len(self._open) > 1:
            raise Unjudgeable("its brackets don't match")
        if self._steps > MAX_SELECTOR_STEPS:
            raise Unjudgeable("its loops or regular expressions could take too long")
        words = frozenset(each.lstrip("rR")[1:-1] if _is_string(each) else each for each in tokens)
        reads_all = self._reads_all or not {"+", "{", "size"}.isdisjoint(tokens)
        return SelectorSource(" ".join(self._out), words, reads_all, self._steps)

    def _near(self, offset: int) -> str:
        at = self._at + offset
        return self._tokens[at] if 0 <= at < len(self._tokens) else ""

    def _take(self, token: str) -> int:
        """Returns how many tokens it has used."""
        inner = self._open[-1]
        is_name = token.isidentifier()
        if is_name and token not in _IN_A_LIST and any(each.kind == "list" for each in self._open):
            raise Unjudgeable("a list or map in it holds more than constants")
        if self._tokens[self._at : self._at + 4] == ["cel", ".", "bind", "("] and self._near(5) == ",":
            # cel.bind(x, value, body) becomes [value].map(x, body)[0].
            self._push(_Bracket("(", "bind", variable=self._near(4)), "[")
            return 6
        if is_name and self._near(1) == "(":
            self._call(token)
            return 2
        if token == ".?":
            self._out.append(f".{OURS}optionalField('{self._near(1)}')")
            return 2
        if token in _CLOSERS:
            is_list = token == "{" or (token == "[" and not _ends_value(self._near(-1)))
            self._push(
                _Bracket(token, "list" if is_list else ""),
                f".{OURS}optionalField(" if token == "[?" else token,
            )
        elif token in _CLOSERS.values():
            self._pop(token)
        elif token == ",":
            inner.commas += 1
            self._out.append(f"].map({inner.variable}," if (inner.kind, inner.commas) == ("bind", 1) else ",")
        elif token in ("attributes", "capacity") and (self._near(-2), self._near(-1)) == ("device", "."):
            indexed = self._near(1) in ("[", "[?")
            self._reads_all |= not indexed
            self._out.append(token + EVERY if indexed else token)
        else:
            self._reads_all |= token == "device" and self._near(1) != "."
            self._out.append(token)
        return 1

    def _call(self, name: str) -> None:
        repeats = 1
        if name in _LOOPS:
            over_constants = self._near(-2) == "]" and self._closed.kind == "list"
            self._reads_all |= not over_constants
            longest = max(_MOST_ITEMS, *map(len, self._tokens), self._tokens.count(",") + 1)
            repeats = self._closed.commas + 1 if over_constants else longest
        elif name == "matches":
            self._steps += self._open[-1].repeats * self._regex_steps()
        elif name not in FUNCTIONS and name not in _STANDARD:
            raise Unjudgeable(f"it calls {name[:40]}(), which the dispatcher doesn't evaluate")
        self._push(_Bracket("(", repeats=repeats), f"{OURS if name in FUNCTIONS else ''}{name}(")

    def _regex_steps(self) -> int:
        """The pattern is compiled at each evaluation, with every counted repetition written out."""
        if not (_is_string(pattern := self._near(2)) and self._near(3) == ")"):
            raise Unjudgeable("the pattern of its matches() is not a constant")
        if _OBSCURE.search(pattern):
            raise Unjudgeable("the pattern of its matches() may have only plain ASCII, and no flag but (?i)")
        if _IGNORES_CASE.search(pattern) and _WIDE_CLASS.search(pattern):
            raise Unjudgeable("its matches() ignores case in a class of most characters, which takes long")
        size = _REGEX_STEPS * len(pattern) + _UNICODE_CLASS_STEPS * len(re.findall(r"\\[wWpP]", pattern))
        return size * math.prod(
            max(1, int(each[:9])) for each in _REPETITION.findall(pattern.replace(" ", ""))
        )

    def _push(self, bracket: _Bracket, text: str) -> None:
        if len(self._open) > MAX_SELECTOR_DEPTH:
            raise Unjudgeable(f"it is nested more than {MAX_SELECTOR_DEPTH} levels deep")
        bracket.repeats *= self._open[-1].repeats
        self._open.append(bracket)
        self._out.append(text)

    def _pop(self, closer: str) -> None:
        if _CLOSERS.get(self._open[-1].opener) != closer:
            raise Unjudgeable("its brackets don't match")
        closed = self._closed = self._open.pop()
        self._out.append(")[0]" if closed.kind == "bind" else ")" if closed.opener == "[?" else closer)
