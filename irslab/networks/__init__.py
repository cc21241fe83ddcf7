"""Policy and value networks. They need no Ray, so an exported policy runs without it."""
