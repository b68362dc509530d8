"""Turns an entry into the spec of an MCPServer, with its credentials set apart for a Secret."""

import base64
import re
from urllib.parse import unquote, urlsplit

from toolfleet_api import egress
from toolfleet_api.config import Json
from toolfleet_cli.importing import credentials
from toolfleet_cli.importing.entry import CannotImport, Entry
from toolfleet_cli.importing.placeholders import PLACEHOLDER, filled

_OPEN_PASSWORD = re.compile(rf"(://[^/\s:@]*):{PLACEHOLDER.pattern}@")  # a URL with a placeholder for its password
_LOOPBACK = re.compile(r"\b(localhost|127\.0\.0\.1|0\.0\.0\.0|host\.docker\.internal)\b|\[::1\]")
_PROVIDED = ("HOME", "PATH")  # a server has its own, so `"HOME": "${HOME}"` needs no counterpart
_FIRST = ("image", "uvx", "npx", "url", "command", "args")


class Conversion:
    def __init__(self, entry: Entry, name: str, with_secrets: bool) -> None:
        self._entry, self._name, self._with_secrets = entry, name, with_secrets
        self._env: dict[str, Json] = {}
        self.secret_name = f"{name}-credentials"
        self.secrets: dict[str, str | None] = {}  # None: the file does not have the value
        self.notes = entry.notes

    def spec(self) -> Json:
        entry = self._entry
        spec = entry.spec | (self._remote(entry.url) if entry.url else self._process())
        return {key: spec[key] for key in (*_FIRST, *spec) if spec.get(key)}

    def _remote(self, written: str) -> Json:
        url, headers = filled(written), self._entry.headers
        if PLACEHOLDER.search(url) or "{" in url:
            raise CannotImport("its URL has a variable; fill that in, and import again.")
        parts = urlsplit(url)
        if ":" in parts.netloc and re.search("[^/]@", url.partition(parts.netloc)[2]):
            raise CannotImport(
                "its URL seems to have a password with /, ? or # in it; write those as %2F, %3F and %23."
            )
        if parts.username or parts.password:
            pair = f"{unquote(parts.username or '')}:{unquote(parts.password or '')}"
            headers = {"Authorization": f"Basic {base64.b64encode(pair.encode()).decode()}"} | headers
        url = parts._replace(netloc=parts.netloc.rpartition("@")[2], fragment="").geturl()
        self._check_public(
            "URL", f"{parts.path}?{parts.query}", known=_has_secret_default(re.sub("://[^/]*@", "", written))
        )
        self._note_place(url)
        if not headers:
            self.notes.append("If it asks for a sign-in, add spec.headers or spec.oauth.")
        return {"url": url, "headers": [self._header(*header) for header in headers.items()], "workingDir": None}

    def _header(self, name: str, value: str) -> Json:
        value = self._filled(value)
        if not (PLACEHOLDER.search(value) or self._is_secret(name, value)):
            return {"name": name, "value": value}
        scheme = re.match(r"((Bearer|Basic|Token) +)?", value, re.IGNORECASE)
        assert scheme
        rest = value[scheme.end() :]
        whole = PLACEHOLDER.fullmatch(rest)
        key = self._keep(whole[1] if whole else name, None if PLACEHOLDER.search(rest) else rest)
        if scheme[0]:
            self.notes.append(f"The manifest puts {scheme[2]} before the value of {key}, so leave it out there.")
        return {"name": name} | ({"value": scheme[0]} if scheme[0] else {}) | {"secretKeyRef": self._reference(key)}

    def _process(self) -> Json:
        entry, spec = self._entry, self._entry.spec
        for name, value in entry.env.items():
            if not (name in _PROVIDED and (whole := PLACEHOLDER.fullmatch(value)) and whole[1] == name):
                self._variable(name, self._filled(value))
        source = spec.get("uvx") or spec.get("npx") or {}
        for package in [source["package"], *source.get("with", [])] if source else []:
            self._check_public("package", re.sub(r"[@#][0-9a-f]{7,40}$", "", package) if "://" in package else "")
            if re.match(r"git[+:]|github:|.*\bgit\+", package):
                self.notes.append("It installs from a Git repository, which may need git; a released package is safer.")
        made: Json = {}
        if not source and "image" not in spec:
            made["image"] = f"registry.invalid/{self._name}:replace-me"
            self.notes.append(
                "It runs a program of this machine, as local mode can. For a cluster, put it in spec.image."
            )
        elif "image" in spec and not spec["command"]:
            self.notes.append("Local mode runs no image; it would need spec.command.")
        if source and spec.pop("workingDir", None):
            self.notes.append("Its working directory does not carry over.")
        made["workingDir"] = filled(spec.get("workingDir") or "")
        made["command"] = [self._word("", word, 0) for word in spec.get("command", [])]
        before = ["", *entry.words]
        made["args"] = [self._word(before[at], word, at + 1) for at, word in enumerate(entry.words)]
        self.notes.append(self._egress_note())
        return made | {"env": list(self._env.values())}

    def _variable(self, name: str, value: str) -> None:
        if PLACEHOLDER.fullmatch(value) and not credentials.is_path(value):
            self._from_secret(name, None)
        elif self._is_secret(name, value):
            self._from_secret(name, None if PLACEHOLDER.search(value) else value)
        else:
            self._env[name] = {"name": name, "value": self._literal(value)}

    def _word(self, before: str, word: str, position: int) -> str:
        """A credential in an argument reaches it through a variable."""
        word = self._filled(word)
        option, prefix = _option_of(before, word)
        value = word.removeprefix(prefix)
        if PLACEHOLDER.fullmatch(value) or not (word in self._entry.secret or self._is_secret(option, value)):
            return prefix + self._literal(value)
        name = _identifier(option)
        if name in self._env or not credentials.names_a_secret(name):  # never PATH, for --path
            name = f"ARGUMENT_{position}"
        self._from_secret(name, None if PLACEHOLDER.search(value) else value)
        return f"{prefix}$({name})"

    def _literal(self, text: str) -> str:
        """The text as a pod's spec spells it."""

        def variable(found: re.Match[str]) -> str:
            if (name := _identifier(found[1])) not in self._env:
                self._from_secret(name, None)
            return f"$({name})"

        self._note_place(text)
        return PLACEHOLDER.sub(variable, re.sub(r"\$(?=[$(])", "$$", text))

    def _filled(self, text: str) -> str:
        value = filled(text)
        if _has_secret_default(text):
            self._entry.secret.add(value)
        return value

    def _is_secret(self, name: str, value: str) -> bool:
        rest = PLACEHOLDER.sub("", _OPEN_PASSWORD.sub(r"\1/", value))
        return value in self._entry.secret or credentials.is_secret(name, value if credentials.is_path(value) else rest)

    def _from_secret(self, name: str, value: str | None) -> None:
        self._env[name] = {"name": name, "valueFrom": {"secretKeyRef": self._reference(self._keep(name, value))}}

    def _keep(self, name: str, value: str | None) -> str:
        key = _identifier(name)
        while self.secrets.setdefault(key, value) != value:
            key += "_"
        return key

    def _reference(self, key: str) -> Json:
        return {"name": self.secret_name, "key": key}

    def _check_public(self, what: str, text: str, known: bool = False) -> None:
        if known or credentials.embeds_a_secret(text):
            if not self._with_secrets:
                raise CannotImport(
                    f"its {what} seems to hold a credential, for which a Secret cannot stand in. "
                    "Move that to a header or a variable, or accept it in the manifest with --with-secrets."
                )
            self.notes.append(f"Its {what} seems to hold a credential, which everyone who can read the MCPServer sees.")

    def _note_place(self, text: str) -> None:
        own_files = "image" in self._entry.spec  # then a path is one in the image
        if credentials.is_path(text) and not own_files:
            self.notes.append(f"The path {text} is on this machine; a pod needs a volume or an image with those files.")
        elif found := _LOOPBACK.search(text):
            self.notes.append(f"It refers to {found[0]}, which in a cluster is not this machine.")

    def _egress_note(self) -> str:
        hosts = set()
        for value in (*self._entry.env.values(), *self._entry.words):
            found = re.search(r"\b(https?|postgres(?:ql)?)://(?:[^\s/]*@)?([-a-z0-9.]+)(:\d+)?(?![^/?\s])", value)
            if found and value not in self._entry.secret and not _LOOPBACK.match(found[2]):
                host = found[2] + (found[3] or {"https": "", "http": ":80"}.get(found[1], ":5432"))
                if re.match(egress.PATTERN, host) and not credentials.embeds_a_secret(host):
                    hosts.add(host)
        likely = f", probably {', '.join(sorted(hosts))}" if hosts else ""
        return f"In a cluster it reaches no network until spec.sandbox.egress lists the hosts that it needs{likely}."


def _has_secret_default(text: str) -> bool:
    """As in `${DB_PASSWORD:-word}`, where filling it in loses the hint that the name gives."""
    return any(credentials.is_secret(name, default) for name, default in PLACEHOLDER.findall(text))


def _option_of(before: str, word: str) -> tuple[str, str]:
    """The option whose value the word holds, and the part of the word that comes before that value."""
    if credentials.takes_a_password(before):
        return before, ""
    if found := re.match(r"(--?[-\w.]+)=", word):
        return found[1], found[0]
    if credentials.has_password_attached(word):
        return word[:2], word[:2]
    if re.fullmatch(r"--?[a-zA-Z][-a-z0-9]*", word) and not credentials.embeds_a_secret(word):
        return "", word
    return before if re.fullmatch(r"--?[-\w.]+", before) else "", ""


def _identifier(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9]+", "_", name).strip("_").upper() or "VALUE"
