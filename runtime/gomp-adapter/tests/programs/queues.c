// OpenACC on the CUDA stand-in, which copies memory but runs no kernel.
#include "cases.h"
#include "driver.h"
#include <openacc.h>
#include <sys/wait.h>
#include <unistd.h>

static void shapes(void) {
  int x[100] = {0};
#pragma acc parallel loop gang worker vector num_gangs(5) num_workers(4) vector_length(64) copy(x)
  for (int i = 0; i < 100; i++) x[i]++;
#pragma acc parallel loop copy(x)
  for (int i = 0; i < 100; i++) x[i]++;
  double sum = 0;
#pragma acc parallel loop copyin(x) reduction(+ : sum)
  for (int i = 0; i < 100; i++) sum += x[i];
}

static void queues(void) {
  int x[100], y[100];
  for (int i = 0; i < 100; i++) x[i] = i;
#pragma acc enter data copyin(x) create(y) async(1)
#pragma acc wait(1) async(2)
  acc_memcpy_to_device_async(acc_deviceptr(y), x, sizeof x, 2);
#pragma acc exit data copyout(y) async(2) wait(1, 2)
#pragma acc exit data delete(x) async(2)
  // Only another queue is waited for.
#pragma acc wait(2) async(3)
#pragma acc wait(3)
  REQUIRE(y[99] == 99 && acc_async_test_all());
  REQUIRE(!strcmp(acc_get_property_string(0, acc_device_nvidia, acc_property_vendor), "Nvidia"));
  acc_shutdown(acc_device_nvidia);
  acc_init(acc_device_nvidia);
  acc_free(acc_malloc(8));
}

// Each copy's calls lie between two marks: with no other work, after work on the default stream, and
// on a stream of the program's. Then come a free while a queue uses the block, and a wait for nothing.
static void streams(void) {
  int x[100] = {0};
  void *context, *stream, *module, *kernel;
  acc_copyin(x, sizeof x);
  REQUIRE(!DRIVER(cuCtxGetCurrent)(&context) && context == acc_get_current_cuda_context());
  REQUIRE(*(int *)acc_get_current_cuda_device() == 0);
  REQUIRE(!DRIVER(cuStreamCreate)(&stream, 1) && acc_set_cuda_stream(7, stream) && acc_get_cuda_stream(7) == stream);
  REQUIRE(!DRIVER(cuModuleLoadDataEx)(&module, ".visible .entry k()", 0, NULL, NULL));
  REQUIRE(!DRIVER(cuModuleGetFunction)(&kernel, module, "k"));
  mark();
  acc_update_device(x, sizeof x);
  mark();
  acc_update_device_async(x, sizeof x, 7);
  mark();
  acc_wait(7);
  REQUIRE(!DRIVER(cuLaunchKernel)(kernel, 1, 1, 1, 1, 1, 1, 0, NULL, NULL, NULL));
  mark();
  acc_update_self(x, sizeof x);
  mark();
  acc_update_device_async(x, sizeof x, 8);
  mark();
  acc_delete(x, sizeof x);
  mark();
  acc_wait(7);
  mark();
}

// Between the marks are a queue's first copy, then a small and a large one after work on the default
// stream.
static void beside_the_default_stream(void) {
  static char large[1 << 20];
  void *module, *kernel, *block = acc_malloc(sizeof large);
  REQUIRE(!DRIVER(cuModuleLoadDataEx)(&module, ".visible .entry k()", 0, NULL, NULL));
  REQUIRE(!DRIVER(cuModuleGetFunction)(&kernel, module, "k"));
  mark();
  acc_memcpy_to_device_async(block, large, 8, 1);
  REQUIRE(!DRIVER(cuLaunchKernel)(kernel, 1, 1, 1, 1, 1, 1, 0, NULL, NULL, NULL));
  mark();
  acc_memcpy_to_device_async(block, large, 8, 1);
  mark();
  acc_memcpy_to_device_async(block, large, sizeof large, 1);
  mark();
}

// Another library may still use a block that is freed. The marks lie around its wait for reuse.
static void reuses_a_small_block(void) {
  void *first = acc_malloc(8), *next;
  mark();
  acc_free(first);
  for (int round = 0; (next = acc_malloc(8)) != first; round++) {
    REQUIRE(round < 1000);
    acc_free(next);
  }
  mark();
}

static void frees_on_a_queue(void) {
  static char large[1 << 20];
#pragma acc enter data create(large)
#pragma acc exit data delete(large) async(1)
  mark();
  REQUIRE(acc_async_test(1));
  mark();
  acc_malloc(8);
  mark();
}

static int cudas_device(void) {
  int device;
  REQUIRE(!DRIVER(cuCtxGetDevice)(&device));
  return device;
}

// The marks lie around the return to a device whose queue has work.
static void two_devices(void) {
  int x[100] = {0};
  acc_init(acc_device_nvidia);
  for (int device = 0; device < 2; device++) {
    acc_set_device_num(device, acc_device_nvidia);
    REQUIRE(cudas_device() == device);
#pragma acc enter data copyin(x) async(1)
  }
  mark();
  acc_set_device_num(0, acc_device_nvidia);
  mark();
  REQUIRE(cudas_device() == 0);
}

static void resets_at_the_end(void) {
  int x[100] = {0};
#pragma acc enter data copyin(x) async(1)
#pragma acc wait
  REQUIRE(!DRIVER(cuDevicePrimaryCtxReset_v2)(0));
}

static void shuts_down_after_a_reset(void) {
  resets_at_the_end();
  acc_shutdown(acc_device_nvidia);
}

static void child_exits(void) {
  int x[100] = {0}, status;
#pragma acc enter data copyin(x) async(1)
  if (!fork()) exit(0);
  REQUIRE(wait(&status) > 0 && status == 0);
}

static void copy_too_much(void) {
  char host[32];
  acc_memcpy_from_device(host, acc_malloc(24), 25);
}

static void free_twice(void) {
  void *block = acc_malloc(24);
  acc_free(block);
  acc_free(block);
}

MAIN(CASE(queues), CASE(child_exits), CASE(end_of_all), CASE(shapes), CASE(streams), CASE(copy_too_much),
     CASE(free_twice), CASE(beside_the_default_stream), CASE(reuses_a_small_block), CASE(frees_on_a_queue),
     CASE(two_devices), CASE(resets_at_the_end), CASE(shuts_down_after_a_reset))
