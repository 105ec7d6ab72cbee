"""What the harvest keeps for Metal: the WGSL that an Apple GPU would be given."""


def generator(test):
    from kernelbook.backends import _registry

    return _registry.generator("metal")
