"""Headers that only host code needs. A run-time compiler gets them empty."""

_NAMES = """
    assert.h ctype.h errno.h fcntl.h float.h getopt.h inttypes.h limits.h malloc.h math.h memory.h
    omp.h pthread.h signal.h stdarg.h stdbool.h stddef.h stdint.h stdio.h stdlib.h string.h
    strings.h time.h unistd.h windows.h
    sys/mman.h sys/resource.h sys/stat.h sys/time.h sys/types.h sys/utsname.h sys/wait.h
    cassert cctype cfloat cinttypes climits cmath cstdarg cstddef cstdint cstdio cstdlib cstring
    ctime algorithm chrono deque exception filesystem fstream functional iomanip iostream iterator
    list map memory mutex numeric queue random set sstream stack stdexcept string string_view thread
    unordered_map unordered_set vector bits/stdc++.h
    cuda.h cuda_runtime.h cuda_runtime_api.h cuda_profiler_api.h device_functions.h
    device_launch_parameters.h cudnn.h cufft.h cusparse.h
    thrust/device_ptr.h thrust/device_vector.h thrust/host_vector.h
    helper_cuda.h helper_functions.h helper_image.h helper_string.h helper_timer.h
"""
HOST_HEADERS = dict.fromkeys(_NAMES.split(), "\n")
