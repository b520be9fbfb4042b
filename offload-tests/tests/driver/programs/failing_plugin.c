// The plugin in the file BASE, but its call number FAIL fails. Each call adds a line to `log`.
#define _GNU_SOURCE
#include <outboard_plugin.h>

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static OutboardPluginTable base, table;

static bool fails(const char *function, OutboardErrorInfo *error) {
  static int calls;
  FILE *log = fopen("log", "a");
  fprintf(log, "%s\n", function), fclose(log);
  if (__atomic_add_fetch(&calls, 1, __ATOMIC_RELAXED) != atoi(getenv("FAIL") ?: "0"))
    return false;
  strcpy(error->message, "an injected failure");
  return true;
}

// Every function that can fail, with how many arguments it has before the error.
// clang-format off
#define EACH(f) \
  f(open, 3) f(describe_device, 3) f(describe_pool, 4) f(check_image, 4) f(open_device, 4) \
  f(allocate, 4) f(free, 4) f(pin, 4) f(unpin, 3) f(load_module, 3) f(start_module, 1) \
  f(unload_module, 1) f(find_kernel, 4) f(find_global, 3) f(create_queue, 2) f(submit, 4) \
  f(retrieve, 4) f(copy, 5) f(launch, 3) f(query_queue, 2) f(wait_queue, 1) f(create_event, 2) \
  f(record_event, 2) f(await_event, 2) f(query_event, 2) f(wait_event, 1)
// clang-format on

// All arguments are integers or pointers, so one signature passes on any function's.
typedef OutboardCode Call(size_t, size_t, size_t, size_t, size_t, size_t);

#define DEFINE(function, count)                                                                    \
  static OutboardCode wrap_##function(size_t a, size_t b, size_t c, size_t d, size_t e,            \
                                      size_t f) {                                                  \
    size_t arguments[] = {a, b, c, d, e, f};                                                       \
    if (fails(#function, (OutboardErrorInfo *)arguments[count]))                                   \
      return OUTBOARD_FAILED;                                                                      \
    return ((Call *)base.function)(a, b, c, d, e, f);                                              \
  }
#define INSTALL(function, count) table.function = (void *)wrap_##function;

EACH(DEFINE)

const OutboardPluginTable *outboard_plugin_entry(void) {
  void *library = dlopen(BASE, RTLD_NOW);
  table = base = *((OutboardEntry)dlsym(library, OUTBOARD_ENTRY_SYMBOL))();
  table.name = "failing";
  EACH(INSTALL)
  return &table;
}
