"""Keeps what servers and users say inert wherever it is shown."""

import re

LABEL = r"[a-z0-9]([-a-z0-9]*[a-z0-9])?"  # one label of a DNS name

# Control characters, and the invisible ones that reorder or hide text.
_ACTIVE = re.compile(
    r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u200b\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff\U000e0000-\U000e007f]"
)


def inert(text: str) -> str:
    """The text with whatever a terminal would act on spelt out. Tabs and line feeds stay."""
    return _ACTIVE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def one_line(text: str, limit: int = 300) -> str:
    line = inert(" ".join(text[: limit * 4].split()))
    return line if len(line) <= limit else f"{line[: limit - 1]}…"
