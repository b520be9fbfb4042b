// Short OpenACC loops. It is a program of its own, since GCC cannot offload both models in one.
#include "harness.h"
#include <openacc.h>
#include <stdlib.h>

enum { SMALL = 512 };

struct work {
  double *x, *y;
  int count, queue;
  long calls;
};

void start_device(void) {
  int on_host = 1;
#pragma acc serial copyout(on_host)
  on_host = acc_on_device(acc_device_host);
  require(!on_host, "the region ran on the host");
}

void wait_for_device(void) { acc_wait_all(); }

static void add(void *argument) {
  struct work *work = argument;
  double *x = work->x, *y = work->y;
#pragma acc parallel loop copyin(x[:SMALL]) copy(y[:SMALL]) async(work->queue)
  for (int i = 0; i < SMALL; i++) y[i] += x[i];
  work->calls++;
}

static double timed_loop(int is_present, int queue) {
  double *x = filled(SMALL, 1), *y = filled(SMALL, 0), seconds;
  struct work work = {x, y, .queue = queue};
#pragma acc data copyin(x[:SMALL]) copy(y[:SMALL]) if (is_present)
  seconds = timed(add, &work);
  require_all(y, SMALL, work.calls);
  free(x);
  free(y);
  return seconds;
}

static double synchronous_loop(size_t is_present) { return timed_loop(is_present, acc_async_sync); }

static double loop_on_queue(size_t queue) { return timed_loop(1, queue); }

static void square(void *argument) {
  struct work *work = argument;
  double sum = 0, *x = work->x;
  int count = work->count;
#pragma acc parallel loop present(x[:count]) reduction(+ : sum)
  for (int i = 0; i < count; i++) sum += x[i] * x[i];
  require(sum == 4.0 * count, "the dot product");
}

static double dot_product(size_t count) {
  double *x = filled(count, 2), seconds;
#pragma acc data copyin(x[:count])
  seconds = timed(square, &(struct work){x, .count = count});
  free(x);
  return seconds;
}

void run_cases(void) {
  measure("openacc/acc_mapped", synchronous_loop, 0);
  measure("openacc/acc_present", synchronous_loop, 1);
  measure("openacc/acc_async", loop_on_queue, 1);
  measure("openacc/acc_dot_1M", dot_product, 1 << 20);
}
