"""The connections to a channel's endpoints, their health, and the pickers. No I/O, lock or clock."""
