// The device memory routines of OpenMP 5.2.
// @also valgrind

#include "bytes.h"
#include "check.h"

// omp_initial_device, which omp.h lacks before LLVM 22.
enum { INITIAL_DEVICE = -1 };

CHECK(allocations_are_distinct_and_aligned) {
  char *blocks[40];
  for (int i = 0; i < 40; i++) {
    REQUIRE(blocks[i] = omp_target_alloc(1 + i * 37, DEVICE));
    EXPECT_EQ((uintptr_t)blocks[i] % 16, 0);
    for (int earlier = 0; earlier < i; earlier++)
      EXPECT(blocks[i] >= blocks[earlier] + 1 + earlier * 37 ||
             blocks[i] + 1 + i * 37 <= blocks[earlier]);
  }
  for (int i = 0; i < 40; i++)
    omp_target_free(blocks[i], DEVICE);
}

CHECK(nothing_is_allocated_or_freed_for_nothing) {
  EXPECT(!omp_target_alloc(0, DEVICE));
  omp_target_free(NULL, DEVICE);
  omp_target_free(NULL, HOST);
}

CHECK(an_empty_copy_succeeds) {
  int x = 1, y = 2;
  EXPECT_EQ(omp_target_memcpy(&x, &y, 0, 0, 0, HOST, HOST), 0);
  EXPECT_EQ(x, 1);
}

// Between every pair of devices, the host among them.
CHECK(copies_honour_both_offsets) {
  enum { SIZE = 5000 };
  unsigned char sent[SIZE], back[SIZE];
  for (int from = 0; from <= HOST; from++)
    for (int to = 0; to <= HOST; to++) {
      void *source = omp_target_alloc(SIZE + 3, from), *target = omp_target_alloc(SIZE + 9, to);
      fill(sent, 0, SIZE, 8 * from + to), fill(back, 0, SIZE, 200);
      EXPECT_EQ(omp_target_memcpy(source, sent, SIZE, 3, 0, from, HOST), 0);
      EXPECT_EQ(omp_target_memcpy(target, source, SIZE - 1, 9, 4, to, from), 0);
      EXPECT_EQ(omp_target_memcpy(back, target, SIZE - 2, 1, 9, HOST, to), 0);
      EXPECT_EQ(mismatches(back, 1, SIZE - 1, 8 * from + to), 0);
      EXPECT(back[0] == pattern(0, 200) && back[SIZE - 1] == pattern(SIZE - 1, 200));
      omp_target_free(source, from), omp_target_free(target, to);
    }
}

static void expect_rectangular_round_trip(int host) {
  int source[3][4][5], back[4][4][4] = {{{0}}};
  for (int i = 0; i < 60; i++)
    source[i / 20][i / 5 % 4][i % 5] = i + 1;
  size_t volume[] = {2, 3, 2}, source_shape[] = {3, 4, 5}, source_at[] = {1, 0, 3};
  size_t device_shape[] = {2, 5, 3}, device_at[] = {0, 2, 1};
  size_t back_shape[] = {4, 4, 4}, back_at[] = {2, 1, 0};
  void *device = omp_target_alloc(30 * sizeof(int), DEVICE);
  EXPECT(!omp_target_memcpy_rect(device, source, sizeof(int), 3, volume, device_at, source_at,
                                 device_shape, source_shape, DEVICE, host));
  EXPECT(!omp_target_memcpy_rect(back, device, sizeof(int), 3, volume, back_at, device_at,
                                 back_shape, device_shape, host, DEVICE));
  for (int i = 0; i < 64; i++) {
    int p = i / 16, r = i / 4 % 4, c = i % 4;
    EXPECT_EQ(back[p][r][c], p >= 2 && r >= 1 && c < 2 ? source[p - 1][r - 1][c + 3] : 0);
  }
  omp_target_free(device, DEVICE);
}

CHECK(rectangular_copies) {
  EXPECT(omp_target_memcpy_rect(NULL, NULL, 0, 0, NULL, NULL, NULL, NULL, NULL, DEVICE, HOST) >= 3);
  expect_rectangular_round_trip(HOST);
}

// @skip stock+llvm16: stock 16 prints an error for the host device
CHECK(presence_and_mapped_pointers) {
  int a[8];
  EXPECT(!PRESENT(a) && !omp_get_mapped_ptr(a, DEVICE));
#pragma omp target data map(alloc : a[2 : 4])
  {
    EXPECT(!PRESENT(&a[1]) && PRESENT(&a[2]) && PRESENT((char *)&a[6] - 1) && !PRESENT(&a[6]));
    int *mapped = omp_get_mapped_ptr(&a[2], DEVICE);
    EXPECT(mapped && mapped != &a[2] && omp_get_mapped_ptr(&a[5], DEVICE) == mapped + 3);
    EXPECT(!omp_get_mapped_ptr(&a[1], DEVICE) && !omp_get_mapped_ptr(&a[6], DEVICE));
  }
  EXPECT(!PRESENT(&a[2]));
  EXPECT(omp_target_is_present(a, HOST) && omp_get_mapped_ptr(a, HOST) == a);
}

CHECK(an_association_has_an_infinite_count) {
  int a[4] = {1, 2, 3, 4}, *memory = omp_target_alloc(sizeof a + 16, DEVICE);
  REQUIRE(!omp_target_associate_ptr(a, memory, sizeof a, 16, DEVICE));
  EXPECT_EQ(omp_get_mapped_ptr(&a[1], DEVICE), memory + 5);
  // Associating the same pair again has no effect.
  EXPECT_EQ(omp_target_associate_ptr(a, memory, sizeof a, 16, DEVICE), 0);
#pragma omp target update to(a)
  a[0] = 100;
#pragma omp target map(tofrom : a)
  a[3] += a[0];
#pragma omp target exit data map(delete : a)
  EXPECT(PRESENT(a) && a[3] == 4);
  EXPECT_EQ(omp_target_disassociate_ptr(a, DEVICE), 0);
  EXPECT(!PRESENT(a));
  // The memory is still the program's, with its contents.
  EXPECT_EQ(omp_target_memcpy(a, memory, sizeof a, 0, 16, HOST, DEVICE), 0);
  EXPECT_EQ(a[3], 5);
  omp_target_free(memory, DEVICE);
}

// @skip stock: stock does not know omp_initial_device
CHECK(omp_initial_device_names_the_host) {
  int x = 7, *device = omp_target_alloc(sizeof x, DEVICE);
  int *host = omp_target_alloc(sizeof x, INITIAL_DEVICE);
  REQUIRE(host);
  EXPECT_EQ(omp_target_memcpy(device, &x, sizeof x, 0, 0, DEVICE, INITIAL_DEVICE), 0);
  EXPECT_EQ(omp_target_memcpy(host, device, sizeof x, 0, 0, INITIAL_DEVICE, DEVICE), 0);
  EXPECT_EQ(*host, 7);
  EXPECT(omp_target_is_present(&x, INITIAL_DEVICE));
  EXPECT_EQ(omp_get_mapped_ptr(&x, INITIAL_DEVICE), &x);
  omp_target_free(host, INITIAL_DEVICE), omp_target_free(device, DEVICE);
  expect_rectangular_round_trip(INITIAL_DEVICE);
}
