"""Lists a Service's EndpointSlices, and then follows their changes.

A watch that ends cleanly is taken up where it ended. After anything else the slices are listed anew, and
until that works the channels keep the endpoints that they have.
"""

import contextlib
import http.client
import random
import re
from http import HTTPStatus

from grpc_steady._resolver.resolver import LookupFailed
from grpc_steady._resolver.schemes.kubernetes import api
from grpc_steady._resolver.schemes.kubernetes.slices import Json, Service, Slices
from grpc_steady._resolver.watching import Run
from grpc_steady._support.clock import now

# A frozen API server looks like a quiet one. So it is asked to end each watch after a time in this range.
WATCH_SECONDS = (30, 60)
# When a backend fails although the watch has said nothing for this long, the watch may be what is broken.
SUSPECT_AFTER = 10.0

ROLE = (
    "{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: endpointslice-reader, "
    "namespace: NAMESPACE}, rules: [{apiGroups: [discovery.k8s.io], resources: [endpointslices], "
    "verbs: [list, watch]}]}"
)


class SliceWatcher:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._resume: tuple[Slices, str] | None = None
        self._heard_at = now()

    def __call__(self, run: Run) -> None:
        address = api.server_address()
        if address is None:
            raise LookupFailed(self._outside_a_pod())
        if self._service.namespace is None:
            self._service = self._service._replace(namespace=api.account_file("namespace"))
        server = api.Api(address)
        run.on_stop(server.interrupt)
        try:
            slices, version = self._resume or self._list(server, "IPv6" if ":" in address[0] else "IPv4")
            self._resume, self._heard_at = (slices, version), now()
            run.report(slices.resolution())
            run.on_hint = lambda: self._suspect(server)
            self._watch(server, run, slices, version)
        except Exception as error:
            if server.interrupted:
                return
            self._resume = None
            if not (isinstance(error, api.Refused) and error.status == HTTPStatus.GONE):
                raise LookupFailed(self._explain(error, address)) from error

    def _suspect(self, server: api.Api) -> None:
        if now() - self._heard_at > SUSPECT_AFTER:
            server.interrupt()

    @property
    def _request(self) -> tuple[str, dict[str, str]]:
        path = f"/apis/discovery.k8s.io/v1/namespaces/{self._service.namespace}/endpointslices"
        return path, {"labelSelector": f"kubernetes.io/service-name={self._service.name}"}

    def _list(self, server: api.Api, first_family: str) -> tuple[Slices, str]:
        listing, slices = server.get(*self._request), Slices(self._service, first_family)
        for item in listing["items"] or ():
            slices.put(item)
        return slices, _version(listing)

    def _watch(self, server: api.Api, run: Run, slices: Slices, version: str) -> None:
        (path, query), seconds = self._request, random.randint(*WATCH_SECONDS)
        query |= {
            "watch": "true",
            "resourceVersion": version,
            "allowWatchBookmarks": "true",
            "timeoutSeconds": str(seconds),
        }
        with contextlib.closing(server.stream(path, query, seconds + api.ANSWER_WITHIN)) as events:
            for event in events:
                kind, data = event["type"], event["object"]
                if kind == "ERROR":
                    raise api.Refused(data["code"], str(data.get("message")))
                if kind in ("ADDED", "MODIFIED"):
                    slices.put(data)
                elif kind == "DELETED":
                    slices.delete(data)
                self._resume, self._heard_at = (slices, _version(data)), now()
                if kind != "BOOKMARK":
                    run.report(slices.resolution())

    def _explain(self, error: Exception, address: tuple[str, int]) -> str:
        server = f"the Kubernetes API server at {address[0]} port {address[1]}"
        match error:
            case LookupFailed():
                return str(error)
            case api.Refused(status=HTTPStatus.FORBIDDEN):
                return self._missing_rights(error.message)
            case api.Refused():
                return f"{server} answered {error}"
            case TimeoutError():
                return f"{server} did not answer in time"
            case OSError() | http.client.HTTPException():
                return f"the connection to {server} failed: {str(error) or type(error).__name__}"
        return f"{server} sent something other than EndpointSlices: {error!r:.200}"

    def _missing_rights(self, message: str) -> str:
        namespace = str(self._service.namespace)
        user = re.search(r"system:serviceaccount:([a-z0-9-]{1,63}):([a-z0-9.-]{1,253})", message)
        home, account = user.groups() if user else ("NAMESPACE", "ACCOUNT")
        return (
            f"the pod may not list and watch EndpointSlices in the namespace {namespace} (403). "
            f"Apply this Role: {ROLE.replace('NAMESPACE', namespace)} and bind it: "
            f"kubectl create rolebinding {account}-endpointslice-reader "
            f"--namespace {namespace} --role endpointslice-reader "
            f"--serviceaccount {home}:{account}"
        )

    def _outside_a_pod(self) -> str:
        name, namespace, port = self._service
        return (
            "kubernetes:/// works only in a pod, and KUBERNETES_SERVICE_HOST is not set. "
            f"The DNS form is {name}.{namespace or 'NAMESPACE'}.svc.cluster.local.:"
            f"{port if isinstance(port, int) else 'PORT'}"
        )


def _version(data: Json) -> str:
    return str(data["metadata"]["resourceVersion"])
