"""The group `races`."""


class Races:
    pass
