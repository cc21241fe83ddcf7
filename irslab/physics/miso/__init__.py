"""The multi-user MISO downlink: channels and rates."""
