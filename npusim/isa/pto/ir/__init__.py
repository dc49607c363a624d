"""Questions about a kernel's text: an op's operands and attributes, functions and control flow."""
