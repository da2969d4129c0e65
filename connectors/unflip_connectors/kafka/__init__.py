"""Kafka topics as sources and sinks, through kafka-python or confluent-kafka."""
