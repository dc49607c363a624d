"""Plain data that every layer shares: ops, footprints, locations, findings and errors."""
