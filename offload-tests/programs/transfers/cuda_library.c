// A CUDA library in the same process shares the runtime's pointers, on a stream of its own.
// @only nvidia: it calls the CUDA driver

#include "check.h"
#include "cuda_driver.h"
#include "kinds.h"

// Reads device memory on a stream that waits for no other.
static int peek(const int *device) {
  static void *stream;
  static int *value;
  if (!stream) {
    enter_primary_context();
    EXPECT_EQ(CUDA(cuStreamCreate, &stream, STREAM_NON_BLOCKING), 0);
    EXPECT_EQ(CUDA(cuMemAllocHost_v2, &value, sizeof *value), 0);
  }
  *value = -2;
  EXPECT_EQ(CUDA(cuMemcpyDtoHAsync_v2, value, device, sizeof *value, stream), 0);
  EXPECT_EQ(CUDA(cuStreamSynchronize, stream), 0);
  return *value;
}

static int attribute(int which, const void *pointer) {
  int value = 0;
  enter_primary_context();
  return CUDA(cuPointerGetAttribute, &value, which, pointer) ? -1 : value;
}

CHECK(uploads_have_landed_when_an_address_is_revealed) {
  int value = 0;
  for (size_t count = 1; count < 20000000; count = count * 4 + 1)
    for (int way = 0; way < 3; way++) {
      int *cells = calloc(count, sizeof(int)), *last = cells + count - 1, *device = NULL;
      *last = ++value;
#pragma omp target enter data map(to : cells[0 : count])
      if (way == 0) {
        device = omp_get_mapped_ptr(last, DEVICE);
      } else if (way == 1) {
#pragma omp target data use_device_ptr(last)
        device = last;
      } else {
#pragma omp target map(from : device)
        device = last;
      }
      EXPECT_EQ(peek(device), value);
      // From now on the address is known, so nothing may be put off.
      *last = ++value;
#pragma omp target update to(cells[0 : count])
      EXPECT_EQ(peek(device), value);
      *last = ++value;
#pragma omp target enter data map(always, to : cells[0 : count])
      EXPECT_EQ(peek(device), value);
      *last = ++value;
      omp_target_memcpy(device - (count - 1), cells, count * sizeof(int), 0, 0, DEVICE, HOST);
      EXPECT_EQ(peek(device), value);
#pragma omp target exit data map(delete : cells[0 : count])
      free(cells);
    }
}

CHECK(a_block_attached_to_a_known_one_has_landed) {
  int store[1] = {8};
  struct {
    int *data;
  } holder = {store};
#pragma omp target enter data map(to : holder)
  int *halves = omp_get_mapped_ptr(&holder, DEVICE);
#pragma omp target enter data map(to : holder.data[0 : 1])
  uintptr_t address = (uint32_t)peek(halves) | (uintptr_t)peek(halves + 1) << 32;
  EXPECT_EQ(peek((int *)address), 8);
#pragma omp target exit data map(delete : holder, holder.data[0 : 1])
}

// @skip llvm16: clang 16 drops the store to the volatile counter, and the kernel never ends
CHECK(a_region_without_results_has_finished_when_it_returns) {
  int *device = omp_target_alloc(sizeof(int), DEVICE);
  for (int round = 1; round < 4; round++) {
#pragma omp target is_device_ptr(device)
    {
      for (volatile int delay = 0; delay < 200000; delay++)
        ;
      *device = round;
    }
    EXPECT_EQ(peek(device), round);
  }
  omp_target_free(device, DEVICE);
}

CHECK(regions_can_use_the_librarys_memory) {
  int *device = NULL, seen = 0;
  enter_primary_context();
  REQUIRE(!CUDA(cuMemAlloc_v2, &device, sizeof(int)));
#pragma omp target is_device_ptr(device)
  *device = 3;
  EXPECT_EQ(omp_target_memcpy(&seen, device, sizeof seen, 0, 0, HOST, DEVICE), 0);
  EXPECT_EQ(seen, 3);
  EXPECT_EQ(CUDA(cuMemFree_v2, device), 0);
}

CHECK(each_kind_is_what_it_says) {
  int x = 0, *host = llvm_omp_target_alloc_host(4, DEVICE),
      *shared = llvm_omp_target_alloc_shared(4, DEVICE);
#pragma omp target data map(tofrom : x)
  {
    EXPECT_EQ(attribute(POINTER_MEMORY_TYPE, omp_get_mapped_ptr(&x, DEVICE)), MEMORY_TYPE_DEVICE);
    EXPECT_EQ(attribute(POINTER_IS_MANAGED, omp_get_mapped_ptr(&x, DEVICE)), 0);
  }
  EXPECT_EQ(attribute(POINTER_MEMORY_TYPE, host), MEMORY_TYPE_HOST);
  EXPECT_EQ(attribute(POINTER_IS_MANAGED, shared), 1);
  llvm_omp_target_free_host(host, DEVICE), llvm_omp_target_free_shared(shared, DEVICE);
}

// The driver refuses to register memory twice, or to release what is not registered.
CHECK(the_runtime_keeps_no_pin_and_drops_none_of_the_programs) {
  size_t size = 64 * MiB;
  char *bytes = memset(aligned_alloc(4096, size), 1, size);
  enter_primary_context();
  for (int is_registered = 0; is_registered < 2; is_registered++) {
#pragma omp target map(tofrom : bytes[0 : size])
    bytes[size - 1]++;
    EXPECT_EQ(is_registered ? CUDA(cuMemHostUnregister, bytes)
                            : CUDA(cuMemHostRegister_v2, bytes, size, 0),
              0);
  }
  EXPECT_EQ(bytes[size - 1], 3);
  free(bytes);
}

CHECK(the_current_context_may_change_between_regions) {
  void *other = NULL;
  EXPECT_EQ(CUDA(cuCtxSetCurrent, NULL), 0);
  EXPECT(offloads());
  REQUIRE(!CUDA(cuCtxCreate_v2, &other, 0, 0));
  EXPECT(offloads());
  EXPECT_EQ(CUDA(cuCtxSetCurrent, other), 0);
  int *device = omp_target_alloc(100 * MiB, DEVICE);
  EXPECT_EQ(CUDA(cuCtxDestroy_v2, other), 0);
#pragma omp target is_device_ptr(device)
  *device = 4;
  enter_primary_context();
  EXPECT_EQ(peek(device), 4);
  omp_target_free(device, DEVICE);
}
