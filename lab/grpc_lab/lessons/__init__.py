"""The small protocols and networks that the scenarios of the group `wire` are about."""
