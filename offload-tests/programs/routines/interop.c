// The `interop` construct and its property routines.
// @flags -fopenmp-version=51
// @skip stock: stock gives few properties and no return codes, and nothing on the CPU

#include "check.h"
#include "cuda_driver.h"

CHECK(an_object_describes_its_device) {
  omp_interop_t object = omp_interop_none;
  int last = omp_get_num_devices() - 1, code = -99;
#pragma omp interop init(target : object) device(last)
  REQUIRE(object != omp_interop_none);
  EXPECT_EQ(omp_get_interop_int(object, omp_ipr_device_num, &code), last);
  EXPECT_EQ(code, omp_irc_success);
  omp_get_interop_ptr(object, omp_ipr_device_num, &code);
  EXPECT_EQ(code, omp_irc_type_int);
  omp_get_interop_int(object, (omp_interop_property_t)-1000, &code);
  EXPECT_EQ(code, omp_irc_out_of_range);
#pragma omp interop destroy(object) device(last)
  EXPECT(object == omp_interop_none);
  omp_get_interop_int(object, omp_ipr_device_num, &code);
  EXPECT_EQ(code, omp_irc_empty);
}

CHECK(use_waits_for_its_dependences) {
  omp_interop_t object = omp_interop_none;
  int x = 0;
#pragma omp interop init(targetsync : object)
#pragma omp target map(tofrom : x) nowait depend(out : x)
  x = 3;
#pragma omp interop use(object) depend(in : x)
  EXPECT_EQ(x, 3);
#pragma omp interop destroy(object)
#pragma omp taskwait
}

// @only sim amd: it reads an hsa_queue_t
CHECK(the_hsa_queue_is_real) {
  struct {
    uint32_t type, features;
    void *ring;
    uint64_t doorbell;
    uint32_t size;
  } *queue;
  omp_interop_t object = omp_interop_none;
#pragma omp interop init(targetsync : object)
  REQUIRE(queue = omp_get_interop_ptr(object, omp_ipr_targetsync, NULL));
  EXPECT(queue->features & 1 && queue->ring && __builtin_popcount(queue->size) == 1);
#pragma omp interop destroy(object)
}

// @only nvidia: it calls the CUDA driver
CHECK(work_on_the_cuda_stream_is_ordered_with_regions) {
  size_t size = 256 * MiB;
  unsigned char *bytes = omp_target_alloc(size, DEVICE), seen = 0;
  omp_interop_t object = omp_interop_none;
#pragma omp interop init(target, targetsync : object)
  void *stream = omp_get_interop_ptr(object, omp_ipr_targetsync, NULL), *context = NULL;
  EXPECT_EQ(omp_get_interop_ptr(object, omp_ipr_device_context, NULL), enter_primary_context());
  REQUIRE(stream && !CUDA(cuStreamGetCtx, stream, &context));
  EXPECT_EQ(context, enter_primary_context());
  for (int value = 1; value <= 40; value++)
    EXPECT_EQ(CUDA(cuMemsetD8Async, bytes, value, size, stream), 0);
#pragma omp interop use(object)
  EXPECT_EQ(CUDA(cuStreamQuery, stream), 0);
#pragma omp target is_device_ptr(bytes) map(from : seen)
  seen = bytes[size - 1];
  EXPECT_EQ(seen, 40);
#pragma omp interop destroy(object)
  omp_target_free(bytes, DEVICE);
}
