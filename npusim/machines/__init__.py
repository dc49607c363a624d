"""Machine descriptions: TOML presets, users' files and overrides."""
