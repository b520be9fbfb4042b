// Many regions, many mappings, and sizes beyond 32 bits.
// @only llvm19: one compiler is enough for a test of the runtime's bookkeeping
// @skip valgrind: its own memory grows, and gigabytes would take hours

#include "bytes.h"
#include "check.h"
#include "threads.h"
#include <sys/mman.h>

#define GiB ((size_t)1 << 30)

static void expect_flat_memory(long rounds, void (*body)(long round)) {
  long warm = 0;
  for (long round = 0; round < rounds; round++) {
    body(round);
    if (round == rounds / 5)
      warm = resident_kib();
  }
  long grown = resident_kib() - warm;
  if (!EXPECT(grown < 2048))
    printf("grew by %ld KiB\n", grown);
}

// The host addresses keep changing, as they do in real programs.
static void one_region(long round) {
  static int cells[4096];
  int *cell = &cells[round % 4001], count = 1 + round % 90, addend[1] = {round};
  *cell = 1;
#pragma omp target map(tofrom : cell[0 : count]) firstprivate(addend)
  *cell += *addend;
  EXPECT_EQ(*cell, round + 1);
}

// @alone
// @skip stock+sim: stock reads a firstprivate array from a buffer that it has already moved
CHECK(regions_leave_memory_flat) { expect_flat_memory(amount(2000, 100000, 10000000), one_region); }

static void one_nowait_region(long round) {
  int x = 0;
#pragma omp target map(from : x) nowait
  x = round;
#pragma omp taskwait
  EXPECT_EQ(x, round);
}

// @alone
CHECK(nowait_regions_leave_memory_flat) {
  expect_flat_memory(amount(200, 5000, 1000000), one_nowait_region);
}

static void *offload_once(void *unused) {
  EXPECT(offloads());
  return NULL;
}

static void one_thread(long round) { run_threads(1, offload_once); }

// @alone
CHECK(short_lived_threads_leave_memory_flat) {
  expect_flat_memory(amount(300, 2000, 100000), one_thread);
}

CHECK(many_live_mappings) {
  int count = amount(5000, 50000, 1000000), *cells = calloc(count, 2 * sizeof(int));
  for (int i = 0; i < count; i++) {
    int *cell = cells + 2 * (i * 7919L % count);
    *cell = cell - cells;
#pragma omp target enter data map(to : cell[0 : 1])
  }
  for (int i = 0; i < count; i++) {
    int *cell = cells + 2 * i;
    EXPECT(PRESENT(cell) && !PRESENT(cell + 1));
    *cell = -1;
    if (i % 100) {
#pragma omp target exit data map(release : cell[0 : 1])
    } else {
#pragma omp target exit data map(from : cell[0 : 1])
      EXPECT_EQ(*cell, 2 * i);
    }
  }
  free(cells);
}

static unsigned char *reserve(size_t size) {
  return mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1,
              0);
}

// Only a few pages are touched, so this is cheap.
// @skip sim: the simulated GPU is smaller than this
CHECK(offsets_above_4_gib) {
  size_t size = 4 * GiB + 8192, far = 4 * GiB + 100;
  unsigned char *bytes = reserve(size);
  bytes[100] = 1, bytes[far] = 2;
#pragma omp target data map(alloc : bytes[0 : size])
  {
#pragma omp target update to(bytes[100 : 1])
#pragma omp target update to(bytes[far : 1])
#pragma omp target
    bytes[far] += 10 * bytes[100];
#pragma omp target update from(bytes[far : 1])
    EXPECT(bytes[far] == 12 && PRESENT(bytes + size - 1) && !PRESENT(bytes + size));
  }
  munmap(bytes, size);
}

// @skip sim: the simulated GPU is smaller than this
// @alone
CHECK(one_transfer_above_4_gib) {
  if (!getenv("OFFLOAD_TESTS_LONG") && device_is("host"))
    SKIP("it needs 9 GiB of memory, so on the CPU device only the long form runs it");
  size_t size = 4 * GiB + 4099;
  unsigned char *bytes = reserve(size), last = 0;
  fill(bytes, 0, size, 1);
#pragma omp target data map(tofrom : bytes[0 : size])
  {
    memset(bytes, 0, size);
#pragma omp target map(from : last)
    last = bytes[size - 1];
  }
  EXPECT(last == pattern(size - 1, 1) && !mismatches(bytes, 0, size, 1));
  munmap(bytes, size);
}

// Truncated to 32 bits, this trip count would ask for almost no teams, or none.
// @skip sim: the interpreter would take hours
CHECK(a_trip_count_above_32_bits) {
  uint64_t count = 4 * GiB + (getenv("OFFLOAD_TESTS_LONG") ? 4 * GiB : 5), sum = 0;
#pragma omp target teams distribute parallel for reduction(+ : sum)
  for (uint64_t i = 0; i < count; i++)
    sum += i;
  EXPECT(sum == (uint64_t)((unsigned __int128)count * (count - 1) / 2));
}
