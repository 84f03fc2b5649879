"""What holds for all channels of a process: the off switch and the config file."""
