// Counts the runtime's threads that answer calls from a device.
#pragma once

#include <glob.h>
#include <stdio.h>
#include <string.h>

static int server_threads(void) {
  glob_t names;
  int count = 0;
  if (glob("/proc/self/task/*/comm", 0, NULL, &names))
    return -1;
  for (size_t i = 0; i < names.gl_pathc; i++) {
    char name[32] = "";
    FILE *file = fopen(names.gl_pathv[i], "r");
    if (!file)
      continue;
    count += fgets(name, sizeof name, file) && !strcmp(name, "outboard-calls\n");
    fclose(file);
  }
  globfree(&names);
  return count;
}
