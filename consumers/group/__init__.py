"""Scale-out: workers in a Kafka consumer group, whose checkpoints and events travel through Kafka too."""
