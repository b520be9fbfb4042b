// Calls into the CUDA driver, as a library that shares the runtime's pointers would.
#pragma once

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

static inline void *driver_function(const char *name) {
  void *driver = dlopen("libcuda.so.1", RTLD_NOW), *function = driver ? dlsym(driver, name) : NULL;
  if (!function)
    fprintf(stderr, "%s\n", dlerror()), exit(2);
  return function;
}

// Each argument must already have the type that the driver expects.
#define CUDA(name, ...) ((int (*)())driver_function(#name))(__VA_ARGS__)

enum { STREAM_NON_BLOCKING = 1, POINTER_MEMORY_TYPE = 2, POINTER_IS_MANAGED = 8 };
enum { MEMORY_TYPE_HOST = 1, MEMORY_TYPE_DEVICE = 2 };

static inline void *enter_primary_context(void) {
  void *context = NULL;
  if (CUDA(cuInit, 0) || CUDA(cuDevicePrimaryCtxRetain, &context, 0) ||
      CUDA(cuCtxSetCurrent, context))
    fputs("cannot enter the primary context\n", stderr), exit(2);
  return context;
}
