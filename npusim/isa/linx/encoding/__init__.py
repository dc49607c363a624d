"""The one table of encodings, from which the decoder, disassembler and assembler all work."""
