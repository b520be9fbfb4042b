// A library with a kernel and a device variable of its own.

#include <omp.h>

#pragma omp begin declare target
int ticket = 40;
#pragma omp end declare target

// Counts from 41 on each device. On the host it gives -1.
int next_ticket(int device) {
  int got = -1;
#pragma omp target map(from : got) device(device)
  got = omp_is_initial_device() ? -1 : ++ticket;
  return got;
}

int *ticket_address(void) { return &ticket; }
