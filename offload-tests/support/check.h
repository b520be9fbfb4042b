// Named checks, and the main function that runs them. README.md describes the directives.
#pragma once

#include <dlfcn.h>
#include <omp.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define DEVICE omp_get_default_device()
#define HOST omp_get_initial_device()
#define KiB ((size_t)1 << 10)
#define MiB ((size_t)1 << 20)
#define COUNT(array) (sizeof(array) / sizeof(array)[0])
#define PRESENT(pointer) (omp_target_is_present(pointer, DEVICE) != 0)

static struct {
  const char *name;
  void (*run)(void);
} checks[64];
static int check_count, failure_count;
static const char *current_check = "(before main)";

#define CHECK(id)                                                                                  \
  static void check_##id(void);                                                                    \
  __attribute__((constructor)) static void register_##id(void) {                                   \
    checks[check_count].name = #id;                                                                \
    checks[check_count++].run = check_##id;                                                        \
  }                                                                                                \
  static void check_##id(void)

// Both go on after a failure, and say whether all was well. Any thread may use them.
#define EXPECT(condition) expect_equal(!!(condition), 1, #condition, __LINE__)
#define EXPECT_EQ(got, want) expect_equal((long long)(got), (long long)(want), #got, __LINE__)
// For what the rest of the check cannot do without.
#define REQUIRE(condition)                                                                         \
  if (!EXPECT(condition))                                                                          \
  return
#define SKIP(reason) return (void)printf("skipped %s: %s\n", current_check, reason)

static int expect_equal(long long got, long long want, const char *text, int line) {
  if (got != want && __atomic_fetch_add(&failure_count, 1, __ATOMIC_RELAXED) < 20)
    printf("FAILED %s, line %d: %s is %lld, not %lld\n", current_check, line, text, got, want);
  return got == want;
}

// KIND is host, sim, nvidia or amd.
static inline int device_is(const char *kind) {
  const char *device = getenv("OFFLOAD_TESTS_DEVICE");
  return device && !strcmp(device, kind);
}

// An amount of work: small for the simulator's interpreter, large in the long form.
static inline long amount(long simulated, long quick, long thorough) {
  if (!getenv("OFFLOAD_TESTS_LONG"))
    return device_is("sim") ? simulated : quick;
  return device_is("sim") ? quick : thorough;
}

// Each stream is a different sequence from the one seed.
static inline uint64_t seed(unsigned stream) {
  const char *text = getenv("OFFLOAD_TESTS_SEED");
  return (text ? strtoull(text, NULL, 0) : 1) << 16 | stream;
}

static inline uint32_t random_below(uint64_t *state, uint32_t limit) {
  *state = *state * 6364136223846793005u + 1442695040888963407u;
  return (*state >> 32) * limit >> 32;
}

static inline long resident_kib(void) {
  long all = 0, pages = 0;
  FILE *file = fopen("/proc/self/statm", "r");
  if (!file || fscanf(file, "%ld %ld", &all, &pages) != 2)
    abort();
  fclose(file);
  return pages * (sysconf(_SC_PAGESIZE) / 1024);
}

// Opens a library from a `@library` directive.
static inline void *open_library(const char *file) {
  void *library = dlopen(file, RTLD_NOW);
  if (!library)
    printf("FAILED %s: %s\n", current_check, dlerror()), exit(2);
  return library;
}

// The device's copy of a mapped int, read and written without the mapping table's help.
static inline int device_int(const int *host) {
  int value = -12345;
#pragma omp target data use_device_ptr(host)
  EXPECT_EQ(omp_target_memcpy(&value, (void *)host, sizeof value, 0, 0, HOST, DEVICE), 0);
  return value;
}

static inline void set_device_int(int *host, int value) {
#pragma omp target data use_device_ptr(host)
  EXPECT_EQ(omp_target_memcpy(host, &value, sizeof value, 0, 0, DEVICE, HOST), 0);
}

// Whether a region runs on a device, and one with storage of its own.
static int offloads(void) {
  int copied = 41, seen = 0, on_host = 1;
#pragma omp target map(to : copied) map(from : seen, on_host)
  {
    seen = ++copied;
    on_host = omp_is_initial_device();
  }
#ifdef HOST_STORAGE_IS_SHARED
  copied = 41;
#endif
  return !on_host && seen == 42 && copied == 41;
}

// Runs the checks that the arguments name, or else all of them.
int main(int argc, char **argv) {
  setvbuf(stdout, NULL, _IOLBF, 0);
  if (!getenv("OFFLOAD_TESTS_WITHOUT_DEVICE") && offloads())
    puts("ran on a device");
  for (int wanted = argc > 1; wanted < argc; wanted++)
    for (int i = 0; i < check_count; i++)
      if (!wanted || !strcmp(argv[wanted], checks[i].name)) {
        printf("check %s\n", current_check = checks[i].name);
        checks[i].run();
      }
  return failure_count ? 2 : 0;
}
