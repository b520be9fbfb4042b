// A program without device code opens a library that has some, as an interpreter would.
// @no-image
// @without-device
// @library libtickets.so tickets.c
// @skip stock: stock crashes before an image is registered

#include "check.h"

CHECK(devices_appear_with_the_first_image) {
  EXPECT_EQ(omp_get_num_devices(), 0);
  for (int round = 0; round < 3; round++) {
    void *library = open_library("libtickets.so");
    EXPECT(omp_get_num_devices() > 0);
    // The library answers -1 from the host.
    EXPECT_EQ(((int (*)(int))dlsym(library, "next_ticket"))(0), 41);
    dlclose(library);
  }
}
