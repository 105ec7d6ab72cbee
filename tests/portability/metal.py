def generator(test):
    from kernelbook.backends.webgpu._backend import WgslGenerator

    return WgslGenerator()
