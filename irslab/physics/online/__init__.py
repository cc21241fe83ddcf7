"""The online task: a world that moves on slot by slot, late reports of it, and packet queues."""
