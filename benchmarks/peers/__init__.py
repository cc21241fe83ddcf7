"""irslab beside its peers. Each side of a race runs in a process of its own, on one thread."""
