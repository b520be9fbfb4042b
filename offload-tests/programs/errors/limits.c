// What is within a limit works. What is beyond it is refused with the cause and the limit.
// @only host+llvm19: the limits are the runtime's own, and one compiler is enough
// @skip stock: stock has no limits

#include "check.h"
#include <pthread.h>
#include <sys/mman.h>
#include <sys/resource.h>

struct range {
  char *start, *end;
};

struct image {
  struct range bytes, entries;
};

struct descriptor {
  int count;
  struct image *images;
  struct range entries;
};

void __tgt_register_lib(struct descriptor *);
void __tgt_unregister_lib(struct descriptor *);

// Address space that faults when it is read, so a refusal must come before any reading.
static struct range reserve(size_t size) {
  char *start = mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (start == MAP_FAILED || mprotect(start, 64 * KiB, PROT_READ | PROT_WRITE))
    perror("mmap"), exit(2);
  return (struct range){start, start + size};
}

// @status fatal
// @stderr outboard: image 17179869185 limit 17179869184
CHECK(an_image_too_large) {
  struct image image = {reserve(16 * KiB * MiB + 1)};
  __tgt_register_lib(&(struct descriptor){1, &image});
}

CHECK(the_largest_image) {
  static struct image image;
  static struct descriptor descriptor = {1, &image};
  image.bytes = reserve(16 * KiB * MiB);
  __tgt_register_lib(&descriptor);
  EXPECT(offloads());
  __tgt_unregister_lib(&descriptor);
  munmap(image.bytes.start, 16 * KiB * MiB);
}

// @status fatal
// @stderr outboard: 4097 images limit 4096
CHECK(too_many_images) { __tgt_register_lib(&(struct descriptor){4097}); }

// @status fatal
// @stderr outboard: 16777217 entries limit 16777216
CHECK(too_many_entries) {
  struct range entries = reserve(32 * (16 * MiB + 1));
  *entries.start = 1;
  __tgt_register_lib(&(struct descriptor){0, NULL, entries});
}

enum { TO = 1, PTR_AND_OBJ = 0x10 };

struct node {
  struct node *next;
  long value;
};

typedef void mapper(void *list, void *base, void *begin, int64_t size, int64_t type, void *name);
mapper __tgt_push_mapper_component;
void __tgt_target_data_begin_mapper(void *, int64_t device, int count, void **bases, void **begins,
                                    int64_t *sizes, int64_t *types, void **names, mapper **);

// clang does not apply a mapper within itself, so this one is written by hand.
__attribute__((disable_tail_calls)) static void map_node(void *list, void *base, void *begin,
                                                         int64_t size, int64_t type, void *name) {
  struct node *node = begin;
  __tgt_push_mapper_component(list, base, node, size, type, name);
  if (node->next)
    map_node(list, &node->next, node->next, size, TO | PTR_AND_OBJ, name);
}

static void *enter(void *head) {
  int64_t size = sizeof(struct node), type = TO;
  mapper *mappers[] = {map_node};
  __tgt_target_data_begin_mapper(NULL, DEVICE, 1, &head, &head, &size, &type, NULL, mappers);
  return NULL;
}

static void enter_on_a_stack_of(size_t size, struct node *head) {
  pthread_t thread;
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, size);
  REQUIRE(!pthread_create(&thread, &attributes, enter, head));
  pthread_join(thread, NULL);
}

static void expect_a_list_to_arrive(long length, size_t stack_size) {
  struct node *head = calloc(length, sizeof *head);
  for (long i = 0; i < length; i++)
    head[i] = (struct node){i + 1 < length ? &head[i + 1] : NULL, i};
  enter_on_a_stack_of(stack_size, head);
  memset(head, 0, length * sizeof *head);
  long sum = 0;
#pragma omp target map(sum)
  for (struct node *node = head; node; node = node->next)
    sum += node->value;
  EXPECT_EQ(sum, length * (length - 1) / 2);
}

CHECK(lists_that_fit_the_stack) {
  expect_a_list_to_arrive(300, 64 * KiB);
  expect_a_list_to_arrive(100000, 8 * MiB);
}

static struct node cycle = {&cycle};

// @status fatal
// @stderr outboard: mappers deeply limit stack
CHECK(a_cycle_on_the_main_thread) {
  REQUIRE(!setrlimit(RLIMIT_STACK, &(struct rlimit){4 * MiB, 4 * MiB}));
  enter(&cycle);
}

// @status fatal
// @stderr outboard: mappers deeply limit stack 64
CHECK(a_cycle_on_a_small_stack) { enter_on_a_stack_of(64 * KiB, &cycle); }

// A list that is full already, which spares making 5 GiB of components.
// @status fatal
// @stderr outboard: mapper components limit 134217728
CHECK(too_many_components) {
  struct range full = reserve(40 * 128 * MiB);
  char *list[] = {full.start, full.end, full.end};
  __tgt_push_mapper_component(list, &cycle, &cycle, sizeof cycle, TO, NULL);
}
