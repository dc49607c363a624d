"""Damages `.pto` text: as a slip of the editor would, or so that it still parses."""

import re

_PIECE = re.compile(r"\s+|[%@^!#]?[\w.]+|.")
_STRANGE = ["-1", "1e999", "9" * 30, "true", '"', "\0", "é", "٣", "[]", "{}", "<>", "()", "unit"]
_NUMBERS = [0, 1, -1, 3, 31, 33, 255, 4097, 65537, -(2**31), 2**31 - 1, 2**40, 2**63 - 1]
_ELEMENT = r"(?<![A-Za-wyz_%])(?:b?f16|f32|[su]?i(?:8|16|32|64)|index)\b"
_KINDS = (
    r"%[\w#]+",
    r"!pto\.\w+<[^<>]*>|!\w+\b(?!\.)",
    r"\bpto\.[a-z_.0-9]+(?=[ \[])",
    r"\barith\.\w+",
    r'"\w+"|<[A-Z_0-9]+>',
    r"\b(?:vec|mat|left|right|acc|gm|ub|l1|l0[abc])\b",
    r"\b(?:row_major|col_major|none_box)\b",
    r"\{\w+ = [^{}\n]*\}",
)
"""Each finds parts of a kernel that can stand in for one another."""


def _replace_one(text, pattern, choices, generator):
    found = list(re.finditer(pattern, text))
    if not found:
        return text
    start, end = generator.choice(found).span()
    return text[:start] + str(generator.choice(choices)) + text[end:]


def scramble(text, generator):
    pieces = _PIECE.findall(text)
    at = generator.randrange(len(pieces))
    if generator.random() < 0.3:
        del pieces[at : at + generator.choice([1, 2, 3, 8, 30])]
    else:
        pieces[at] = generator.choice(generator.choice([pieces, _STRANGE]))
    return "".join(pieces)


def swap_alike(text, generator):
    pattern = generator.choice(_KINDS)
    return _replace_one(text, pattern, re.findall(pattern, text), generator)


def swap_operand(text, generator):
    """For a value that is defined further up."""
    use = generator.choice(list(re.finditer(r"%\w+\b(?!:| =)", text)))
    earlier = re.findall(r"%\w+(?= =|:)", text[: use.start()]) or ["%x"]
    return text[: use.start()] + generator.choice(earlier) + text[use.end() :]


def change_count(text, generator):
    """One operand fewer or more, or no name for a result."""
    pattern, replacement = generator.choice(
        [(r", %\w+\b(?!:)", ""), (r", (%\w+)\b(?!:)", r", \1, \1"), (r"%\w+ = (?=\w+\.)", "")]
    )
    found = list(re.finditer(pattern, text))
    if not found:
        return text
    match = generator.choice(found)
    return text[: match.start()] + match.expand(replacement) + text[match.end() :]


def change_constant(text, generator):
    return _replace_one(text, r"(?<=constant )-?\d+", _NUMBERS, generator)


def change_size(text, generator):
    return _replace_one(text, r"\d+(?=x)|(?<==)\d+|(?<== )\d+", _NUMBERS, generator)


def change_element(text, generator):
    elements = ["f16", "f32", "f64", "i1", "i8", "ui16", "i32", "i64", "index"]
    return _replace_one(text, _ELEMENT, elements, generator)


def move_line(text, generator):
    lines = text.split("\n")
    line = lines.pop(generator.randrange(len(lines)))
    for _ in range(generator.randrange(3)):
        lines.insert(generator.randrange(len(lines)), line)
    return "\n".join(lines)


MUTATIONS = (
    scramble,
    swap_alike,
    swap_operand,
    change_count,
    change_constant,
    change_size,
    change_element,
    move_line,
)


def mutated(text, generator):
    """The text without its comments, and with one or two mutations."""
    text = re.sub(r"//.*", "", text)
    for mutation in generator.choices(MUTATIONS, k=generator.choice([1, 1, 2])):
        text = mutation(text, generator)
    return text
