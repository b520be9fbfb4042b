// As early.c, with a library that is opened before main.
#include "early.c"

__attribute__((constructor)) static void open_library(void) { dlopen("libm.so.6", RTLD_NOW); }
