"""A transactional producer that always learns how its transactions ended."""

from confluent_kafka import KafkaException

from tests.kafka.apache.cluster import PATIENCE, eventually


class Transactions:
    def __init__(self, broker, topic: str):
        self._topic, self._is_open = topic, False
        self._producer = broker.producer(
            transactional_id=topic,
            transaction_timeout_ms=900_000,  # the most that a broker allows
            reconnect_backoff_max_ms=500,
        )
        eventually(lambda: self._producer.init_transactions(PATIENCE) or True)

    def send(self, values, partition: int = 0) -> None:
        """Add to the open transaction, or to a new one, and wait until the brokers have it."""
        if not self._is_open:
            self._producer.begin_transaction()
            self._is_open = True
        self._producer.list_topics(self._topic, PATIENCE)
        for value in values:
            self._producer.produce(self._topic, value, partition=partition)
        assert self._producer.flush(PATIENCE) == 0

    def commit(self) -> None:
        self._end(self._producer.commit_transaction)

    def abort(self) -> None:
        self._end(self._producer.abort_transaction)

    def _end(self, how) -> None:
        def has_ended() -> bool:
            try:
                how(PATIENCE)
            except KafkaException as error:
                assert error.args[0].retriable(), error
                raise
            return True

        eventually(has_ended)
        self._is_open = False
