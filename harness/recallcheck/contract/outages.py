"""The group `outages`."""


class Outages:
    pass
