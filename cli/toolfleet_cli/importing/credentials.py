"""Tells which values may be credentials. A harmless value in a Secret costs little, so doubt counts as yes."""

import re

_WORDS = (
    "key(?!word|board|space)|token(?!s|iz)|secret|passw|"
    "passphrase|credential|cookie|bearer|authoriz|signature|webhook|private|connection.?string"
)
_SHORT_WORDS = "pass|pwd|pw|pat|pin|auth|sig|dsn|jwt|session|creds|salt"
_NAME = re.compile(rf"{_WORDS}|(?<![a-z])({_SHORT_WORDS})(?![a-z])", re.IGNORECASE)
_SETTING = re.compile(r"""([-\w]{1,64})["']?(?:\s{0,3}[=:]|\s)\s{0,3}\S""")
_USER_INFO = re.compile(r"://(?!git@)[^/\s]{0,2048}@|:[^\s/:@]{1,2048}@[\w(]")
_PREFIX = re.compile(r"\b(sk|pk|rk|gh[pousr]|github_pat|glpat|xox[a-z]|hf|npm|pypi|ntn|tvly)[-_][-\w]{8}")
_PATH = re.compile(r"[/~]|\.\.?([/\\]|$)|[A-Za-z]:[/\\]|\\\\|\$\{(workspace|userHome|(env:)?HOME\}/)|%[A-Z]+%|file:")
_ORDINARY = re.compile(r"[a-z]{1,20}|[A-Z]{1,12}|([A-Z]?[a-z]{2,12})([A-Z][a-z]{2,12}){0,3}|\d{1,8}|\w{1,4}")


def is_path(word: str) -> bool:
    return bool(_PATH.match(word))


def names_a_secret(name: str) -> bool:
    return bool(_NAME.search(name))


def embeds_a_secret(text: str) -> bool:
    """For a URL, a package or a path, in which odd words are common."""
    random = any(re.search(r"\d", run) and not run.isdigit() for run in re.findall(r"[A-Za-z0-9]{12,}", text))
    settings = re.findall(r"[?&;#]([-\w]{1,64})=[^&]", text)
    return random or bool(_USER_INFO.search(text) or _PREFIX.search(text)) or any(map(names_a_secret, settings))


def is_secret(name: str, value: str) -> bool:
    """`name` is the variable, header or option that the value belongs to."""
    if value.lower() in ("", "true", "false"):
        return False
    if names_a_secret(name) and not (is_path(value) and re.search("file|path|dir|application", name, re.IGNORECASE)):
        return True
    if is_path(value) and not re.search(r"^/[A-Za-z0-9]{12}|\s-|[=+]", value):  # base64 can start with a slash too
        return False
    if embeds_a_secret(value):
        return True
    labelled = any(map(names_a_secret, re.findall(rf"(?<![-\w])(?={_SETTING.pattern})", value)))
    return labelled or not all(map(_ORDINARY.fullmatch, re.findall("[A-Za-z0-9]+", value)))
