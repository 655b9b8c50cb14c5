"""`normc doctor`: what this machine has, whether it runs a network, and how to mend it."""
