"""The Linx front end: ELF files and objdump listings."""
