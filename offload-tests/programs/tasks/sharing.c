// Threads share one data environment, even for mappings that last a single region.

#include "bytes.h"
#include "check.h"
#include "kinds.h"
#include "threads.h"
#include <sched.h>

enum { IDLE, RUNNING, RELEASED };

// In memory that both sides see, so that the host decides how long the kernel runs.
static volatile int *gate;
static int lent[4];

static void hold_lent_until_released(void) {
  volatile int *state = gate;
#pragma omp target map(tofrom : lent) is_device_ptr(state)
  {
    *state = RUNNING;
    while (*state != RELEASED)
      ;
  }
}

static void use_lent_meanwhile(void) {
  EXPECT(PRESENT(&lent[3]));
  EXPECT(omp_get_mapped_ptr(lent, DEVICE));
  lent[1] = 20;
#pragma omp target update to(lent[1 : 1])
  lent[1] = lent[2] = -1;
#pragma omp target update from(lent[2 : 1])
  EXPECT_EQ(lent[2], 3);
#pragma omp target enter data map(to : lent)
}

static void *play(void *role) {
  if (!role) {
    hold_lent_until_released();
    return NULL;
  }
  while (*gate != RUNNING)
    usleep(100);
  use_lent_meanwhile();
  *gate = RELEASED;
  return NULL;
}

static void expect_sharing(void (*run_both_roles)(void)) {
  // A runtime that makes the second thread wait for the kernel would hang here.
  alarm(30);
  REQUIRE(gate = llvm_omp_target_alloc_shared(sizeof *gate, DEVICE));
  *gate = IDLE;
  memcpy(lent, (int[]){1, 2, 3, 4}, sizeof lent);
  run_both_roles();
  // The second thread's reference kept the block, so the region's end copied nothing.
  EXPECT(PRESENT(lent) && lent[1] == -1);
#pragma omp target exit data map(from : lent)
  EXPECT(!PRESENT(lent) && lent[0] == 1 && lent[1] == 20 && lent[2] == 3);
  llvm_omp_target_free_shared((void *)gate, DEVICE);
  alarm(0);
}

static void on_plain_threads(void) { run_threads(2, play); }

static void on_a_team(void) {
#pragma omp parallel num_threads(2)
  play((void *)(intptr_t)omp_get_thread_num());
}

// @skip stock+sim: stock's copy back waits for the kernel, and holds up the copy engine
CHECK(a_thread_uses_the_mapping_of_a_running_kernel) { expect_sharing(on_plain_threads); }
// @skip stock+sim: stock's copy back waits for the kernel, and holds up the copy engine
CHECK(a_team_member_uses_the_mapping_of_a_running_kernel) { expect_sharing(on_a_team); }

static void beside_a_nowait_region(void) {
  volatile int *state = gate;
#pragma omp target map(tofrom : lent) is_device_ptr(state) nowait
  {
    *state = RUNNING;
    while (*state != RELEASED)
      ;
  }
  play(&lent);
#pragma omp taskwait
}

// @skip stock-plugin+host: stock needs helper threads off, and then does not defer the region
// @skip stock+sim: stock's copy back waits for the kernel, and holds up the copy engine
CHECK(the_encountering_thread_uses_the_mapping_of_a_nowait_region) {
  expect_sharing(beside_a_nowait_region);
}

// Threads race to create and remove one block. Nobody may find it before its upload has landed.
CHECK(a_contended_input_is_always_whole) {
  for (size_t size = 16; size < 8 * MiB; size *= 64) {
    unsigned char *input = malloc(size);
    for (int round = amount(2, 10, 1000); round--;) {
      fill(input, 0, size, round);
#pragma omp parallel num_threads(6)
      for (int k = 0; k < 3; k++) {
        unsigned char seen = 0;
#pragma omp target map(to : input[0 : size]) map(from : seen)
        seen = input[size - 1];
        EXPECT_EQ(seen, pattern(size - 1, round));
      }
      EXPECT(!PRESENT(input));
    }
    free(input);
  }
}

// The last thread out copies back, and one that comes in meanwhile must not upload stale bytes.
// @skip stock+gpu: stock loses an update
CHECK(a_contended_result_loses_no_update) {
  enum { THREADS = 6, STRIDE = 5000 };
  static int counts[THREADS * STRIDE];
  int rounds = amount(10, 300, 30000);
#pragma omp parallel num_threads(THREADS)
  for (int round = 0, mine = omp_get_thread_num() * STRIDE; round < rounds; round++) {
#pragma omp target map(tofrom : counts)
    counts[mine]++;
    sched_yield();
  }
  EXPECT(!PRESENT(counts));
  for (int t = 0; t < THREADS; t++)
    EXPECT_EQ(counts[t * STRIDE], rounds);
}

CHECK(large_copies_from_several_threads) {
#pragma omp parallel num_threads(4)
  {
    size_t size = amount(3 * MiB, 17 * MiB, 170 * MiB) + omp_get_thread_num();
    unsigned char *bytes = malloc(size);
    fill(bytes, 0, size, size);
#pragma omp target data map(tofrom : bytes[0 : size])
    memset(bytes, 0, size);
    EXPECT_EQ(mismatches(bytes, 0, size, size), 0);
    free(bytes);
  }
}

static void *offload_first(void *unused) {
  EXPECT(offloads());
  return NULL;
}

// @without-device
CHECK(many_threads_start_the_device_at_once) { run_threads(16, offload_first); }

// libomp has seven helper threads for these tasks. The last task needs one while all kernels run.
// @only gpu: on the CPU device a helper waits for its kernel
// @skip llvm16 adapter: its compiler does not tell the runtime of nowait
// @skip stock: stock blocks its helpers
CHECK(running_kernels_do_not_hold_the_helper_threads) {
  static int marker;
  volatile int *state = llvm_omp_target_alloc_host(sizeof *state, DEVICE);
  alarm(30);
  // Loading a kernel and allocating may wait for the device, so do both first.
  for (int is_rehearsal = 1; is_rehearsal >= 0; is_rehearsal--) {
    *state = is_rehearsal ? RELEASED : RUNNING;
    for (int k = 0; k < 10; k++) {
#pragma omp target is_device_ptr(state) nowait
      while (*state != RELEASED)
        ;
    }
    usleep(50000);
#pragma omp target enter data map(alloc : marker) nowait
    while (!PRESENT(&marker))
      usleep(100);
    *state = RELEASED;
#pragma omp taskwait
#pragma omp target exit data map(delete : marker)
  }
  alarm(0);
  EXPECT(!PRESENT(&marker));
  llvm_omp_target_free_host((void *)state, DEVICE);
}
