"""The CPU and GPU back ends."""
