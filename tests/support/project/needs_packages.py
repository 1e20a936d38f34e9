"""Work that imports what an image with only Python lacks."""


def loss(x: float = 0.0):
    import abacus

    return (x - float(abacus.VERSION)) ** 2
