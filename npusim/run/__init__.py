"""Drives the cores' op streams, functionally or in time, and notifies observers."""
