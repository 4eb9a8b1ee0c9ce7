"""Where blocks come from: the simulator, files and live PMUs, and the Kafka publisher."""
