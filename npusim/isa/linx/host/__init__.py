"""What a guest finds around it: memory, devices, system calls and files."""
