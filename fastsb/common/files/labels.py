"""What a header or a label says."""

import math
import re
from collections.abc import Iterable, Sequence

NO_BIN = re.compile(r"\W*(grand )?(totals?|sum|mean|(under|over)flow|miss(es|ed)?|fakes?)\b", re.I)
SIDES = {"+", "-", "plus", "minus", "up", "down", "low", "high", "lower", "upper"}
_ERROR_WORD = (
    r"[yn]?err(ors?)?|sigma|\u03c3|unc(ertaint\w+)?|std(dev|ev|err)?|s[de]|dev(iation)?|"
    r"stat(s|istical)?|d[yn]|[±+-]"
)
_ERROR_FORMS = {
    "percent": {"%", "percent", "pct"},
    "relative": {"rel", "relative", "frac", "fractional"},
    "variance": {"var", "variance", "variances", "sumw2"},
    "error": {"abs", "absolute", "standard", "count", "counts", "events", "data"},
}
# A header is of one of these kinds if each of its words is.
_KINDS = {
    "index": r"index|idx|i|bin|row|number|unnamed|0",
    "position": r"bin|x|e|p|t|pt|mass|energy|n?jets|channel|x?cent(er|re)s?|x?mids?",
    "contents": r"counts?|events?|entries|data|n|y|values?|contents?|observed|mc|sim(ulat\w+)?|"
    r"bkg|background|signal|truth|true|gen(erated)?|reco|measured|expected|prediction|total|"
    r"yields?|weighted|sumw|number|of|bin",
    "remarks": r"remarks?|notes?|comments?",
}
# Words by which the numbers are not the values themselves; and more, which only a header means so.
_RESCALED = (
    r"(?<![\d ])%|(?<!\d) %|per ?cent|(?<![a-z])(relative|fraction|inverse|log10)(?![a-z])|"
    r"thousands|millions|units of 1|(?<!\d )(\bx|\u00d7) ?10(00|\^)|\[10\^"
)
_FACTOR = r"(?<![a-z])(log|ln)(?![a-z])|10\W{0,2}(\^|\*\*)|\* ?10+\b|[\[(/x ]1e[+-]?\d+\W*$"
_UNIT = re.compile(r"\s*[\[(]([^\[\]()]*)[\])]$")
_NUMBER = r"(?:(?<![^\W_])-)?(?:(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?|\binf\b)"
_BIN = re.compile(rf"(\D*?)({_NUMBER})(?:\s*(?:[-\u2013,;]|to)\s*({_NUMBER}))?([^\d.]*)", re.I)
_RANGE_OR_DATE = r"[\[(].*[,;].*[\])]|-?[\d.]+ ?([-\u2013]|to) ?-?[\d.]+.*|\d+([/:.]\d\d?\b){2}.*"
_VALUE = re.compile(
    rf"(?!({_RANGE_OR_DATE}|[<>\u2264\u2265].*|\d+([a-z]+|\+))$)"
    r"(\W{0,4}\d.*|[+-]?inf(inity)?|nan|n/?a|null|#[A-Z/0]+[!?]?)",
    re.I,
)


def is_value(cell: str) -> bool:
    """A cell that starts like a number or a spreadsheet's error is data, even if damaged."""
    return bool(_VALUE.fullmatch(cell))


def unit_of(header: str) -> str:
    return "".join(_UNIT.findall(header)).strip()


def bare_name(header: str) -> str:
    return _UNIT.sub("", header)


def words_of(header: str) -> list[str]:
    spaced = re.sub(r"(?<=[a-z]{2})(?=[A-Z][a-z])", " ", header).lower()
    return re.findall(r"[^\W_]+|[%‰±]|[+-]$", spaced)


def kind_of(header: str) -> str:
    ratio = "/" in bare_name(header)  # dN/dx is no error, but dN is
    if not ratio and any(
        re.fullmatch(f"{_ERROR_WORD}|var(iances?)?|sumw2|sys\\w*", word)
        for word in words_of(header)
    ):
        return "error"
    words = words_of(bare_name(header)) or ["?"]
    kinds = (k for k, form in _KINDS.items() if all(re.fullmatch(form, word) for word in words))
    return next(kinds, "")


def error_form(header: str) -> str:
    """ "percent", "relative" or "variance" if a word says so, and otherwise "error"."""
    words = set(words_of(header))
    return next((form for form, signs in _ERROR_FORMS.items() if words & signs), "error")


def strange_words(header: str, contents: str) -> set[str]:
    """What keeps a header from being plainly the statistical error of these contents."""
    words, name = set(words_of(header)), set(words_of(contents))
    if name < words:  # as in yield_err
        words -= name
    known = SIDES.union(*_ERROR_FORMS.values())
    if error_form(header) != "variance":  # a relative variance is none of the forms
        known -= _ERROR_FORMS["variance"]
    return {word for word in words - known if not re.fullmatch(_ERROR_WORD, word)}


def rescaled(headers: Iterable[str], titles: Iterable[str] = ()) -> str:
    """The first header or title that speaks of per cent, a logarithm, a factor or the like."""
    found = [text for text in headers if re.search(f"{_RESCALED}|{_FACTOR}", text, re.I)]
    found += [text for text in titles if re.search(_RESCALED, text, re.I)]
    return found[0] if found else ""


def cause_of(header: str) -> str:
    """The name of an error, which its two sides share."""
    return " ".join(dict.fromkeys(word for word in words_of(header) if word not in SIDES))


def family_of(header: str) -> str:
    """What like headers share: t1 and t2, 20-40 and >40, or a and b."""
    family = re.sub(r"[\W_]|to", "", re.sub(_NUMBER, "0", header.lower()))
    return "a" if len(family) == 1 and family.isalpha() else re.sub("0+", "0", family)


def ranges_of(labels: Sequence[str]) -> list[tuple[float, float]] | None:
    """The two ends that each label gives, equal for one number; if all are of one family."""
    signed = (re.sub(r"\\geq?", ">", re.sub(r"\\leq?", "<", label)) for label in labels)
    plain = [re.sub(r"^(-?\d+),(\d+)$", r"\1.\2", label) for label in signed]
    found = [match for label in plain if (match := _BIN.fullmatch(label))]
    if len(found) < len(labels) or len(set(map(family_of, plain))) > 1:
        return None
    return [
        (
            -math.inf if not high and re.search("[<\u2264]", before) else float(low),
            math.inf if re.search("[>\u2265]", before) or after == "+" else float(high or low),
        )
        for before, low, high, after in (match.groups() for match in found)
    ]
