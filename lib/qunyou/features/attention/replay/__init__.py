"""A chat log through the real rules, on a simulated clock."""
