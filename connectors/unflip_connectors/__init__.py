"""Sources and sinks: files, standard input and Kafka. Nothing here knows about learning."""
