"""Equations as a line of text, from Office's markup and from MathML."""

from wellread.ingest.readers.office.xml import Element, attribute, child, children, name_of

_OFFICE_FORMS = {
    "f": "{num}/{den}",
    "sSup": "{e}^{sup}",
    "sSub": "{e}_{sub}",
    "sSubSup": "{e}_{sub}^{sup}",
    "limLow": "{e}_{lim} ",
    "limUpp": "{e}^{lim} ",
    "func": "{fName} {e}",
    "rad": "{deg}√{e}",
}
_MATHML_FORMS = {
    "mfrac": "{0}/{1}",
    "msup": "{0}^{1}",
    "msub": "{0}_{1}",
    "msubsup": "{0}_{1}^{2}",
    "munder": "{0}_{1} ",
    "mover": "{0}^{1} ",
    "munderover": "{0}_{1}^{2} ",
    "mroot": "{1}√{0}",
}


def _as_one(text: str) -> str:
    text = text.strip()
    is_bracketed = text.startswith("(") and text.find(")") == len(text) - 1
    return text if len(text) < 2 or text.isalnum() or is_bracketed else f"({text})"


def office_math(element: Element | None) -> str:
    if element is None or (name := name_of(element)) in ("del", "moveFrom") or name.endswith("Pr"):
        return ""
    if name == "t":
        return element.text or ""
    if name in _OFFICE_FORMS:
        parts = ("e", "num", "den", "sup", "sub", "lim", "fName", "deg")
        return _OFFICE_FORMS[name].format_map({part: _as_one(office_math(child(element, part))) for part in parts})

    def sign(setting: str, usual: str) -> str:
        return attribute(child(element, f"{name}Pr", setting), "val", usual)

    if name == "d":
        inner = sign("sepChr", "|").join(map(office_math, children(element, "e")))
        return sign("begChr", "(") + inner + sign("endChr", ")")
    if name == "nary":
        limits = ((mark, _as_one(office_math(child(element, part)))) for mark, part in (("_", "sub"), ("^", "sup")))
        operator = sign("chr", "∫") + "".join(mark + limit for mark, limit in limits if limit)
        return f"{operator} {office_math(child(element, 'e'))}"
    between = {"m": "; ", "eqArr": "; ", "oMathPara": "; ", "mr": ", "}.get(name, "")
    return between.join(filter(None, map(office_math, element)))


def mathml(element: Element) -> str:
    if (name := name_of(element)) in ("", "annotation", "annotation-xml"):
        return ""
    parts = [mathml(each) for each in element]
    if name in _MATHML_FORMS:
        return _MATHML_FORMS[name].format(*map(_as_one, parts), "", "", "")
    text = (element.text or "").strip() + {"mtable": "; ", "mtr": ", "}.get(name, "").join(parts)
    return {"msqrt": f"√{_as_one(text)}", "mfenced": f"({text})"}.get(name, text)
