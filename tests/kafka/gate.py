"""TLS and a PLAIN or AWS_MSK_IAM login in front of the mock cluster, which has neither."""

import json
import select
import socket
import socketserver
import ssl
import struct
import threading
from contextlib import suppress
from pathlib import Path

from botocore.auth import SigV4QueryAuth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

from tests.kafka.broker import MockCluster
from tests.kafka.credentials import PASSWORD, USER, make_certificate

REGION = "made-up-1"
_SASL_HANDSHAKE, _API_VERSIONS, _SASL_AUTHENTICATE = 17, 18, 36
_UNSUPPORTED_VERSION, _AUTHENTICATION_FAILED = 35, 58


class Gate(socketserver.ThreadingTCPServer):
    """Once it is open, the cluster sends all its clients here."""

    daemon_threads = True

    def __init__(self, cluster: MockCluster, folder: Path):
        super().__init__(("127.0.0.1", 0), _Visit)
        self.certificate, key = make_certificate(folder)
        self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.tls.load_cert_chain(self.certificate, key)
        self.broker_port = int(cluster.address.rpartition(":")[2])
        cluster.advertise(self.server_address[1])
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def url(self, topic: str) -> str:
        return f"kafka://127.0.0.1:{self.server_address[1]}/{topic}"

    def options(self) -> tuple[str, ...]:
        """All that a client needs, except the password."""
        return (
            "security_protocol=SASL_SSL",
            "sasl_mechanism=PLAIN",
            f"sasl_plain_username={USER}",
            f"ssl_cafile={self.certificate}",
        )

    def server_close(self) -> None:
        self.shutdown()
        super().server_close()


class _Visit(socketserver.BaseRequestHandler):
    def handle(self) -> None:
        with (
            suppress(OSError, EOFError),
            self.server.tls.wrap_socket(self.request, server_side=True) as client,
            socket.create_connection(("127.0.0.1", self.server.broker_port)) as broker,
        ):
            if _log_in(client, broker):
                _relay(client, broker)
            else:
                client.recv(1)  # Let the client read the refusal, and hang up first.


def _log_in(client: socket.socket, broker: socket.socket) -> bool:
    while True:
        request = _receive(client)
        kind, version, number = struct.unpack_from(">hh4s", request)
        if kind == _API_VERSIONS:
            _send(client, number + _versions_with_sasl(request, version, broker))
        elif kind == _SASL_HANDSHAKE:
            _send(client, number + struct.pack(">hih5sh11s", 0, 2, 5, b"PLAIN", 11, b"AWS_MSK_IAM"))
        elif kind == _SASL_AUTHENTICATE:
            receipt = b'{"version":"2020_10_22"}' * _is_signed(request)
            known = bool(receipt) or request.endswith(f"\0{USER}\0{PASSWORD}".encode())
            code, words = (0, b"") if known else (_AUTHENTICATION_FAILED, b"Authentication failed")
            answer = struct.pack(">hh", code, len(words)) + words + len(receipt).to_bytes(4)
            _send(client, number + answer + receipt + bytes(8 * version))  # and its lifetime
            return known
        else:
            return False


def _is_signed(request: bytes) -> bool:
    """Whether botocore, with USER and PASSWORD as its keys, signs an IAM login the same way."""
    if (start := request.find(b'{"version"')) < 0:
        return False
    login = json.loads(request[start:])
    names = "Algorithm", "Credential", "Date", "Expires", "SignedHeaders"
    query = {f"X-Amz-{name}": login[f"x-amz-{name.lower()}"] for name in names}
    asked = AWSRequest(
        "GET", f"https://{login['host']}/", params={"Action": login["action"]} | query
    )
    asked.context["timestamp"] = login["x-amz-date"]
    signer = SigV4QueryAuth(Credentials(USER, PASSWORD), "kafka-cluster", REGION)
    text = signer.string_to_sign(asked, signer.canonical_request(asked))
    return signer.signature(text, asked) == login["x-amz-signature"]


def _versions_with_sasl(request: bytes, version: int, broker: socket.socket) -> bytes:
    if version > 2:  # Have the client ask again, in a format that is simple to add to.
        return struct.pack(">hihhh", _UNSUPPORTED_VERSION, 1, _API_VERSIONS, 0, 2)
    _send(broker, request)
    answer = _receive(broker)
    (count,) = struct.unpack_from(">i", answer, 6)
    sasl = struct.pack(">6h", _SASL_HANDSHAKE, 0, 1, _SASL_AUTHENTICATE, 0, 1)
    return struct.pack(">hi", 0, count + 2) + sasl + answer[10:]


def _relay(client: socket.socket, broker: socket.socket) -> None:
    while True:
        for sender in select.select([client, broker], [], [])[0]:
            if not (data := sender.recv(2**20)):
                return
            (broker if sender is client else client).sendall(data)


def _send(peer: socket.socket, frame: bytes) -> None:
    peer.sendall(struct.pack(">i", len(frame)) + frame)


def _receive(peer: socket.socket) -> bytes:
    return _exactly(peer, int.from_bytes(_exactly(peer, 4)))


def _exactly(peer: socket.socket, size: int) -> bytes:
    data = b""
    while len(data) < size:
        if not (more := peer.recv(size - len(data))):
            raise EOFError
        data += more
    return data
