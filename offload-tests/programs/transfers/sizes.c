// Copies of every size and alignment move their own bytes and no others, however they are staged,
// split or merged.

#include "bytes.h"
#include "check.h"
#include <sys/mman.h>

enum { MARGIN = 192 };

// Calls `body` just below, at and just above each power of two, and once between them.
static void for_each_size(void (*body)(size_t size, size_t offset)) {
  uint64_t state = seed(0);
  for (size_t power = 1; power <= amount(8 * MiB, 32 * MiB, 512 * MiB); power *= 2) {
    size_t sizes[] = {power + 1, power, power - 1, power + random_below(&state, power)};
    for (int k = 0; k < (power > 4 * MiB ? 2 : 4); k++)
      if (sizes[k])
        body(sizes[k], k == 1 ? 0 : random_below(&state, 64));
  }
}

static void update_inside_a_block(size_t size, size_t offset) {
  size_t begin = MARGIN + offset, end = begin + size, all = end + MARGIN;
  unsigned char *bytes = aligned_alloc(64, (all + 63) / 64 * 64);
  fill(bytes, 0, all, 1);
#pragma omp target data map(tofrom : bytes[0 : all])
  {
    fill(bytes, 0, all, 2);
#pragma omp target update to(bytes[begin : size])
    fill(bytes, 0, all, 3);
#pragma omp target update from(bytes[begin : size])
    if (!EXPECT(!mismatches(bytes, begin, end, 2) && !mismatches(bytes, 0, begin, 3) &&
                !mismatches(bytes, end, all, 3)))
      printf("%zu bytes at offset %zu\n", size, offset);
  }
  EXPECT(!mismatches(bytes, 0, begin, 1) && !mismatches(bytes, end, all, 1));
  free(bytes);
}

CHECK(updates_spare_their_neighbours) { for_each_size(update_inside_a_block); }

// Reading or writing one byte too many, at either end, faults.
static void map_between_guard_pages(size_t size, size_t offset) {
  size_t page = sysconf(_SC_PAGESIZE), span = (size + page - 1) / page * page;
  unsigned char *region =
      mmap(NULL, span + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  REQUIRE(!mprotect(region + page, span, PROT_READ | PROT_WRITE));
  unsigned char *bytes = region + page + (offset % 2 ? span - size : 0);
  unsigned salt = offset, wrong = 0;
  fill(bytes, 0, size, salt);
#pragma omp target map(tofrom : bytes[0 : size], wrong)
  {
    for (size_t i = 0; i < size; i += size / 16 + 1)
      wrong += bytes[i] != pattern(i, salt);
    bytes[size - 1]++;
  }
  bytes[size - 1]--;
  if (!EXPECT(!wrong && !mismatches(bytes, 0, size, salt)))
    printf("%zu bytes\n", size);
  munmap(region, span + 2 * page);
}

// The addresses recur with new pages behind them, which a pin that was kept would miss.
CHECK(maps_stay_inside_their_pages) { for_each_size(map_between_guard_pages); }

// Six items of one construct lie side by side, or nearly, with every mix of map types.
CHECK(neighbours_in_one_construct_keep_their_own_map_types) {
  uint64_t state = seed(1);
  for (int round = amount(60, 400, 20000); round--;) {
    size_t at[7] = {random_below(&state, 16)}, n[6];
    for (int k = 0; k < 6; k++) {
      n[k] = 1 + random_below(&state, 1 << random_below(&state, 19));
      at[k + 1] = at[k] + n[k] + (random_below(&state, 2) ? 0 : random_below(&state, 40));
    }
    unsigned char *all = malloc(at[6]), *a = all + at[0], *b = all + at[1], *c = all + at[2];
    unsigned char *d = all + at[3], *e = all + at[4], *f = all + at[5];
    fill(all, 0, at[6], 1);
#pragma omp target data map(tofrom : a[0 : n[0]], c[0 : n[2]], d[0 : n[3]], f[0 : n[5]])           \
    map(to : b[0 : n[1]]) map(alloc : e[0 : n[4]])
    {
      fill(all, 0, at[6], 2);
#pragma omp target update to(a[0 : n[0]], c[0 : n[2]], e[0 : n[4]])
      fill(all, 0, at[6], 3);
#pragma omp target update from(b[0 : n[1]], e[0 : n[4]])
      EXPECT(!mismatches(all, at[1], at[1] + n[1], 1) && !mismatches(all, at[4], at[4] + n[4], 2));
      fill(all, 0, at[6], 4);
    }
    unsigned expected[] = {2, 4, 2, 1, 4, 1};
    for (int k = 0; k < 6; k++) {
      EXPECT_EQ(mismatches(all, at[k], at[k] + n[k], expected[k]), 0);
      EXPECT_EQ(mismatches(all, at[k] + n[k], at[k + 1], 4), 0);
    }
    free(all);
  }
}

// Blocks that were created together may be side by side on the device, but each has its own life.
CHECK(blocks_of_one_construct_are_freed_one_by_one) {
  for (int round = 0; round < 10; round++) {
    int a[5] = {1}, b[5] = {2}, c[5] = {3}, later[5] = {4}, last[15] = {5, [5] = 5, [10] = 5};
#pragma omp target enter data map(to : a, b, c)
#pragma omp target exit data map(delete : a, c)
#pragma omp target enter data map(to : later, last)
    EXPECT(device_int(b) == 2 && device_int(later) == 4 && device_int(last) == 5);
#pragma omp target exit data map(delete : b, later, last)
  }
}

CHECK(large_copies_between_devices) {
  size_t size = amount(5 * MiB, 21 * MiB, 300 * MiB) + 3;
  int last = omp_get_num_devices() - 1;
  unsigned char *bytes = malloc(size);
  void *first_copy = omp_target_alloc(size, 0), *last_copy = omp_target_alloc(size + 1, last);
  fill(bytes, 0, size, 1);
  EXPECT_EQ(omp_target_memcpy(first_copy, bytes, size, 0, 0, 0, HOST), 0);
  memset(bytes, 0, size);
  EXPECT_EQ(omp_target_memcpy(last_copy, first_copy, size, 1, 0, last, 0), 0);
  omp_target_free(first_copy, 0);
  EXPECT_EQ(omp_target_memcpy(bytes, last_copy, size, 0, 1, HOST, last), 0);
  EXPECT_EQ(mismatches(bytes, 0, size, 1), 0);
  omp_target_free(last_copy, last), free(bytes);
}

// @skip stock+sim stock+amd: stock tries to pin the read-only pages
CHECK(a_large_read_only_source) {
  size_t size = 9 * MiB;
  unsigned char *bytes = mmap(NULL, size, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), seen = 0;
  fill(bytes, 0, size, 1);
  REQUIRE(!mprotect(bytes, size, PROT_READ));
#pragma omp target map(to : bytes[0 : size]) map(from : seen)
  seen = bytes[size - 1];
  EXPECT_EQ(seen, pattern(size - 1, 1));
  munmap(bytes, size);
}
