"""Apache Kafka on loopback: KRaft nodes, each a process that a test can stop, kill or freeze.

`make test-kafka` fetches the jars. Nothing here is needed by `make test`.
"""

import random
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack, closing, suppress
from pathlib import Path

from confluent_kafka import KafkaException
from kafka import KafkaAdminClient, TopicPartition
from kafka.errors import KafkaError
from kafka.protocol.metadata import MetadataRequest, MetadataResponse

from tests.kafka.broker import Broker
from tests.kafka.credentials import PASSWORD, USER, make_certificate

JARS = Path(__file__).parents[3] / ".tools" / "kafka"
JAVA = [
    "java",
    "-Xmx384m",
    "-XX:TieredStopAtLevel=1",
    "-XX:+UseSerialGC",
    "-XX:-UsePerfData",
    "-Djava.net.preferIPv4Stack=true",
    "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
    "-Dorg.slf4j.simpleLogger.showDateTime=true",
    *("-cp", f"{JARS}/*"),
]
PATIENCE = 240  # seconds; only a broken cluster takes this long
# Where util-linux is installed, no node outlives a test run that is killed.
_DIES_WITH_US = ["setpriv", "--pdeathsig", "KILL"] if shutil.which("setpriv") else []
_LISTENERS = "PLAINTEXT", "CONTROLLER", "SASL_SSL", "SSL"
_LOGINS = {
    "scram-sha-512": "scram.ScramLoginModule required",
    "oauthbearer": 'oauthbearer.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub="b"',
}
_SETTINGS = {
    "process.roles": "broker,controller",
    "controller.listener.names": "CONTROLLER",
    "inter.broker.listener.name": "PLAINTEXT",
    "listener.security.protocol.map": "CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,"
    "SASL_SSL:SASL_SSL,SSL:SSL",
    "sasl.enabled.mechanisms": "SCRAM-SHA-512,OAUTHBEARER",
    **{
        f"listener.name.sasl_ssl.{name}.sasl.jaas.config": f"org.apache.kafka.common.security.{it};"
        for name, it in _LOGINS.items()
    },
    "ssl.keystore.type": "PEM",
    "ssl.truststore.type": "PEM",
    "listener.name.ssl.ssl.client.auth": "required",
    # A client with no login may do anything, and one with a login only what an ACL allows.
    "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
    "super.users": "User:ANONYMOUS",
    "auto.leader.rebalance.enable": "false",
    # Small and quick: the defaults suit a server that runs for months.
    "broker.heartbeat.interval.ms": 400,
    "broker.session.timeout.ms": 4000,
    "replica.fetch.backoff.ms": 100,
    "replica.fetch.wait.max.ms": 100,
    "unclean.leader.election.interval.ms": 500,
    "offsets.topic.num.partitions": 1,
    "transaction.state.log.num.partitions": 1,
    "log.cleaner.backoff.ms": 500,
    "log.cleaner.dedupe.buffer.size": 2**22,
    "log.retention.check.interval.ms": 500,
    "log.initial.task.delay.ms": 0,
    "log.index.size.max.bytes": 2**17,
    "num.network.threads": 1,
    "num.io.threads": 3,
}


def eventually(condition):
    """The first true result. An error of Kafka's counts as not yet."""
    deadline, failure = time.monotonic() + PATIENCE, None
    while True:
        try:
            if result := condition():
                return result
        except (KafkaException, KafkaError, OSError) as error:
            failure = error
        assert time.monotonic() < deadline, f"it never happened; the last error was {failure}"
        time.sleep(0.05)


class ApacheKafka(Broker):
    """Each node is a broker and a controller, so a cluster of three outlives one failure.

    A method that changes the cluster returns once every running node knows of the change.
    """

    options = ("bootstrap_timeout_ms=120000",)  # The machine may be busy.

    def __init__(self, nodes: int = 3):
        assert any(JARS.glob("kafka_*.jar")), "run `make test-kafka`, which fetches Kafka"
        self.nodes = list(range(1, nodes + 1))
        self.folder = Path(tempfile.mkdtemp(prefix="unflip-kafka-"))
        self._frozen: set[int] = set()
        self._processes: dict[int, subprocess.Popen] = {}
        ports = iter(_free_ports(nodes * len(_LISTENERS)))
        self._ports = {name: {node: next(ports) for node in self.nodes} for name in _LISTENERS}
        super().__init__(self.addresses("PLAINTEXT"))
        with ExitStack() as on_failure:
            on_failure.callback(self.close)
            self.certificate, self.key = make_certificate(self.folder)
            self._format()
            self.heal()
            on_failure.pop_all()

    def addresses(self, listener: str) -> str:
        return ",".join(f"127.0.0.1:{port}" for port in self._ports[listener].values())

    def start(self, node: int) -> None:
        with (self.folder / f"{node}.log").open("a") as log:
            command = [*_DIES_WITH_US, *JAVA, "kafka.Kafka", self.folder / f"{node}.properties"]
            self._processes[node] = subprocess.Popen(
                command, stdout=log, stderr=log, start_new_session=True
            )

    def stop(self, node: int, how: signal.Signals = signal.SIGTERM) -> None:
        """SIGTERM hands the node's partitions over first, and SIGKILL does not."""
        process = self._processes[node]
        process.send_signal(how)
        process.wait(PATIENCE)

    def freeze(self, node: int) -> None:
        """The node keeps its connections open and answers nothing, until `thaw` or `heal`."""
        self._processes[node].send_signal(signal.SIGSTOP)
        self._frozen.add(node)

    def thaw(self, node: int) -> None:
        self._processes[node].send_signal(signal.SIGCONT)
        self._frozen.discard(node)

    def heal(self) -> None:
        """Have every node running, and every replica in sync."""

        def is_whole() -> bool:
            for node in self.nodes:
                if node not in self._processes or self._processes[node].poll() is not None:
                    self.start(node)
                self.thaw(node)
            return all(
                len(view.brokers) == len(self.nodes)
                and all(
                    it.leader_id > 0 and len(it.isr_nodes) == len(it.replica_nodes)
                    for topic in view.topics
                    for it in topic.partitions
                )
                for view in self._views()
            )

        eventually(is_whole)

    def partitions(self, topic: str, condition=bool) -> list:
        """A topic's partitions, once all nodes agree on them and they meet the condition."""

        def agreed():
            first, *others = (
                sorted(
                    (it for found in view.topics if found.name == topic for it in found.partitions),
                    key=lambda it: it.partition_index,
                )
                for view in self._views()
            )
            return all(other == first for other in others) and condition(first) and [first]

        return eventually(agreed)[0]

    def leader(self, topic: str, partition: int = 0) -> int:
        return self.partitions(topic, lambda it: it[partition].leader_id > 0)[partition].leader_id

    def move_leader(self, topic: str, partition: int = 0) -> None:
        """A clean change, to the next replica that is in sync."""
        before = self.partitions(topic, lambda it: len(it[partition].isr_nodes) > 1)[partition]
        heir = next(node for node in before.isr_nodes if node != before.leader_id)
        order = [heir, *(node for node in before.replica_nodes if node != heir)]
        self.replicate(topic, partition, order)
        eventually(lambda: self._administer(lambda it: it.elect_leaders(0, {topic: [partition]})))
        self.partitions(topic, lambda it: it[partition].leader_epoch > before.leader_epoch)

    def replicate(self, topic: str, partition: int, nodes: list[int]) -> None:
        """Keep a partition on these nodes, with the first as its preferred leader."""
        change = {TopicPartition(topic, partition): nodes}
        eventually(lambda: self._administer(lambda it: it.alter_partition_reassignments(change)))
        self.partitions(topic, lambda it: list(it[partition].replica_nodes) == nodes)

    def grow(self, topic: str, partitions: int) -> None:
        super().grow(topic, partitions)
        self.partitions(topic, lambda it: len(it) == partitions)

    def delete_topics(self, topics: list[str]) -> None:
        super().delete_topics(topics)
        for topic in topics:
            self.partitions(topic, lambda it: not it)

    def tidy(self) -> None:
        """Undo what a test has done."""
        self.heal()
        self.delete_topics(list(self._partitions))

    def close(self) -> None:
        for node in self._processes:
            self.stop(node, signal.SIGKILL)
        shutil.rmtree(self.folder, ignore_errors=True)

    def _create(self, topic: str, partitions: int, **config) -> None:
        super()._create(topic, partitions, **config)
        self.partitions(topic, lambda it: len(it) == partitions)

    def _administer(self, call):
        """confluent-kafka cannot reassign partitions."""
        running = [f"127.0.0.1:{self._ports['PLAINTEXT'][node]}" for node in self._running()]
        with closing(KafkaAdminClient(bootstrap_servers=running)) as admin:
            return [call(admin)]

    def _running(self) -> list[int]:
        alive = (node for node, process in self._processes.items() if process.poll() is None)
        return [node for node in alive if node not in self._frozen]

    def _views(self) -> list[MetadataResponse]:
        """What each running node says of the cluster. A client would ask only one."""
        request = MetadataRequest(version=9, topics=None, allow_auto_topic_creation=False)
        request.with_header(correlation_id=1)
        views = []
        for node in self._running():
            address = "127.0.0.1", self._ports["PLAINTEXT"][node]
            with socket.create_connection(address, 5) as peer, peer.makefile("rb") as answer:
                peer.sendall(request.encode(header=True, framed=True))
                if not (size := int.from_bytes(answer.read(4))):
                    raise ConnectionError(node)
                views.append(MetadataResponse.decode(answer.read(size), 9, header=True))
        return views

    def _format(self) -> None:
        keystore = self.folder / "keystore.pem"
        keystore.write_text(self.key.read_text() + self.certificate.read_text())
        voters = (f"{node}@127.0.0.1:{port}" for node, port in self._ports["CONTROLLER"].items())
        shared = _SETTINGS | {
            "controller.quorum.voters": ",".join(voters),
            "ssl.keystore.location": keystore,
            "ssl.truststore.location": self.certificate,
            "default.replication.factor": len(self.nodes),
            "offsets.topic.replication.factor": len(self.nodes),
            "transaction.state.log.replication.factor": len(self.nodes),
            "transaction.state.log.min.isr": len(self.nodes) // 2 + 1,
        }
        formatting = []
        for node in self.nodes:
            listeners = (f"{name}://127.0.0.1:{self._ports[name][node]}" for name in _LISTENERS)
            own = {
                "node.id": node,
                "log.dirs": self.folder / str(node),
                "listeners": ",".join(listeners),
            }
            path = self.folder / f"{node}.properties"
            path.write_text("".join(f"{key}={value}\n" for key, value in (shared | own).items()))
            command = [*JAVA, "kafka.tools.StorageTool", "format", "--config", path]
            command += ["--cluster-id", "dW5mbGlwLXRlc3RzLTAwMQ"]
            command += ["--add-scram", f"SCRAM-SHA-512=[name={USER},password={PASSWORD}]"]
            formatting.append(subprocess.Popen(command, stdout=subprocess.DEVNULL))
        assert {process.wait(PATIENCE) for process in formatting} == {0}


def _free_ports(count: int) -> list[int]:
    """Below the range that the system hands out, where nothing takes a stopped node's port."""
    ports: set[int] = set()
    while len(ports) < count:
        with socket.socket() as probe, suppress(OSError):
            probe.bind(("127.0.0.1", port := random.SystemRandom().randrange(20_000, 32_000)))
            ports.add(port)
    return list(ports)
