"""One model turn: the prompt, the tools, the answer."""
