// Byte patterns in which a misplaced, stale or missing byte shows.
#pragma once

#include <stddef.h>
#include <stdint.h>

#pragma omp begin declare target
static inline unsigned char pattern(size_t index, unsigned salt) {
  return (((uint32_t)index + (uint32_t)(index >> 32) * 7919u) * 2654435761u >> 24) + salt;
}
#pragma omp end declare target

static inline void fill(unsigned char *bytes, size_t begin, size_t end, unsigned salt) {
  for (size_t i = begin; i < end; i++)
    bytes[i] = pattern(i, salt);
}

static inline size_t mismatches(const unsigned char *bytes, size_t begin, size_t end,
                                unsigned salt) {
  size_t count = 0;
  for (size_t i = begin; i < end; i++)
    count += bytes[i] != pattern(i, salt);
  return count;
}
