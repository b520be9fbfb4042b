// The three kinds of allocation, and locked host memory.

#include "bytes.h"
#include "check.h"
#include "kinds.h"

// Sends `bytes` through a mapping and a kernel that turns pattern 1 into pattern 2 at both ends.
static void expect_mappable(unsigned char *bytes, size_t size) {
  fill(bytes, 0, size, 1);
#pragma omp target map(tofrom : bytes[0 : size])
  bytes[0]++, bytes[size - 1]++;
  EXPECT(bytes[0] == pattern(0, 2) && bytes[size - 1] == pattern(size - 1, 2));
  EXPECT_EQ(mismatches(bytes, 1, size - 1, 1), 0);
}

static void expect_device_memory(int *memory) {
  int seen = 0;
  REQUIRE(memory);
#pragma omp target is_device_ptr(memory)
  memory[99] = 9;
  EXPECT_EQ(omp_target_memcpy(&seen, memory + 99, sizeof seen, 0, 0, HOST, DEVICE), 0);
  EXPECT_EQ(seen, 9);
}

static void expect_shared_memory(int *memory) {
  REQUIRE(memory);
  for (int round = 0; round < 3; round++) {
    memory[0] = round;
#pragma omp target is_device_ptr(memory)
    memory[99] = memory[0] + 10;
    EXPECT_EQ(memory[99], round + 10);
  }
}

CHECK(device_kind) {
  int *memory = llvm_omp_target_alloc_device(400, DEVICE);
  expect_device_memory(memory);
  llvm_omp_target_free_device(memory, DEVICE);
}

CHECK(shared_kind) {
  int *memory = llvm_omp_target_alloc_shared(400, DEVICE);
  expect_shared_memory(memory);
  expect_device_memory(memory);
  expect_mappable((unsigned char *)memory, 400);
  llvm_omp_target_free_shared(memory, DEVICE);
}

CHECK(host_kind) {
  for (size_t size = 100; size < 8 * MiB; size *= 200) {
    unsigned char *memory = llvm_omp_target_alloc_host(size, DEVICE);
    REQUIRE(memory);
    expect_mappable(memory, size);
    expect_mappable(memory + 33, size - 40);
    llvm_omp_target_free_host(memory, DEVICE);
  }
}

// A cache of freed blocks must not hand one kind out as another.
CHECK(kinds_stay_apart_when_memory_is_reused) {
  for (int round = 0; round < 3; round++) {
    check_device_kind();
    check_shared_kind();
    unsigned char *memory = llvm_omp_target_alloc_host(400, DEVICE);
    expect_mappable(memory, 400);
    llvm_omp_target_free_host(memory, DEVICE);
  }
}

// A copy from pinned memory needs no staging, and so could be left to read it too late.
CHECK(a_pinned_source_is_free_when_the_construct_ends) {
  for (size_t size = 64; size < 8 * MiB; size *= 256) {
    unsigned char *memory = llvm_omp_target_alloc_host(size, DEVICE);
    fill(memory, 0, size, 1);
#pragma omp target enter data map(to : memory[0 : size])
    memset(memory, 0, size);
#pragma omp target exit data map(from : memory[0 : size])
    EXPECT_EQ(mismatches(memory, 0, size, 1), 0);
    llvm_omp_target_free_host(memory, DEVICE);
  }
}

CHECK(through_omp_alloc) {
  int *shared = omp_alloc(400, llvm_omp_target_shared_mem_alloc);
  int *device = omp_alloc(400, llvm_omp_target_device_mem_alloc);
  unsigned char *host = omp_alloc(400, llvm_omp_target_host_mem_alloc);
  expect_shared_memory(shared);
  expect_device_memory(device);
  expect_mappable(host, 400);
  omp_free(shared, llvm_omp_target_shared_mem_alloc);
  omp_free(device, llvm_omp_target_device_mem_alloc);
  omp_free(host, llvm_omp_target_host_mem_alloc);
}

CHECK(locked_memory_can_be_mapped) {
  unsigned char *bytes = malloc(MiB);
  REQUIRE(llvm_omp_target_lock_mem(bytes + 5, MiB - 9, DEVICE));
  expect_mappable(bytes + 5, MiB - 9);
  expect_mappable(bytes + 5000, 300);
  llvm_omp_target_unlock_mem(bytes + 5, DEVICE);
  expect_mappable(bytes, MiB);
  free(bytes);
}

CHECK(locks_nest) {
  unsigned char *bytes = malloc(MiB);
  REQUIRE(llvm_omp_target_lock_mem(bytes, MiB, DEVICE));
  REQUIRE(llvm_omp_target_lock_mem(bytes + 8192, 8192, DEVICE));
  llvm_omp_target_unlock_mem(bytes + 8192, DEVICE);
  expect_mappable(bytes, MiB);
  llvm_omp_target_unlock_mem(bytes, DEVICE);
  free(bytes);
}

// @skip stock: stock refuses a lock that is partly inside another
CHECK(locks_overlap_each_other_and_copies) {
  unsigned char *bytes = malloc(4 * MiB);
  REQUIRE(llvm_omp_target_lock_mem(bytes + 100, 2 * MiB, DEVICE));
  REQUIRE(llvm_omp_target_lock_mem(bytes + MiB, 2 * MiB, DEVICE));
  expect_mappable(bytes, 4 * MiB);
  llvm_omp_target_unlock_mem(bytes + 100, DEVICE);
  expect_mappable(bytes, 4 * MiB);
  llvm_omp_target_unlock_mem(bytes + MiB, DEVICE);
  free(bytes);
}
