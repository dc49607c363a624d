"""Results for people and tools: terminal, JSON, traces and HTML."""
