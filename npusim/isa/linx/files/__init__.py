"""Files that hold Linx code: ELFs, objdump listings and assembly text."""
