// `requires unified_shared_memory`: the device uses the host's storage.
// @only host: a GPU needs XNACK or HMM for this

#pragma omp requires unified_shared_memory

#define HOST_STORAGE_IS_SHARED
#include "check.h"

#pragma omp begin declare target
int global = 1;
#pragma omp end declare target

int linked = 2;
#pragma omp declare target link(linked)

CHECK(host_pointers_work_unmapped) {
  struct node {
    int value;
    struct node *next;
  } tail = {2, NULL}, head = {1, &tail}, *list = &head;
#pragma omp target
  list->next->value += list->value;
  EXPECT_EQ(tail.value, 3);
  EXPECT(omp_target_is_present(&tail, HOST));
}

CHECK(maps_keep_host_addresses) {
  int x = 1;
  uintptr_t address = 0;
#pragma omp target map(to : x) map(from : address)
  address = (uintptr_t)&x, x = 2;
  EXPECT(address == (uintptr_t)&x && x == 2);
}

CHECK(close_asks_for_a_copy) {
  int x = 1;
  uintptr_t address = 0;
#pragma omp target map(close, tofrom : x) map(from : address)
  address = (uintptr_t)&x, x++;
  EXPECT(address != (uintptr_t)&x && x == 2);
}

CHECK(globals_are_shared) {
  global = 10, linked = 20;
#pragma omp target
  global += linked++;
  EXPECT(global == 30 && linked == 21);
}

CHECK(member_pointers_stay_host_pointers) {
  int store[2] = {1, 2};
  struct {
    int *data;
  } holder = {store};
#pragma omp target data map(tofrom : holder, holder.data[0 : 2])
  {
#pragma omp target
    holder.data[1] = 5;
    EXPECT(holder.data == store && store[1] == 5);
  }
}
