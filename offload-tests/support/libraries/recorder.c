// An OMPT tool that records the target callbacks: the EMI ones if RECORDER_EMI is set.

#include "recorder.h"
#include <stdio.h>
#include <stdlib.h>

struct recording recording;
static uint64_t last_id = 1u << 30;
static int live_devices;

static void keep(struct record record) {
  int index = __atomic_fetch_add(&recording.count, 1, __ATOMIC_RELAXED);
  if (index >= (int)(sizeof recording.records / sizeof record) || !live_devices)
    abort();
  recording.records[index] = record;
}

static uint64_t name(ompt_scope_endpoint_t endpoint, uint64_t *id) {
  if (endpoint == ompt_scope_begin)
    *id = __atomic_add_fetch(&last_id, 1, __ATOMIC_RELAXED);
  return *id;
}

static void device_initialize(int device, const char *type, ompt_device_t *handle,
                              ompt_function_lookup_t lookup, const char *documentation) {
  if (!live_devices++ && *type && handle && !lookup("ompt_no_such_entry_point"))
    puts("tool: a device is initialized");
}

static void device_finalize(int device) {
  if (!--live_devices)
    puts("tool: every device is finalized");
}

static void device_load(int device, const char *file, int64_t offset, void *file_address,
                        size_t bytes, void *host, void *device_address, uint64_t module) {
  keep((struct record){ompt_callback_device_load, .id = module, .from = host, .bytes = bytes});
}

static void device_unload(int device, uint64_t module) {
  keep((struct record){ompt_callback_device_unload, .id = module});
}

static void target(ompt_target_t kind, ompt_scope_endpoint_t endpoint, int device,
                   ompt_data_t *task, ompt_id_t id, const void *caller) {
  if (!task)
    abort();
  keep((struct record){ompt_callback_target, kind, endpoint, id, .to_device = device,
                       .caller = caller});
}

static void target_emi(ompt_target_t kind, ompt_scope_endpoint_t endpoint, int device,
                       ompt_data_t *task, ompt_data_t *target_task, ompt_data_t *data,
                       const void *caller) {
  target(kind, endpoint, device, task, name(endpoint, &data->value), caller);
}

static void target_data_op(ompt_id_t target, ompt_id_t id, ompt_target_data_op_t kind, void *from,
                           int from_device, void *to, int to_device, size_t bytes,
                           const void *caller) {
  keep((struct record){ompt_callback_target_data_op, kind, 0, target, id, from, to, from_device,
                       to_device, bytes, caller});
}

static void target_data_op_emi(ompt_scope_endpoint_t endpoint, ompt_data_t *target_task,
                               ompt_data_t *data, ompt_id_t *id, ompt_target_data_op_t kind,
                               void *from, int from_device, void *to, int to_device, size_t bytes,
                               const void *caller) {
  keep((struct record){ompt_callback_target_data_op, kind, endpoint, data->value,
                       name(endpoint, id), from, to, from_device, to_device, bytes, caller});
}

static void target_submit(ompt_id_t target, ompt_id_t id, unsigned teams) {
  keep((struct record){ompt_callback_target_submit, teams, 0, target, id});
}

static void target_submit_emi(ompt_scope_endpoint_t endpoint, ompt_data_t *data, ompt_id_t *id,
                              unsigned teams) {
  keep((struct record){ompt_callback_target_submit, teams, endpoint, data->value,
                       name(endpoint, id)});
}

static int initialize(ompt_function_lookup_t lookup, int host, ompt_data_t *data) {
  ompt_set_callback_t set = (ompt_set_callback_t)lookup("ompt_set_callback");
#define SET(name) set(ompt_callback_##name, (ompt_callback_t)(ompt_callback_##name##_t){name})
  SET(device_initialize), SET(device_finalize), SET(device_load), SET(device_unload);
  SET(target), SET(target_data_op), SET(target_submit);
  if (getenv("RECORDER_EMI"))
    SET(target_emi), SET(target_data_op_emi), SET(target_submit_emi);
  return 1;
}

static void finalize(ompt_data_t *data) { puts("tool: finalized"); }

ompt_start_tool_result_t *ompt_start_tool(unsigned version, const char *runtime) {
  static ompt_start_tool_result_t result = {initialize, finalize};
  return &result;
}
