"""The Kubernetes API, with plain dicts."""

from collections.abc import AsyncIterator
from typing import Any

import aiohttp
import msgspec
from kubernetes.aio.client import ApiClient

from toolfleet_api.config import Json
from toolfleet_api.names import GROUP
from toolfleet_operator import metrics
from toolfleet_operator.kinds import POD, Kind

MANAGER = "toolfleet"
_METADATA_ONLY = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"


class ApiError(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class Kube:
    def __init__(self, client: ApiClient) -> None:
        self._client = client

    async def session(self) -> tuple[str, aiohttp.ClientSession]:
        """The server's URL, and a session with today's token. kopf asks for another when that expires."""
        _, server, headers, _, _ = await self._client.param_serialize("GET", "", auth_settings=["BearerToken"])
        connector = aiohttp.TCPConnector(limit=0, ssl=self._client.rest_client.ssl_context)
        return server, aiohttp.ClientSession(connector=connector, headers=headers)

    async def request(
        self, method: str, path: str, body: object = None, headers: dict[str, str] | None = None, **query: str
    ) -> Json:
        _, url, signed, _, _ = await self._client.param_serialize(
            method,
            path,
            query_params=[pair for pair in query.items() if pair[1]],
            header_params=headers,
            auth_settings=["BearerToken"],
        )
        response: Any = await self._client.call_api(method, url, signed, body, _request_timeout=30)
        content = await response.read()
        metrics.API_REQUESTS.labels(method, "leases" if "/leases" in path else "other").inc()
        if response.status >= 400:
            message = msgspec.json.decode(content).get("message") if content.startswith(b"{") else response.reason
            raise ApiError(response.status, str(message))
        return msgspec.json.decode(content, type=Json)

    async def unless_gone(self, method: str, path: str, body: object = None, kind: str = "json") -> Json | None:
        try:
            return await self.request(method, path, body, {"Content-Type": f"application/{kind}"})
        except ApiError as error:
            if error.status != 404:
                raise
            return None

    async def get(self, kind: Kind, namespace: str, name: str) -> Json | None:
        return await self.unless_gone("GET", kind.path(namespace, name))

    async def patch(self, kind: Kind, namespace: str, name: str, patch: Json) -> Json | None:
        return await self.unless_gone("PATCH", kind.path(namespace, name), patch, "merge-patch+json")

    async def delete(self, kind: Kind, metadata: Json) -> None:
        options = {"preconditions": {"uid": metadata["uid"]}, "propagationPolicy": "Background"}
        await self.unless_gone("DELETE", kind.path(metadata["namespace"], metadata["name"]), options)

    async def apply(self, kind: Kind, body: Json, subresource: str = "") -> Json:
        path = kind.path(body["metadata"]["namespace"], body["metadata"]["name"]) + subresource
        headers = {"Content-Type": "application/apply-patch+yaml"}
        return await self.request("PATCH", path, body, headers, fieldManager=MANAGER, force="true")

    async def each(self, kind: Kind, namespace: str | None, metadata_only: bool = False) -> AsyncIterator[Json]:
        query = {"labelSelector": kind.labels, "fieldSelector": kind.fields, "limit": "200"}
        while True:
            headers = {"Accept": _METADATA_ONLY} if metadata_only else {}
            page = await self.request("GET", kind.path(namespace), None, headers, **query)
            for item in page["items"] or ():
                yield {"apiVersion": kind.api_version, "kind": kind.name} | item
            if not (more := page["metadata"].get("continue")):
                return
            query["continue"] = more

    async def refresh_volumes(self, pod: Json, mark: str) -> None:
        """A new annotation makes the kubelet update the pod's files now, not in a minute."""
        patch = {"metadata": {"annotations": {f"{GROUP}/config": mark}}}
        await self.patch(POD, pod["metadata"]["namespace"], pod["metadata"]["name"], patch)
