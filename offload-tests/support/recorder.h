// What the OMPT tool in libraries/recorder.c keeps of each callback.
#pragma once

#include <omp-tools.h>
#include <stddef.h>

struct record {
  // ompt_callback_target, _target_data_op or _target_submit, for both forms; or a device's.
  ompt_callbacks_t callback;
  // The kind of construct or of data operation, or the number of teams.
  int kind;
  // 0 if the callback has none.
  int endpoint;
  // The target's, and the operation's or the module's.
  uint64_t target, id;
  void *from, *to;
  int from_device, to_device;
  size_t bytes;
  const void *caller;
};

struct recording {
  int count;
  struct record records[4096];
};
