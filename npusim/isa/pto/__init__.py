"""The AICore front end: `.pto` text, from tile ops down to micro-instructions."""
