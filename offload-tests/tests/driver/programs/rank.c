// Runs one region on the default device, and prints that device's number.
#include <omp.h>
#include <stdio.h>

int main(void) {
#pragma omp target
  ;
  printf("%d", omp_get_default_device());
}
