"""Tells which values may be credentials. A harmless value in a Secret costs little, so doubt counts as yes."""

import re

_WORDS = (
    "key(?!word|board|space)|token(?!iz)|secret|credential|cookie|bearer|authoriz|signature|webhook|private|"
    "connection.?string"
)
_SHORT_WORDS = "pat|pin|auth|sig|dsn|jwt|session|creds?|salt|otp|login|mnemonic"
# These are often glued to a prefix, as in DBPASS and MYSQLPWD.
_PASSWORD = r"passw|pass(phrase|code)|(?<!by)(?<!com)pass(e?s|e)?(?![a-z])|p(wd?|sw|swd|wrd|word|sk)(?![a-z])|"
_PASSWORD += "kennwort|senha|contrase|密码|密钥"
_NAME = re.compile(rf"{_WORDS}|{_PASSWORD}|(?<![a-z])({_SHORT_WORDS})(?![a-z])", re.IGNORECASE)
_FILE_NAME = re.compile(r"(file|path|dir|directory|application.credentials)$", re.IGNORECASE)
_USER_NAME = re.compile(r"^-u$|user|account", re.IGNORECASE)
# The key and password options of mysql, redis-cli, ldapsearch, sqlcmd and the like.
_TERSE = ("-k", "-K", "-p", "-P", "-t", "-a", "-w")
_TERSE_IN_SCRIPT = re.compile(r"\s-[kpP]\s?(?!\d{1,5}\b)[^-\s]")
_SETTING = re.compile(r"""([-\w]{1,64})["']?(?:\s{0,3}[=:]|\s)\s{0,3}\S""")
_USER_INFO = re.compile(
    r"://(?!git@)[^/\s]{0,2048}@"
    r"|://[^/\s:]{0,256}:(?!\d{1,5}/).{1,256}@"  # with a password that should have been escaped
    r"|:[^\s/:@]{1,2048}@[\w(]"
    r"|(^|thin:)\w{1,256}/\w{1,256}@(?!latest|\d+(\.\d+){0,2}$)"  # Oracle's form
)
_PREFIX = re.compile(r"\b(sk|pk|rk|gh[pousr]|github_pat|glpat|xox[a-z]|hf|npm|pypi|ntn|tvly)[-_][-\w]{8}")
_PATH = re.compile(r"[/~]|\.\.?([/\\]|$)|[A-Za-z]:[/\\]|\\\\|\$\{workspace|%[A-Z]+%|file:")
_ORDINARY = re.compile(r"[a-z]{1,20}|[A-Z]{1,12}|([A-Z]?[a-z]{2,12})([A-Z][a-z]{2,12}){0,3}|\d{1,8}|\w{1,4}")


def is_path(word: str) -> bool:
    return bool(_PATH.match(word))


def names_a_secret(name: str) -> bool:
    return bool(_NAME.search(name) or _NAME.search(re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name)))


def takes_a_password(option: str) -> bool:
    """Then the next word is one, even if it looks like an option."""
    return bool(re.fullmatch(rf"/?(?!-*no-)[-\w.]{{0,64}}({_PASSWORD})(or)?d?", option, re.IGNORECASE))


def has_password_attached(word: str) -> bool:
    """As in mysql's `-pWORD`, but not in a Go program's `-port`."""
    named = re.match(r"-p(ort|ath|rofile|roject|roto|roxy|refix|retty|ass|wd?\b|\d{1,5}$)", word)
    return bool(re.match(r"-[pP][^=]", word) and not named)


def embeds_a_secret(text: str) -> bool:
    """For a URL, a package or a path, in which odd words are common."""
    random = any(re.search(r"\d", run) and not run.isdigit() for run in re.findall(r"[A-Za-z0-9]{12,}", text))
    settings = re.findall(r"[?&;#]([-\w]{1,64})=[^&]", text)
    return random or bool(_USER_INFO.search(text) or _PREFIX.search(text)) or any(map(names_a_secret, settings))


def is_secret(name: str, value: str) -> bool:
    """`name` is the variable, header or option that the value belongs to."""
    if value.lower() in ("", "true", "false"):
        return False
    if _name_tells(name, value):
        return True
    # Base64 can start with a slash too, and so does an option on Windows.
    if is_path(value) and not re.search(r"^/[A-Za-z0-9]{12}|^/\w+:|\s-|[=+]", value):
        return False
    if embeds_a_secret(value) or _TERSE_IN_SCRIPT.search(value):
        return True
    labelled = any(map(names_a_secret, re.findall(rf"(?<![-\w])(?={_SETTING.pattern})", value)))
    return labelled or not all(map(_ORDINARY.fullmatch, re.findall("[A-Za-z0-9]+", value)))


def _name_tells(name: str, value: str) -> bool:
    if name in _TERSE:  # these can stand for a port, a transport, an address or a directory as well
        return not (
            re.fullmatch(r"\d{1,5}|stdio|sse|http|(\d+\.){3}\d+(:\d+)?", value) or (name == "-w" and is_path(value))
        )
    if (is_path(value) and _FILE_NAME.search(name)) or (value.isdigit() and "tokens" in name.lower()):
        return False
    return names_a_secret(name) or bool(_USER_NAME.search(name) and re.match(r"[^\s:]+:\S", value))
