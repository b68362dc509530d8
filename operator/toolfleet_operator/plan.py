"""What a reconcile has decided that a workload should be."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from toolfleet_api.config import Config, Json, Problem
from toolfleet_api.grants import Resource
from toolfleet_api.workload import Storage
from toolfleet_operator.routes import Ways


@dataclass
class Plan:
    resource: Resource
    template: Json | None  # None keeps the Deployment's
    replicas: int
    exclusive: bool
    configs: Mapping[str, Config]  # by revision
    ways: Ways
    files: dict[str, bytes] = field(default_factory=dict)
    targets: list[Resource] = field(default_factory=list)
    storage: Storage | None = None
    problem: Problem | None = None  # what keeps the spec from taking effect
    frozen: bool = False  # the Deployment's template is not fit to start more pods
