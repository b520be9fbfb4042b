// Constructors and destructors: of device objects, and of host objects that offload.
// @library liblifetime.so lifetime.cpp
// @stdout constructed with 42
// @stdout destroyed with 43
// @also O0 ptx

#include "check.h"

#pragma omp begin declare target
volatile int order = 0;

struct Numbered {
  int number;
  Numbered() : number(order = order + 1) {}
};
Numbered first, second;
#pragma omp end declare target

// Maps itself before `main`, and is still on the device after it.
static struct Resident {
  int value = 41;
  Resident() {
#pragma omp target enter data map(to : this[0 : 1])
    printf("constructed with %d\n", next());
  }
  ~Resident() {
    printf("destroyed with %d\n", next());
#pragma omp target exit data map(delete : this[0 : 1])
  }
  int next() {
    int got = 0;
#pragma omp target map(from : got)
    got = omp_is_initial_device() ? -1 : ++value;
    return got;
  }
} resident;

CHECK(device_objects_are_constructed_once_and_in_order) {
  for (int d = 0; d < omp_get_num_devices(); d++) {
    int numbers = 0;
#pragma omp target map(from : numbers) device(d)
    numbers = 100 * first.number + 10 * second.number + order;
    EXPECT_EQ(numbers, 122);
  }
}

// @skip stock: stock does not unload a closed library's image
CHECK(a_librarys_device_objects_live_as_long_as_it_is_open) {
  int destroyed = 0;
#pragma omp target data map(to : destroyed)
  for (int round = 1; round < 4; round++) {
    void *library = open_library("liblifetime.so");
    auto watch = reinterpret_cast<int (*)(void *)>(dlsym(library, "watch"));
    EXPECT_EQ(watch(omp_get_mapped_ptr(&destroyed, DEVICE)), 17);
    EXPECT_EQ(device_int(&destroyed), 18 * (round - 1));
    dlclose(library);
    EXPECT_EQ(device_int(&destroyed), 18 * round);
  }
}
