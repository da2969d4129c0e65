"""Schemas by their id, from a Schema Registry's REST interface."""

import base64
import json
import ssl
from http.client import HTTPException
from typing import Any
from urllib.error import HTTPError
from urllib.parse import quote
from urllib.request import Request, urlopen

from unflip_connectors.kafka.client import Refused, Unavailable
from unflip_connectors.kafka.topic import Topic, persist
from unflip_records.errors import InputError

_TIMEOUT_SECONDS = 5.0
_NOT_FOUND = (40401, 40402, 40403)  # the subject, the version, the schema
_PASSING = (408, 429)


class Registry:
    """Its text is the registry's address, which holds no secret."""

    def __init__(self, url: str, topic: Topic) -> None:
        self._url, self._topic = url.rstrip("/"), topic
        options = topic.options
        self._tls = None
        if url.startswith("https"):
            try:
                self._tls = ssl.create_default_context(cafile=options.get("schema_registry_cafile"))
            except ssl.SSLError:
                raise InputError("schema_registry_cafile holds no PEM certificate.") from None
        self._authorization = None
        if token := options.get("schema_registry_token"):
            self._authorization = f"Bearer {token}"
        elif user := options.get("schema_registry_username"):
            login = f"{user}:{options['schema_registry_password']}"
            self._authorization = f"Basic {base64.b64encode(login.encode()).decode()}"
        try:
            persist(lambda left: self._get("schemas/ids/1", left), topic.start_timeout)
        except (Refused, Unavailable) as trouble:
            raise InputError(
                f"{trouble}. Check --schema-registry, and its schema_registry_* options."
            ) from None

    def __str__(self) -> str:
        return f"the Schema Registry at {self._url}"

    def schemas(self, number: int) -> list[dict[str, Any]] | None:
        """A schema, after all that it refers to. None if the registry lacks any of them."""
        found: dict[str, dict[str, Any] | None] = {}

        def visit(path: str) -> None:
            found[path] = None
            if (entry := self._get(path, _TIMEOUT_SECONDS)) is None:
                return
            for reference in entry.get("references") or ():
                subject = quote(reference["subject"], safe="")
                if (other := f"subjects/{subject}/versions/{reference['version']}") not in found:
                    visit(other)
            del found[path]
            found[path] = entry

        visit(f"schemas/ids/{number}")
        return list(filter(None, found.values())) if all(found.values()) else None

    def _get(self, path: str, timeout: float) -> dict[str, Any] | None:
        request = Request(f"{self._url}/{path}", headers={"Accept": "application/json"})
        if self._authorization:  # A redirect must not carry the password to another host.
            request.add_unredirected_header("Authorization", self._authorization)
        try:
            try:
                answer = urlopen(request, timeout=timeout, context=self._tls)
            except HTTPError as error:
                answer = error
            with answer:
                status, body = answer.status, _object(answer.read())
        except (OSError, HTTPException, ValueError) as error:
            cause = self._topic.without_secrets(str(getattr(error, "reason", error)))
            raise Unavailable(f"{self} does not answer: {cause}") from None
        if status == 200 and isinstance(body.get("schema"), str):
            return body
        if body.get("error_code") in _NOT_FOUND:
            return None
        trouble = Unavailable if status >= 500 or status in _PASSING else Refused
        raise trouble(f"{self} answers with HTTP status {status} and no schema")


def _object(body: bytes) -> dict[str, Any]:
    try:
        found = json.loads(body)
    except ValueError:
        return {}
    return found if isinstance(found, dict) else {}
