"""A broker of one topic that can do what the mock cannot: cut a log back, or abort a transaction.

It answers on loopback with kafka-python's protocol classes, and follows KIP-320 and KIP-516.
"""

import socketserver
import struct
import threading
import time
import uuid
from contextlib import suppress
from typing import NamedTuple

from kafka.protocol import consumer, metadata, producer
from kafka.record.default_records import DefaultRecordBatchBuilder
from kafka.record.memory_records import MemoryRecords
from kafka.record.util import calc_crc32c

from unflip_connectors.kafka.settings import KafkaSettings

OUT_OF_RANGE, TOO_LARGE, NO_COORDINATOR, OUT_OF_SEQUENCE = 1, 10, 15, 45
FENCED_EPOCH, UNKNOWN_EPOCH = 74, 75
ABORTER = 7  # the id of the producer whose transactions are aborted
APIS = {  # each request's module, and the versions of it that are spoken
    "ApiVersions": (metadata, 0, 4),
    "Metadata": (metadata, 4, 12),
    "FindCoordinator": (metadata, 0, 2),
    "ListOffsets": (consumer, 1, 5),
    "Fetch": (consumer, 4, 11),
    "OffsetForLeaderEpoch": (consumer, 2, 3),
    "Produce": (producer, 3, 8),
    "InitProducerId": (producer, 0, 1),
}
NAMES = {getattr(module, f"{name}Request").API_KEY: name for name, (module, *_) in APIS.items()}


class Entry(NamedTuple):
    value: bytes
    key: bytes | None
    epoch: int
    time: int = 0
    kind: str = "plain"  # or "aborted", or "marker"


class ScriptedBroker(socketserver.ThreadingTCPServer):
    daemon_threads = True
    topic = "clicks"
    max_message_bytes = 2**20

    def __init__(self, partitions: int = 1):
        super().__init__(("127.0.0.1", 0), _Connection)
        self.lock = threading.RLock()
        self.recreate(partitions)
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def url(self, topic: str = topic) -> str:
        return f"kafka://127.0.0.1:{self.server_address[1]}/{topic}"

    def settings(self, client: str, *options: str, **more) -> KafkaSettings:
        return KafkaSettings(client, options, **more)

    def append(self, values, partition: int = 0, **more) -> None:
        with self.lock:
            self.logs[partition] += [Entry(value, None, self.epoch, **more) for value in values]

    def abort(self, values, partition: int = 0) -> None:
        with self.lock:
            self.append(values, partition, kind="aborted")
            self.logs[partition].append(Entry(bytes(6), bytes(4), self.epoch, kind="marker"))

    def elect(self, keeping: int | None = None, then=()) -> None:
        """A new leader, which has only the first `keeping` offsets of partition 0."""
        with self.lock:
            self.epoch += 1
            self.logs[0] = self.logs[0][:keeping]
            self.append(then)

    def recreate(self, partitions: int = 1, then=()) -> None:
        with self.lock:
            self.id, self.epoch, self.sequences = uuid.uuid4(), 0, {}
            self.logs = [[] for _ in range(partitions)]
            self.append(then)

    def ApiVersions(self, _):
        return {"api_keys": [(key, *APIS[name][1:]) for key, name in NAMES.items()]}

    def Metadata(self, _):
        topic = metadata.MetadataResponse.MetadataResponseTopic
        led = {"leader_id": 1, "leader_epoch": self.epoch, "replica_nodes": [1], "isr_nodes": [1]}
        partitions = [
            topic.MetadataResponsePartition(partition_index=index, **led)
            for index in range(len(self.logs))
        ]
        return {
            "brokers": [(1, *self.server_address, None)],
            "cluster_id": "scripted",
            "controller_id": 1,
            "topics": [topic(name=self.topic, topic_id=self.id, partitions=partitions)],
        }

    def FindCoordinator(self, _):
        return {"error_code": NO_COORDINATOR, "node_id": -1, "host": "", "port": -1}

    def InitProducerId(self, _):
        return {"producer_id": uuid.uuid4().int >> 80, "producer_epoch": 0}

    def ListOffsets(self, request):
        found = []
        for asked in request.topics[0].partitions:
            log = self.logs[asked.partition_index]
            later = (at for at, entry in enumerate(log) if entry.time >= asked.timestamp)
            offset = {-2: 0, -1: len(log)}.get(asked.timestamp, next(later, -1))
            found.append((asked.partition_index, 0, -1, offset, self.epoch))
        topic = consumer.ListOffsetsResponse.ListOffsetsTopicResponse
        names = ("partition_index", "error_code", "timestamp", "offset", "leader_epoch")
        found = [topic.ListOffsetsPartitionResponse(**dict(zip(names, it))) for it in found]  # noqa: B905
        return {"topics": [topic(name=self.topic, partitions=found)]}

    def OffsetForLeaderEpoch(self, request):
        found = []
        for asked in request.topics[0].partitions:
            epochs = [
                it.epoch for it in self.logs[asked.partition] if it.epoch <= asked.leader_epoch
            ]
            epoch = max(epochs, default=asked.leader_epoch)
            found.append((self._fencing(asked), asked.partition, epoch, len(epochs)))
        return {"topics": [(self.topic, found)]}

    def Fetch(self, request):
        topic = consumer.FetchResponse.FetchableTopicResponse
        found = []
        for asked in request.topics[0].partitions if request.topics else ():
            log, first = self.logs[asked.partition], asked.fetch_offset
            error = self._fencing(asked) or OUT_OF_RANGE * (first > len(log))
            entries = [] if error else list(enumerate(log))[first : first + 50]
            data = topic.PartitionData(
                partition_index=asked.partition,
                error_code=error,
                high_watermark=len(log),
                last_stable_offset=len(log),
                log_start_offset=0,
                aborted_transactions=[
                    (ABORTER, at)
                    for at, entry in entries
                    if entry.kind == "aborted" and (at == first or log[at - 1].kind != "aborted")
                ],
                records=b"".join(_batch(*entry) for entry in entries),
            )
            found.append(data)
        return {"responses": [topic(topic=self.topic, partitions=found)]}

    def Produce(self, request):
        topic = producer.ProduceResponse.TopicProduceResponse
        found = []
        for sent in request.topic_data[0].partition_data:
            log, [batch] = self.logs[sent.index], MemoryRecords(bytes(sent.records))
            writer = batch.producer_id, batch.producer_epoch, sent.index
            error, first = 0, len(log)
            if len(sent.records) > self.max_message_bytes:
                error = TOO_LARGE
            elif batch.producer_id >= 0 and batch.base_sequence != self.sequences.get(writer, 0):
                error = OUT_OF_SEQUENCE
            else:
                log += [Entry(record.value, record.key, self.epoch) for record in batch]
                self.sequences[writer] = batch.base_sequence + len(log) - first
            found.append(
                topic.PartitionProduceResponse(
                    index=sent.index, error_code=error, base_offset=first
                )
            )
        return {"responses": [topic(name=self.topic, partition_responses=found)]}

    def _fencing(self, asked) -> int:
        if asked.current_leader_epoch in (-1, self.epoch):
            return 0
        return FENCED_EPOCH if asked.current_leader_epoch < self.epoch else UNKNOWN_EPOCH


class _Connection(socketserver.StreamRequestHandler):
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(ConnectionError):
            while size := self.rfile.read(4):
                self.wfile.write(self._answer(self.rfile.read(int.from_bytes(size))))

    def _answer(self, data: bytes) -> bytes:
        key, version, correlation = struct.unpack_from(">hhi", data)
        name = NAMES[key]
        module = APIS[name][0]
        request = getattr(module, f"{name}Request").decode(data, version, header=True)
        time.sleep(0.01 * (name == "Fetch"))
        with self.server.lock:
            fields = getattr(self.server, name)(request)
        response = getattr(module, f"{name}Response")(version=version, **fields)
        response.with_header(correlation)
        return response.encode(header=True, framed=True)


def _batch(offset: int, entry: Entry) -> bytes:
    writer = (False, -1, -1, -1) if entry.kind == "plain" else (True, ABORTER, 0, 0)
    builder = DefaultRecordBatchBuilder(2, 0, *writer, 2**20)
    builder.append(0, entry.time, entry.key, entry.value, [])
    batch = builder.build()
    struct.pack_into(">q", batch, 0, offset)
    struct.pack_into(">i", batch, 12, entry.epoch)
    batch[22] |= 0x20 * (entry.kind == "marker")
    struct.pack_into(">I", batch, 17, calc_crc32c(bytes(batch[21:])))
    return bytes(batch)
