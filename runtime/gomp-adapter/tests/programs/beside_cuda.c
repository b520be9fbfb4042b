// OpenACC beside a CUDA library's kernels, in orders that only a real driver shows. GCC's own plugin
// passes each case too.
#include "cases.h"
#include "driver.h"
#include <openacc.h>
#include <pthread.h>

enum { BLOCKING, NON_BLOCKING };
enum { DELAY_MS = 50 };

// late(to, from, ns) waits for that long, and then copies one int.
static const char LATE[] = ".version 6.0\n.target sm_50\n.address_size 64\n"
                           ".visible .entry late(.param .u64 to, .param .u64 from, .param .u64 ns) {\n"
                           ".reg .u64 %to, %from, %end, %now; .reg .u32 %value; .reg .pred %early;\n"
                           "ld.param.u64 %to, [to]; ld.param.u64 %from, [from]; ld.param.u64 %end, [ns];\n"
                           "mov.u64 %now, %globaltimer; add.u64 %end, %end, %now;\n"
                           "$again: mov.u64 %now, %globaltimer; setp.lt.u64 %early, %now, %end;\n"
                           "@%early bra $again;\n"
                           "ld.volatile.u32 %value, [%from]; st.volatile.u32 [%to], %value; ret; }\n";

static int host[1 << 20];

// The sizes take each of the routes of a copy.
#define FOR_EACH_SIZE(bytes) for (size_t bytes = sizeof *host; bytes <= sizeof host; bytes *= 32)

static void copy_late(void *stream, int *to, int *from, long ms) {
  static void *module, *kernel;
  if (!kernel) REQUIRE(!DRIVER(cuModuleLoadData)(&module, LATE) && !DRIVER(cuModuleGetFunction)(&kernel, module, "late"));
  void *arguments[] = {&to, &from, &(long){ms * 1000000}};
  REQUIRE(!DRIVER(cuLaunchKernel)(kernel, 1, 1, 1, 1, 1, 1, 0, stream, arguments, NULL));
}

static int *holding(int value, size_t bytes) {
  int *block = acc_malloc(bytes);
  acc_memcpy_to_device(block, &value, sizeof value);
  return block;
}

static int value_of(int *block) {
  int value;
  REQUIRE(!DRIVER(cuMemcpyDtoH_v2)(&value, block, sizeof value));
  return value;
}

static void *new_stream(int flags) {
  void *stream;
  REQUIRE(!DRIVER(cuStreamCreate)(&stream, flags));
  return stream;
}

static void *stream_of(int queue) {
#pragma acc parallel async(queue)
  ;
  acc_wait(queue);
  return acc_get_cuda_stream(queue);
}

// Checks that a download and an upload, with this `async` argument, come after a kernel on the stream.
static void copies_wait_for(void *stream, int queue) {
  FOR_EACH_SIZE(bytes) {
    int *seven = holding(7, sizeof(int)), *x = holding(0, bytes);
    copy_late(stream, x, seven, DELAY_MS);
    acc_memcpy_from_device_async(host, x, bytes, queue);
    acc_wait_all();
    REQUIRE(host[0] == 7);
    copy_late(stream, x, seven, DELAY_MS);
    host[0] = 9;
    acc_memcpy_to_device_async(x, host, bytes, queue);
    acc_wait_all();
    REQUIRE(value_of(x) == 9);
  }
}

static void copies_wait_for_other_streams(void) {
  void *first = stream_of(1), *adopted = new_stream(NON_BLOCKING);
  copies_wait_for(NULL, 1);
  copies_wait_for(NULL, acc_async_sync);
  copies_wait_for(first, acc_async_sync);
  copies_wait_for(new_stream(BLOCKING), acc_async_sync);
  REQUIRE(acc_set_cuda_stream(3, adopted));
  copies_wait_for(adopted, 3);
}

static void *download(void *block) {
  int value;
  acc_set_device_num(0, acc_device_nvidia);
  acc_memcpy_from_device(&value, block, sizeof value);
  REQUIRE(value == 7);
  return NULL;
}

// The adapter leaves the default stream once threads overlap.
static void each_threads_copy_waits_for_the_default_stream(void) {
  int *seven = holding(7, sizeof(int)), *x = holding(0, sizeof(int));
  pthread_t threads[4];
  copy_late(NULL, x, seven, 4 * DELAY_MS);
  for (int i = 0; i < 4; i++) pthread_create(&threads[i], NULL, download, x);
  for (int i = 0; i < 4; i++) pthread_join(threads[i], NULL);
}

static void the_default_stream_waits_for_a_queue(void) {
  int *seven = holding(7, sizeof(int)), *x = holding(0, sizeof(int));
  copy_late(stream_of(1), x, seven, DELAY_MS);
#pragma acc parallel async(1) deviceptr(x) num_gangs(1)
  x[0]++;
  REQUIRE(value_of(x) == 8);
}

static void a_small_block_outlasts_a_non_blocking_stream(void) {
  for (int i = 0; i < 200; i++) acc_free(holding(0, sizeof(int)));
  int *seven = holding(7, sizeof(int)), *x = holding(0, sizeof(int));
  void *stream = new_stream(NON_BLOCKING);
  copy_late(stream, x, seven, 4 * DELAY_MS);
  acc_free(seven);
  for (int i = 0; i < 200; i++) acc_free(holding(0, sizeof(int)));
  REQUIRE(!DRIVER(cuStreamSynchronize)(stream) && value_of(x) == 7);
}

MAIN(CASE(copies_wait_for_other_streams), CASE(each_threads_copy_waits_for_the_default_stream),
     CASE(the_default_stream_waits_for_a_queue), CASE(a_small_block_outlasts_a_non_blocking_stream), CASE(end_of_all))
