// Members of structs, and items that one construct names more than once.

#include "check.h"

struct record {
  char tag;
  int first, middle[3], last;
  double wide;
  int *data;
};

CHECK(only_the_named_members_are_copied) {
  struct record r = {'r', 1, {2, 3, 4}, 5, 6, NULL};
#pragma omp target data map(to : r.first) map(from : r.last)
  {
    r.middle[1] = 30;
#pragma omp target map(r.first, r.last)
    r.last = ++r.first + 40;
  }
  EXPECT(r.tag == 'r' && r.first == 1 && r.middle[1] == 30 && r.last == 42);
  EXPECT(!PRESENT(&r.first) && !PRESENT(&r.last));
}

CHECK(members_keep_their_alignment) {
  struct record r = {0};
  uintptr_t address = 1;
#pragma omp target map(tofrom : r.last, r.wide) map(from : address)
  address = (uintptr_t)&r.wide, r.wide = r.last + 1.5;
  EXPECT_EQ(address % 8, 0);
  EXPECT(r.wide == 1.5);
}

CHECK(members_of_a_present_struct_are_not_copied) {
  struct record r = {0, 1};
#pragma omp target data map(tofrom : r)
  {
    r.first = 100;
#pragma omp target map(tofrom : r.first, r.last)
    r.last = r.first + 1;
    EXPECT_EQ(r.last, 0);
  }
  EXPECT(r.first == 1 && r.last == 2);
}

CHECK(members_count_once_for_a_construct) {
  struct record r = {0, 1, {2, 3, 4}, 5};
#pragma omp target enter data map(to : r.first, r.middle[0 : 2], r.last)
  set_device_int(&r.last, 50);
#pragma omp target exit data map(from : r.last)
  EXPECT(!PRESENT(&r.first));
  EXPECT_EQ(r.last, 50);
}

// clang's entry for the whole struct ends before the last of these members.
// @skip stock: stock gives that member a block of its own, which the kernel does not use
CHECK(members_through_a_pointer_and_nested) {
  struct {
    int id;
    struct record inner;
  } whole = {1, {0, 2}}, *p = &whole;
#pragma omp target map(to : p->id) map(tofrom : p -> inner.first, p->inner.middle[1 : 1])
  p->inner.middle[1] = p->id + p->inner.first++;
  EXPECT(whole.inner.first == 3 && whole.inner.middle[1] == 3);
}

// clang's entry for the whole struct can be as small as the member.
// @skip stock: stock then refuses to extend it
CHECK(a_struct_and_its_member_with_different_types) {
  struct record r = {0, 1, {0}, 5};
#pragma omp target map(to : r) map(from : r.last)
  r.last = r.first++ + 10;
  EXPECT_EQ(r.last, 11);
}

// @skip stock: stock drops the attachment
CHECK(a_member_mapped_twice_stays_attached) {
  int store[3] = {1, 2, 3};
  struct record r = {.last = 3, .data = store};
  uintptr_t seen = 0;
#pragma omp target map(tofrom : r, r.data[0 : 3]) map(tofrom : r, r.data[0 : 3]) map(from : seen)
  {
    seen = (uintptr_t)r.data;
    for (int i = 0; i < r.last; i++)
      r.data[i] *= 3;
  }
  EXPECT(seen != (uintptr_t)store && r.data == store);
  EXPECT(store[0] == 3 && store[2] == 9);
  EXPECT(!PRESENT(&r) && !PRESENT(store));
}

// @skip stock: stock copies only for the item that creates or removes the block
CHECK(to_and_from_of_one_item_make_tofrom) {
  int a[2] = {1, 2}, b[2] = {3, 4};
#pragma omp target map(to : a) map(from : a) map(from : b) map(to : b)
  a[0] += 10, b[1] += 10;
  EXPECT(a[0] == 11 && a[1] == 2 && b[0] == 3 && b[1] == 14);
}

// @skip stock: stock copies only for the item that creates or removes the block
CHECK(aliases_all_copy) {
  int store[4] = {1, 2, 3, 4}, *out = store, *in = store, *scratch = store;
#pragma omp target map(alloc : scratch[0 : 4]) map(from : out[0 : 4]) map(to : in[0 : 4])
  out[0] = in[1] + scratch[2];
  EXPECT(store[0] == 5 && store[3] == 4);
  EXPECT(!PRESENT(store));
}

// @skip stock: stock counts each item
CHECK(aliases_count_once_on_entry) {
  int store[2] = {0}, *p = store, *q = store;
#pragma omp target enter data map(to : p[0 : 2], q[0 : 2])
#pragma omp target exit data map(release : p[0 : 2])
  EXPECT(!PRESENT(store));
#pragma omp target exit data map(delete : p[0 : 2])
}

// @skip stock: stock counts each item
CHECK(aliases_count_once_on_exit) {
  int store[2] = {0}, *p = store, *q = store;
#pragma omp target enter data map(to : p[0 : 2])
#pragma omp target enter data map(to : p[0 : 2])
#pragma omp target exit data map(release : p[0 : 2], q[0 : 2])
  EXPECT(PRESENT(store));
#pragma omp target exit data map(delete : p[0 : 2])
}

// @skip stock: stock removes the block before it comes to the copy
CHECK(from_copies_when_an_alias_deletes) {
  int x = 0, *p = &x, *q = &x, *r = &x;
#pragma omp target enter data map(to : x)
#pragma omp target enter data map(to : x)
  set_device_int(&x, 7);
#pragma omp target exit data map(from : p[0 : 1]) map(delete : q[0 : 1]) map(from : r[0 : 1])
  EXPECT_EQ(x, 7);
  EXPECT(!PRESENT(&x));
}

// @skip stock: stock refuses to extend the block of the part
CHECK(a_part_named_before_the_whole) {
  int store[8] = {0, 1, 2, 3}, *part = store + 2, *whole = store;
#pragma omp target map(tofrom : part[0 : 2]) map(tofrom : whole[0 : 8])
  part[0] += 10, whole[2] *= 2;
  EXPECT_EQ(store[2], 24);
  EXPECT(!PRESENT(part));
}

CHECK(two_members_point_at_one_section) {
  int store[2] = {1, 2};
  struct {
    int *a, *b;
  } pair = {store, store};
#pragma omp target map(tofrom : pair.a[0 : 2], pair.b[0 : 2])
  pair.a[0] = 5, pair.b[1] = pair.b[0];
  EXPECT(store[0] == 5 && store[1] == 5 && pair.a == store && pair.b == store);
  EXPECT(!PRESENT(store));
}
