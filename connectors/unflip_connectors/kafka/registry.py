"""The Schema Registry: its prefix on messages, and schemas by id from its REST interface."""

import base64
import json
import ssl
from contextlib import suppress
from http.client import HTTPException
from typing import Any
from urllib.error import HTTPError
from urllib.parse import quote
from urllib.request import Request, urlopen

from unflip_connectors.kafka.client import Refused, Unavailable
from unflip_connectors.kafka.topic import Topic, retry
from unflip_records.errors import InputError

PREFIX_BYTES = 5  # a zero, and the schema's id
_TIMEOUT_SECONDS = 5.0
_NOT_FOUND = (40401, 40402, 40403)  # the subject, the version, the schema
_PASSING = (408, 429)
_HEADERS = {  # Confluent Cloud wants these beside an OAuth token.
    "schema_registry_logical_cluster": "target-sr-cluster",
    "schema_registry_identity_pool": "Confluent-Identity-Pool-Id",
}


def has_prefix(value: bytes) -> bool:
    """Whether a key or value begins as the registry's serializers begin theirs."""
    return len(value) >= PREFIX_BYTES and value[0] == 0


def without_prefix(value: bytes) -> bytes:
    """What follows the prefix, or all if there is none."""
    return value[PREFIX_BYTES:] if has_prefix(value) else value


class _Forbidden(Refused):
    """The login is known, but may not read this."""


class SchemaRegistry:
    """A client of the registry. Its text is the registry's address, which holds no secret."""

    def __init__(self, url: str, topic: Topic) -> None:
        self._url, self._topic = url.rstrip("/"), topic
        options = topic.options
        self._tls = None
        if url.startswith("https"):
            try:
                self._tls = ssl.create_default_context(cafile=options.get("schema_registry_cafile"))
            except ssl.SSLError:
                raise InputError("schema_registry_cafile holds no PEM certificate.") from None
        self._headers = {name: options[key] for key, name in _HEADERS.items() if key in options}
        if token := options.get("schema_registry_token"):
            self._headers["Authorization"] = f"Bearer {token}"
        elif user := options.get("schema_registry_username"):
            login = f"{user}:{options['schema_registry_password']}"
            self._headers["Authorization"] = f"Basic {base64.b64encode(login.encode()).decode()}"
        try:
            with suppress(_Forbidden):  # The login may be limited to its own subjects.
                retry(lambda left: self._get("schemas/ids/1", left), topic.start_timeout)
        except (Refused, Unavailable) as error:
            raise InputError(
                f"{error}. Check --schema-registry, and its schema_registry_* options."
            ) from None

    def __str__(self) -> str:
        return f"the Schema Registry at {self._url}"

    def schemas(self, number: int) -> list[dict[str, Any]] | None:
        """A schema, after all that it refers to. None if the registry lacks any of them."""
        found: dict[str, dict[str, Any] | None] = {}

        def visit(path: str, entry: dict[str, Any] | None) -> None:
            found[path] = None
            for reference in (entry or {}).get("references") or ():
                subject = quote(reference["subject"], safe="")
                # Old messages still refer to a version that has been soft-deleted.
                other = f"subjects/{subject}/versions/{reference['version']}?deleted=true"
                if other not in found:
                    visit(other, self._get(other, _TIMEOUT_SECONDS))
            del found[path]
            found[path] = entry

        visit("", self._by_id(number))
        return list(filter(None, found.values())) if all(found.values()) else None

    def _by_id(self, number: int) -> dict[str, Any] | None:
        """A login that is limited to some subjects may have to name one."""
        path = f"schemas/ids/{number}"
        try:
            return self._get(path, _TIMEOUT_SECONDS)
        except _Forbidden:
            for part in "value", "key":
                with suppress(_Forbidden):
                    subject = f"{self._topic.address.topic}-{part}"
                    if entry := self._get(f"{path}?subject={subject}", _TIMEOUT_SECONDS):
                        return entry
            raise

    def _get(self, path: str, timeout: float) -> dict[str, Any] | None:
        request = Request(f"{self._url}/{path}", headers={"Accept": "application/json"})
        for header in self._headers.items():  # A redirect must not carry a login to another host.
            request.add_unredirected_header(*header)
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
        words = f"{self} answers with HTTP status {status} and no schema"
        if status >= 500 or status in _PASSING:
            raise Unavailable(words)
        raise _Forbidden(words) if status == 403 else Refused(words)


def _object(body: bytes) -> dict[str, Any]:
    try:
        found = json.loads(body)
    except ValueError:
        return {}
    return found if isinstance(found, dict) else {}
