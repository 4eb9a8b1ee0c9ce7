"""Areas: buses clustered by how their voltage moves."""
