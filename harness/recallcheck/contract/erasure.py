"""The group `erasure`."""


class Erasure:
    pass
