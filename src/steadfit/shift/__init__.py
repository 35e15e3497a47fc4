"""Has the outcome mix changed, and what is the right model for the new one."""
