"""The `npusim` command."""
