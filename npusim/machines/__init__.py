"""Machine descriptions: TOML presets, users' files and overrides."""

from npusim.machines.machine import Machine, load_machine, preset_names

__all__ = ["Machine", "load_machine", "preset_names"]
