"""Observers that explain a run and never steer it."""
