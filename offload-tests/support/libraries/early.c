// A library that offloads while it is being loaded and unloaded.

#include <omp.h>
#include <stdio.h>
#include <stdlib.h>

#pragma omp begin declare target
int early_value = 6;
#pragma omp end declare target

int value_at_load;

static int next_value(void) {
  int got = -1;
#pragma omp target map(from : got)
  got = omp_is_initial_device() ? -1 : ++early_value;
  return got;
}

static void at_unload(void) { printf("library unloads with %d\n", next_value()); }

__attribute__((constructor)) static void at_load(void) {
  value_at_load = next_value();
  atexit(at_unload);
}
