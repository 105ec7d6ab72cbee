def generator(test):
    return None
