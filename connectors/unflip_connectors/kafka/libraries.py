"""Makes the chosen library's clients. A library is imported only when it is used."""

from unflip_connectors.kafka.client import Consumer, Producer
from unflip_connectors.kafka.topic import Topic


def open_consumer(topic: Topic, *, commits: bool = False, creates: bool = False) -> Consumer:
    """A consumer of the topic. With `creates`, asking about a missing topic may create it."""
    if topic.client == "confluent":
        from unflip_connectors.kafka.confluent_client import ConfluentConsumer

        return ConfluentConsumer(topic, creates=creates)
    from unflip_connectors.kafka.python_client import PythonConsumer

    return PythonConsumer(topic, commits=commits, creates=creates)


def open_producer(topic: Topic) -> Producer:
    """A producer for the topic."""
    if topic.client == "confluent":
        from unflip_connectors.kafka.confluent_client import ConfluentProducer

        return ConfluentProducer(topic)
    from unflip_connectors.kafka.python_client import PythonProducer

    return PythonProducer(topic)
