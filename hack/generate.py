"""Writes every generated file. With --check, fails if one is out of date."""

import json
import sys
from pathlib import Path

import yaml

from hack import crds

ROOT = Path(__file__).parent.parent
NOTICE = "Written by `make generate`. Do not edit."


def files() -> dict[str, str]:
    generated = {}
    for kind in crds.KINDS:
        unaliased = json.loads(json.dumps(crds.definition(kind)))
        text = f"# {NOTICE}\n{yaml.safe_dump(unaliased, sort_keys=False, width=120)}"
        generated[f"crds/{kind.plural}.yaml"] = generated[f"charts/toolfleet/definitions/{kind.plural}.yaml"] = text
    return generated


def main() -> None:
    stale = {
        path: text for name, text in files().items() if not (path := ROOT / name).exists() or path.read_text() != text
    }
    if stale and sys.argv[1:] == ["--check"]:
        sys.exit(f"Out of date; run `make generate`: {', '.join(str(path.relative_to(ROOT)) for path in stale)}")
    for path, text in stale.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)


if __name__ == "__main__":
    main()
