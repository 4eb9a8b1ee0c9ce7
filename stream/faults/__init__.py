"""What a disturbance was: its fault type and phases, its place, and whether it was real at all."""
