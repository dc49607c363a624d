"""The scalar instructions, translated a block at a time into Python."""
