// Code from clang 16, 19 and 22 shares one data environment in one process.
// @only host nvidia-16 nvidia-19: clang 16 cannot build for the other variants
// @skip stock: stock has a separate runtime for each version
// @library libvectors16.so vectors.c llvm16
// @library libvectors19.so vectors.c llvm19
// @library libvectors22.so vectors.c llvm22

#include "check.h"

struct vector {
  int length;
  int *data;
};

// One library maps, each computes, and another unmaps.
CHECK(each_compiler_uses_what_another_mapped) {
  const char *files[] = {"libvectors16.so", "libvectors19.so", "libvectors22.so"};
  // LLVM 22's GPU device runtimes are not packaged.
  int count = device_is("host") ? 3 : 2;
  void *libraries[3];
  for (int k = 0; k < count; k++)
    libraries[k] = open_library(files[k]);
  for (int first = 0; first < count; first++)
    for (int last = 0; last < count; last++) {
      int store[3] = {1, 2, 3};
      struct vector v = {3, store};
      ((void (*)(struct vector *))dlsym(libraries[first], "enter_vector"))(&v);
      for (int k = 0; k < count; k++) {
        int (*add)(struct vector *, int) = dlsym(libraries[k], "add_to_vector");
        EXPECT_EQ(add(&v, 10), 6 + 30 * (k + 1));
      }
      EXPECT(store[0] == 1 && device_int(store) == 1 + 10 * count);
      ((void (*)(struct vector *))dlsym(libraries[last], "exit_vector"))(&v);
      EXPECT(v.data == store && store[2] == 3 + 10 * count);
      EXPECT(!PRESENT(&v) && !PRESENT(store));
    }
}
