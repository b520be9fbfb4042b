// A program that links the runtime but has no device code can still use the routines on the host.
// @no-image
// @without-device
// @only host: nothing is compiled for a device
// @skip stock: stock crashes before an image is registered

#include "check.h"

CHECK(the_routines_serve_the_host) {
  int from = 5, *memory = omp_target_alloc(sizeof from, HOST);
  EXPECT_EQ(omp_get_num_devices(), 0);
  EXPECT_EQ(HOST, 0);
  REQUIRE(memory);
  EXPECT_EQ(omp_target_memcpy(memory, &from, sizeof from, 0, 0, HOST, HOST), 0);
  EXPECT_EQ(*memory, 5);
  EXPECT(omp_target_is_present(&from, HOST) && omp_get_mapped_ptr(&from, HOST) == &from);
  omp_target_free(memory, HOST);
}
