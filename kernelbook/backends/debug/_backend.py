from kernelbook.backends._contract import Absent


def adapters(_):
    raise Absent("not written")
