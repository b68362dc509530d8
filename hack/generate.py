"""Writes every generated file. With --check, fails if one is out of date."""

import json
import sys
from pathlib import Path

import yaml

from hack import crds, reference
from hack.chart_values import Values
from hack.dashboard import dashboard

ROOT = Path(__file__).parent.parent
NOTICE = "Written by `make generate`. Do not edit."


def _yaml(value: object) -> str:
    without_aliases = json.loads(json.dumps(value))
    return yaml.safe_dump(without_aliases, sort_keys=False, width=120)


def files() -> dict[str, str]:
    generated = {}
    for kind in crds.KINDS:
        text = f"# {NOTICE}\n{_yaml(crds.definition(kind))}"
        generated[f"crds/{kind.plural}.yaml"] = generated[f"charts/toolfleet/definitions/{kind.plural}.yaml"] = text
    defaults = Values().model_dump(by_alias=True, exclude={"global_"})
    generated["charts/toolfleet/values.yaml"] = (
        f"# {NOTICE} docs/reference/chart.md explains each value.\n{_yaml(defaults)}"
    )
    generated["charts/toolfleet/values.schema.json"] = json.dumps(Values.model_json_schema(), indent=1) + "\n"
    generated["charts/toolfleet/monitoring/dashboard.json"] = json.dumps(dashboard(), indent=1) + "\n"
    pages = {kind.__name__.lower(): reference.resource(kind) for kind in crds.KINDS}
    pages |= {"chart": reference.chart(), "command": reference.command()}
    return generated | {f"docs/reference/{name}.md": f"<!-- {NOTICE} -->\n{page}" for name, page in pages.items()}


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
