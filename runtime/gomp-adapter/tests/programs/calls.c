// OpenMP on the CUDA stand-in, which copies memory but runs no kernel.
#include "cases.h"
#include "driver.h"
#include <omp.h>

int table[3] = {1, 2, 3};
#pragma omp declare target(table)

static void count_devices(void) { printf("%d\n", omp_get_num_devices()); }

static void round_trips(void) {
  for (size_t bytes = 1; bytes < 20 << 20; bytes = bytes * 11 + 3) {
    unsigned char *data = malloc(bytes);
    for (size_t i = 0; i < bytes; i++) data[i] = i % 251;
#pragma omp target enter data map(to : data[:bytes])
    memset(data, 0xff, bytes);
#pragma omp target exit data map(from : data[:bytes])
    for (size_t i = 0; i < bytes; i++) REQUIRE(data[i] == i % 251);
    free(data);
  }
  table[1] = 20;
#pragma omp target update to(table)
  table[1] = 0;
#pragma omp target update from(table)
  REQUIRE(table[1] == 20);
}

// A box goes to the device, moves there, and comes back in slices.
static void rectangles(void) {
  int sent[4][5][6], back[2][3][4] = {0}, host = omp_get_initial_device();
  for (int i = 0; i < 4 * 5 * 6; i++) sent[i / 30][i / 6 % 5][i % 6] = i;
  char *first = omp_target_alloc(sizeof sent, 0), *second = omp_target_alloc(sizeof back, 0);
  size_t large[] = {4, 5, 6}, small[] = {2, 3, 4}, start[] = {0, 0, 0}, inside[] = {1, 2, 1}, aside[] = {2, 0, 2};
  REQUIRE(!omp_target_memcpy_rect(first, sent, sizeof(int), 3, small, aside, inside, large, large, 0, host));
  REQUIRE(!omp_target_memcpy_rect(second, first, sizeof(int), 3, small, start, aside, small, large, 0, 0));
  for (int z = 0; z < 2; z++) {
    size_t part[] = {2, 3}, corner[] = {1, 1};
    REQUIRE(!omp_target_memcpy_rect(back[z], second + z * sizeof back[z], sizeof(int), 2, part, corner, corner,
                                    small + 1, small + 1, host, 0));
    for (int i = 0; i < 12; i++)
      REQUIRE(back[z][i / 4][i % 4] == (i / 4 && i % 4 ? sent[1 + z][2 + i / 4][1 + i % 4] : 0));
  }
  omp_target_free(first, 0), omp_target_free(second, 0);
}

static void plain_region(int *x) {
#pragma omp target teams distribute parallel for map(x[:100]) // PLAIN
  for (int i = 0; i < 100; i++) x[i]++;
}

static void shapes(void) {
  int x[100] = {0};
  plain_region(x);
#pragma omp target teams num_teams(3) thread_limit(2) map(x)
  x[0] = 1;
#pragma omp target map(x) nowait
  x[0] = 1;
#pragma omp taskwait
}

// libgomp unmaps a region that runs in the background only when the program waits for it.
static void in_the_background(void) {
  int x[100] = {0};
#pragma omp target map(x) nowait
  x[0] = 1;
  printf("%d", omp_target_is_present(x, 0));
#pragma omp taskwait
  printf("%d", omp_target_is_present(x, 0));
}

// Between the marks is a copy after work on the default stream, in a program whose regions overlap.
static void after_overlap(void) {
  int x[100] = {0};
  void *module, *kernel;
#pragma omp target enter data map(to : x)
#pragma omp target nowait
  x[0] = 1;
#pragma omp taskwait
  REQUIRE(!DRIVER(cuModuleLoadDataEx)(&module, ".visible .entry k()", 0, NULL, NULL));
  REQUIRE(!DRIVER(cuModuleGetFunction)(&kernel, module, "k"));
  REQUIRE(!DRIVER(cuLaunchKernel)(kernel, 1, 1, 1, 1, 1, 1, 0, NULL, NULL, NULL));
  mark();
#pragma omp target update from(x)
  mark();
}

static void steady(void) {
  int x[100] = {0};
  for (int round = 0; round < 200; round++) {
    if (round == 100) mark();
#pragma omp target teams num_teams(16) map(x) // Stacks of 16 MiB stay cached however long it stalls.
    x[0] = 1;
  }
  mark();
}

static void two_devices(void) {
  int x[100] = {0}, current;
  for (int turn = 0; turn < 4; turn++) {
#pragma omp target data map(x) device(turn % 2)
    REQUIRE(!DRIVER(cuCtxGetDevice)(&current) && current == turn % 2);
  }
}

#if __GNUC__ >= 16
static void accessible(void) {
  char *theirs, on_host[8];
  omp_target_free(omp_target_alloc(8, 0), 0);
  REQUIRE(!DRIVER(cuMemAlloc_v2)(&theirs, (size_t)10000));
  REQUIRE(omp_target_is_accessible(theirs, 10000, 0) && !omp_target_is_accessible(theirs, 10001, 0));
  REQUIRE(!omp_target_is_accessible(on_host, sizeof on_host, 0));
}
#else
static void accessible(void) {}
#endif

static void one_region(void) {
  int x[100] = {0};
  plain_region(x);
}

MAIN(CASE(round_trips), CASE(rectangles), CASE(accessible), CASE(end_of_all), CASE(count_devices), CASE(shapes),
     CASE(steady), CASE(in_the_background), CASE(after_overlap), CASE(one_region), CASE(two_devices))
